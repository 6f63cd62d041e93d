"""From the events that differ between two tables to a few causes, each with a name."""
