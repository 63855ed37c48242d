"""Cells become rows, tables and a page. No measure is known here by name."""
