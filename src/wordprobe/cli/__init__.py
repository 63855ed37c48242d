"""Arguments in, messages out."""
