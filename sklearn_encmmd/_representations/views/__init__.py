"""Fixed ways to look at rows, each of which brings out one kind of change."""
