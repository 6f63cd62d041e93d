"""Both samples' distributions in one column, in few enough numbers to draw."""

from typing import NamedTuple

import numpy as np

from .summaries import count_each, distinct_values, without_missing
from .table import Heading

_BINS = 24
_LEVELS = 6
_OTHERS = " other)"
FEWEST = 10  # A rarer level could identify someone, and so is not named.


class Histogram(NamedTuple):
    """Shares of each sample's rows, in arrays whose first axis is the sample."""

    bins: np.ndarray  # (2, bins) of equal width; empty for a column of levels
    ends: tuple[str, ...]  # the values at which the bins start and stop
    names: list[str]  # of levels, and of the missing cells
    shares: np.ndarray  # (2, names)
    full: float  # the share that fills the width of a bar


def histogram(heading: Heading, x: np.ndarray, y: np.ndarray) -> Histogram:
    """Count each sample's sorted cells in bins, or by level."""
    known = without_missing(x, y)
    sizes, both = np.array([[len(x)], [len(y)]]), np.concatenate(known)
    bins, ends, counts = np.empty((2, 0)), tuple[str, ...](), {}
    values = distinct_values(known)
    if heading.type.has_levels or len(values) <= 2:
        counts = _count_levels(heading, values, known, sizes)
    else:
        edges = _edges(both, values)
        # The outer bins take in the tails, so that one outlier does not flatten the rest.
        bins = count_each(np.append(-np.inf, edges[1:-1]), known) / sizes
        inside = values[(values >= edges[0]) & (values <= edges[-1])]
        ends = tuple(heading.show(value, 3) for value in inside[[0, -1]].tolist())
    if len(both) < sizes.sum():
        counts["(missing)"] = sizes[:, 0] - list(map(len, known))
    shares = np.reshape(list(counts.values()), (-1, 2)).T / sizes
    # The other levels together could dwarf those that are named.
    named = [not name.endswith(_OTHERS) for name in counts]
    full = max(shares[:, named].max(initial=0), bins.max(initial=0)) or 1.0
    return Histogram(bins, ends, list(counts), shares, full)


def bars(events: dict[str, tuple[float, float]]) -> Histogram:
    """Draw a pair of bars for each event, from its shares of the samples."""
    shares = np.array(list(events.values())).T
    return Histogram(np.empty((2, 0)), (), list(events), shares, shares.max() or 1.0)


def _edges(cells: np.ndarray, values: np.ndarray) -> np.ndarray:
    low, high = np.quantile(cells, [0.005, 0.995], method="nearest")
    if low == high:
        low, high = values[[0, -1]]
    if (values == values.round()).all() and max(high - low, abs(low)) < 1e9:
        # Bins that hold unequally many whole numbers would draw a comb.
        step = np.ceil((high - low + 1) / _BINS)
        return np.arange(low - 0.5, high + step, step)
    return np.linspace(low, high, _BINS + 1)


def _count_levels(
    heading: Heading, values: np.ndarray, known: list[np.ndarray], sizes: np.ndarray
) -> dict[str, np.ndarray]:
    """Count the commonest levels and those that differ most, and the others together."""
    counts = count_each(values, known)
    totals, shares = counts.sum(0), counts / sizes
    common = np.flatnonzero(totals >= FEWEST)
    gaps = (shares[0] - shares[1])[common] ** 2 / totals[common]
    clearest, commonest = common[np.argsort(-gaps)], common[np.argsort(-totals[common])]
    shown = list(dict.fromkeys([*clearest[:3], *commonest[:_LEVELS]]))[:_LEVELS]
    shown.sort(key=lambda i: -totals[i])
    name = heading.level if heading.type.has_levels else lambda v: heading.show(v, 12)
    found = {name(values[i]): counts[:, i] for i in shown}
    if len(shown) < len(values):
        others = np.delete(counts, shown, 1)
        found[f"({others.shape[1]:,}{_OTHERS}"] = others.sum(1)
    return found
