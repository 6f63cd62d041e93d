"""Bandwidths from the distances in a reference sample."""

import numpy as np
from torch import Tensor

_MAX_SCALES = 6


def distinct(squares: Tensor) -> np.ndarray:
    """Keep the squared distances between rows that differ by more than rounding."""
    values = squares.flatten().double().cpu().numpy()
    return values[values > 1e-11]  # a kernel's unit makes typical ones about 1


def median_bandwidth(squares: Tensor) -> float:
    """Return the median distance between distinct rows, or 1 if there are none."""
    values = distinct(squares)
    return float(np.median(np.sqrt(values))) if len(values) else 1.0


def multiscale_bandwidths(squares: Tensor) -> np.ndarray:
    """Return a geometric ladder from near-neighbour distances to the median."""
    values = distinct(squares)
    if not len(values):
        return np.ones(1)
    near, median = np.quantile(values, [0.02, 0.5])
    low = near / 8
    steps = int(np.ceil(np.log(median / low) / np.log(4)))
    return np.sqrt(np.geomspace(low, median, min(steps + 1, _MAX_SCALES)))
