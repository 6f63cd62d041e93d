"""Watching a stream for a change."""
