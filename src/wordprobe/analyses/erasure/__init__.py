"""Erasure: the model's own loss when a layer no longer holds the tags."""
