"""What can be had without a language model."""
