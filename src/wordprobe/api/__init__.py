"""The public functions that need no project. Each imports torch only if it needs it."""
