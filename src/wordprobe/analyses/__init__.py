"""One home for each analysis. docs/architecture.md says how to add one."""
