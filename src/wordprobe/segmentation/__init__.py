"""Words as tags, and scores against a gold segmentation. No torch."""
