"""The functions that take any test, Pipeline or search."""
