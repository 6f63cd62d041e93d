"""The verdict on a run, with or without a tolerance."""
