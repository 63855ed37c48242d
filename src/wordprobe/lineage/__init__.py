"""The only code that knows DVC or MLflow."""
