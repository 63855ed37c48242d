"""Control models: random weights, or heads removed."""
