"""Squared distances from rows to reference points, one kernel a file."""
