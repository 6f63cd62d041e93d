"""Devices, seeds, workers, and the pool of rows that everything is computed on."""
