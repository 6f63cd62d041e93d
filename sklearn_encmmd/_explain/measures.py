"""The measures of one column's change that people are asked to report."""

from typing import NamedTuple

import numpy as np

from .summaries import count_each, distinct_values, ks_distance, without_missing
from .table import Heading

_PSI_BINS = 10
_LEAST_SHARE = 1e-4  # An empty bin would make the index infinite.


class Measures(NamedTuple):
    """The population stability index, KS distance and standardised mean difference.

    The index has a bin for the missing cells, and one for each level or each tenth of X.
    The other two are of the known numbers, and NaN for levels. The difference is Y's mean
    less X's, over the root of the mean of their variances.
    """

    name: str
    psi: float
    ks: float
    smd: float


def measure(heading: Heading, x: np.ndarray, y: np.ndarray) -> Measures:
    """Take each sample's sorted cells."""
    known = without_missing(x, y)
    starts = distinct_values(known)
    if not heading.type.has_levels and len(starts) > _PSI_BINS and len(known[0]):
        places = np.arange(1, _PSI_BINS) * (len(known[0]) - 1) // _PSI_BINS
        starts = np.append(-np.inf, np.nextafter(known[0][places], np.inf))
    counts, sizes = count_each(starts, known), np.array([len(x), len(y)])
    shares = np.column_stack([counts, sizes - counts.sum(1)]) / sizes[:, None]
    before, after = np.maximum(shares, _LEAST_SHARE)
    psi = float((after - before) @ np.log(after / before))
    if heading.type.has_levels or not all(map(len, known)):
        return Measures(heading.name, psi, np.nan, np.nan)
    return Measures(heading.name, psi, ks_distance(*known), _smd(*known))


def _smd(x: np.ndarray, y: np.ndarray) -> float:
    if min(len(x), len(y)) < 2:
        return np.nan
    # Dividing by the reach first keeps the squares from overflowing.
    reach = np.abs([x[0], x[-1], y[0], y[-1]]).max() or 1.0
    x, y = x / reach, y / reach
    gap, spread = y.mean() - x.mean(), np.sqrt((x.var(ddof=1) + y.var(ddof=1)) / 2)
    return float(gap / spread if spread else gap and np.sign(gap) * np.inf)
