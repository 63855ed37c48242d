"""A run: its jobs, their fingerprints and its folder. Nothing here knows DVC or MLflow."""
