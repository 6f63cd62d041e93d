"""Pools, designs, kernels and statistics, in torch and NumPy."""
