"""One file a measure. Each has `measure(sandbox)`, which yields rows of the table."""
