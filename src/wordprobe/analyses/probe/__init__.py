"""Feature dumps, and a linear segmenter for each layer."""
