"""Judge agent traces with a decision model."""
