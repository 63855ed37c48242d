"""Bringing the files of an older project up to date."""
