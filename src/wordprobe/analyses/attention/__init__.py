"""Attention patterns and their statistics."""
