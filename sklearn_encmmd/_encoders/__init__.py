"""From raw rows to codes."""
