"""How the results of each measure are shown and judged. No torch."""
