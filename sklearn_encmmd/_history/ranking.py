"""Rank a period among the others by its largest deviation in any measure.

Every period is treated alike, so if periods are exchangeable, the rank of one is uniform.
However many measures there are, they share that one chance of a false alarm.
"""

import math

import numpy as np


def deviations(values: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Take (periods, measures), and say how far each lies from the others', in their spread.

    A measure that hardly varies between periods is judged by the `noise` of its rows. A
    missing value does not deviate.
    """
    known = ~np.isnan(values)
    values = np.where(known, values, 0).astype(float)
    others = np.maximum(known.sum(0) - known, 1)
    means = (values.sum(0) - values) / others
    variances = np.maximum(((values**2).sum(0) - values**2) / others - means**2, 0)
    return np.where(known, (values - means) / np.sqrt(variances + noise), 0)


def rarity(deviations: np.ndarray, period: int) -> np.ndarray:
    """Return an adjusted p-value for each measure of one period. The least is the period's."""
    strangeness = np.sort(np.abs(deviations).max(1))
    less = strangeness.searchsorted(np.abs(deviations[period]) * (1 - 1e-9))
    return (len(strangeness) - less) / len(strangeness)


def periods_needed(alpha: float) -> int:
    """Return how many others a period must be ranked among, to be as rare as `alpha`."""
    return math.ceil(1 / alpha - 1 - 1e-9)
