"""Cells become rows, tables and a page. No analysis is known here by name."""
