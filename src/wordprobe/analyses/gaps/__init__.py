"""The gap probe: cut or no cut, between each two characters."""
