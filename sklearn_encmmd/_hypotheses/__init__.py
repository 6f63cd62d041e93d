"""The questions that a p-value can answer, one a file."""
