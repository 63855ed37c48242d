"""Induced words: segmenting with no probe."""
