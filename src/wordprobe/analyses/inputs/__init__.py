"""What a study starts from: its model, its corpora and the examples of its tasks."""
