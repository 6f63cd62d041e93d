"""Wrong verdicts on real tables: the same rows saved in other ways, and gross damage."""
