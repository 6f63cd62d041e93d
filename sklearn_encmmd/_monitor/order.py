"""Tell whether a batch has been sorted, so that its order is not that of arrival."""

import math
import os

import numpy as np
from scipy import special, stats

from .._data.datasets import Dataset

_CHANCE = 1e-4  # that a batch in random order is taken for a sorted one
_MAX_CELLS = 2**22


def is_sorted(batch: Dataset) -> bool:
    """Look for a column that is wholly or nearly in order, beyond chance."""
    if math.lgamma(len(batch) + 1) < -math.log(_CHANCE):
        return False
    cells = _cells(batch)
    return _has_tidy_column(cells) or _has_smooth_column(cells)


def _has_tidy_column(cells: np.ndarray) -> bool:
    """Tell whether some column is sorted, or has its equal values together."""
    n, width = cells.shape
    filled = np.where(np.isnan(cells), np.inf, cells)
    ordered = np.sort(filled, axis=0)
    n_values = 1 + np.sum(ordered[1:] != ordered[:-1], axis=0)
    starts = np.vstack([np.ones(width, bool), filled[1:] != filled[:-1]])
    is_grouped = starts.sum(0) == n_values
    is_monotone = ~((cells[1:] < cells[:-1]).any(0) & (cells[1:] > cells[:-1]).any(0))
    # Of the n! orders of the rows, count those that would look as tidy. Each run of equal
    # values has any order within it. Sorted runs rise or fall, with missing cells at either
    # end, and runs that are only grouped can come in any order.
    places = np.arange(n)[:, None]
    within = np.log(places + 1 - np.maximum.accumulate(places * starts)).sum(0)
    between = np.where(is_monotone, math.log(4), special.gammaln(n_values + 1))
    log_chances = within + between - math.lgamma(n + 1)
    return bool(np.any(is_grouped & (log_chances < math.log(_CHANCE / width))))


def _has_smooth_column(cells: np.ndarray) -> bool:
    """Tell whether some column is sorted in parts, or nearly so, by von Neumann's ratio.

    The ratio of ranks is about 2 ± 2 / √n in a random order, and one jump in a continuous
    column leaves it above 1/2. A column of mostly one value is left out, as a burst of
    others in it is a change.
    """
    n, width = cells.shape
    if special.ndtr((0.45 - 2) * math.sqrt(n) / 2) > _CHANCE / width:
        return False
    ranks = stats.rankdata(np.where(np.isnan(cells), np.inf, cells), axis=0) / n
    variances, steps = ranks.var(0), np.mean(np.diff(ranks, axis=0) ** 2, axis=0)
    return bool(np.any((variances > 1 / 24) & (steps < 0.45 * variances)))


def _cells(batch: Dataset) -> np.ndarray:
    """Return numbers that sort as the caller's columns, or the names of its files, do."""
    if batch.columns is not None:
        columns = [column.values.astype(float) for column in batch.columns]
        for values, column in zip(columns, batch.columns, strict=True):
            if column.levels:
                known = ~np.isnan(values)
                values[known] = _ranks(column.levels)[values[known].astype(int)]
        return np.column_stack(columns)
    if batch.is_numeric and len(batch.row_shape) < 2:  # Nobody sorts images by a pixel.
        step = len(batch) * batch.width // _MAX_CELLS + 1
        return batch.numbers().load(slice(None, None, step))
    names = batch.items or ("",) * len(batch)
    return np.column_stack([_ranks(names), _ranks(tuple(map(os.path.dirname, names)))])


def _ranks(strings: tuple[str, ...]) -> np.ndarray:
    return np.unique(np.array(strings, object), return_inverse=True)[1]
