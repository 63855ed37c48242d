"""Task heads, pretraining objectives and the training loop."""
