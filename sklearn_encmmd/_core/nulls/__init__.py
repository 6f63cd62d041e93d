"""Null distributions: what may be permuted, and one calibration a file."""
