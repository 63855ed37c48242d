"""One reader per way of writing an annotated corpus down."""
