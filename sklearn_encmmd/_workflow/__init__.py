"""Functions that take any test, Pipeline or search, fitted or not."""
