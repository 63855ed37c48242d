"""The functions that `import wordprobe` offers. Each imports torch only if it needs it."""
