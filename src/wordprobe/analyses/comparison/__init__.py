"""Probe scores of several studies, side by side."""
