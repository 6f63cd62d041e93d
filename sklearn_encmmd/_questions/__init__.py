"""The public functions, each beside its computation."""
