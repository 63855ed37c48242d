"""What several measures share: intervals, words, classifiers, and the stored results."""
