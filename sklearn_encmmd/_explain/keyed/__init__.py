"""Two tables whose rows are matched by a key, so that changes are counted and not tested."""
