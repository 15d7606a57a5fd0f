"""Making one call of a task."""
