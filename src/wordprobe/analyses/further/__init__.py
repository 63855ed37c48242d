"""Further models, beside the base model."""
