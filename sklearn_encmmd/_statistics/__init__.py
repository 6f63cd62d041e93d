"""Statistics: prepared on the pilot, summarised over the pool, turned into forms."""
