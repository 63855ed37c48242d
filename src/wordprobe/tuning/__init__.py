"""Fine-tuning and the controls: a model in, a model out."""
