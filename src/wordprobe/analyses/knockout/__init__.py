"""Knockout: the model's own loss when neighbours cannot attend to each other."""
