"""A project, its stages and their lineage: the only code that knows DVC, MLflow or git."""
