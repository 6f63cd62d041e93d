"""Rank a period among the others by its largest deviation in any measure.

Every period is treated alike, so if periods are exchangeable, the rank of one is uniform.
However many measures there are, they share that one chance of a false alarm.
"""

import math

import numpy as np

GROSS = 25  # A deviation of this size is an event, and no part of the usual variation.


def deviations(
    values: np.ndarray, noise: np.ndarray, left_out: np.ndarray | bool = False
) -> np.ndarray:
    """Take (periods, measures), and say how far each lies from the others', in their spread.

    A measure that hardly varies between periods is judged by the `noise` of its rows. A
    missing value does not deviate, and one that is `left_out` is not among the others.
    """
    is_counted = ~(np.isnan(values) | left_out)
    counted = np.where(is_counted, values, 0).astype(float)
    others = np.maximum(is_counted.sum(0) - is_counted, 1)
    means = (counted.sum(0) - counted) / others
    variances = np.maximum(((counted**2).sum(0) - counted**2) / others - means**2, 0)
    return np.where(np.isnan(values), 0, (values - means) / np.sqrt(variances + noise))


def are_gross(errors: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Flag errors that are far beyond all but a few others. What is frequent is not gross."""
    sizes = np.nan_to_num(np.abs(errors))
    n_few = min(max(3, len(errors) // 20), len(errors) // 4)
    are_largest = sizes > np.sort(sizes, 0)[-1 - n_few]
    return are_largest & (np.abs(deviations(errors, noise, are_largest)) >= GROSS)


def rarity(deviations: np.ndarray, period: int) -> np.ndarray:
    """Return an adjusted p-value for each measure of one period. The least is the period's."""
    strangeness = np.sort(np.abs(deviations).max(1))
    less = strangeness.searchsorted(np.abs(deviations[period]) * (1 - 1e-9))
    return (len(strangeness) - less) / len(strangeness)


def periods_needed(alpha: float) -> int:
    """Return how many others a period must be ranked among, to be as rare as `alpha`."""
    return math.ceil(1 / alpha - 1 - 1e-9)
