"""Sources and formats, turned into sentences and examples. No torch."""
