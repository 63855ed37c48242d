"""Several models on the same sentences, ranked."""
