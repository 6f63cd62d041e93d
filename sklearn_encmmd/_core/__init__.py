"""Numerical core: torch and NumPy, with no knowledge of scikit-learn."""
