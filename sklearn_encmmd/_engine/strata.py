"""Strata of rows that are alike in the given columns, within which labels may move."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from .designs import MAX_OWN_CONTEXTS

_MAX_LEVELS = 256  # A number with more distinct values is taken as continuous.
_ROWS_A_LEVEL = 16
_CELL_ROWS = 128
_STRATUM_ROWS = 5
_CONTEXTS = 16


@dataclass(frozen=True)
class Stratification:
    """Each row's stratum, and its context: one of a few sets of neighbouring strata."""

    strata: np.ndarray
    contexts: np.ndarray
    continuous: np.ndarray  # flags the columns that were cut into narrow ranges
    levels: np.ndarray  # each row's stratum before that cut
    # The p-value of a test that the continuous columns are alike within the strata.
    imbalance: float = 1.0

    @classmethod
    def of(
        cls,
        cells: np.ndarray,
        categorical: np.ndarray,
        labels: np.ndarray,
        rng: np.random.Generator,
    ) -> "Stratification":
        """Take a float for each given cell of the pool. NaN is a level of its own."""
        most = min(_MAX_LEVELS, max(2, len(cells) // _ROWS_A_LEVEL))
        counts = np.array([len(np.unique(own[~np.isnan(own)])) for own in cells.T])
        continuous = ~categorical & (counts > most)
        keys = np.where(continuous, np.isnan(cells), np.nan_to_num(cells, nan=-np.inf))
        strata, imbalance = np.zeros(len(cells), int), 1.0
        for column in keys.T:
            places = np.unique(column, return_inverse=True)[1]
            strata = np.unique(strata * len(cells) + places, return_inverse=True)[1]
        levels = strata
        if continuous.any():
            ranks = stats.rankdata(np.nan_to_num(cells[:, continuous]), axis=0)
            scores = stats.norm.ppf(ranks / (len(cells) + 1))
            strata = _narrow(strata, scores, labels, rng)
            imbalance = _imbalance(strata, scores, labels)
        contexts, sizes = strata, np.bincount(strata)
        if len(sizes) > MAX_OWN_CONTEXTS:  # If they are few, each is its own context.
            middles = sizes.cumsum() - sizes // 2 - 1
            contexts = (middles * _CONTEXTS // len(cells))[strata]
        return cls(strata, contexts, continuous, levels, imbalance)

    def subset(self, kept: np.ndarray) -> "Stratification":
        strata, contexts = self.strata[kept], self.contexts[kept]
        return Stratification(strata, contexts, self.continuous, self.levels[kept])

    def alone(self, labels: np.ndarray) -> np.ndarray:
        """Flag the rows whose stratum has none of the other sample."""
        rates = _means(self.strata, labels)
        return (rates == 0) | (rates == 1)

    def pairs(self, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Match rows of the two samples within strata. Number the pairs; -1 is unmatched."""
        order = np.lexsort((rng.random(len(labels)), labels, self.strata))
        parts = (2 * self.strata + labels)[order]
        turns = np.empty(len(labels), int)
        turns[order] = np.arange(len(labels)) - parts.searchsorted(parts)
        keys = self.strata * len(labels) + turns
        _, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
        return np.where(counts == 2, np.cumsum(counts == 2) - 1, -1)[places]


def _narrow(
    levels: np.ndarray, scores: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Cut the rows of each level into strata of a few neighbours.

    One column is simply sorted. In more, no few rows are close in all of them. So they are
    cut into cells, and sorted within those by their propensity to be in the second sample,
    which is all that has to be alike for labels to be exchangeable (Rosenbaum and Rubin).
    """
    is_line = scores.shape[1] == 1
    position = scores[:, 0] if is_line else _propensity(scores, labels)
    # Ties are broken at random, as the rows come in the order of their samples.
    order = np.lexsort((rng.random(len(levels)), levels))
    pending = np.split(order, np.flatnonzero(np.diff(levels[order])) + 1)[::-1]
    strata, count = np.empty(len(levels), int), 0
    while pending:
        rows = pending.pop()
        if not is_line and len(rows) > _CELL_ROWS:
            widest = scores[rows, scores[rows].std(0).argmax()]
            pending += np.array_split(rows[widest.argsort(kind="stable")], 2)[::-1]
            continue
        n_strata = max(1, len(rows) // _STRATUM_ROWS)
        rows = rows[position[rows].argsort(kind="stable")]
        strata[rows] = count + np.arange(len(rows)) * n_strata // len(rows)
        count += n_strata
    return strata


def _propensity(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Regress the labels on the columns and their squares."""
    terms = np.column_stack([np.ones(len(scores)), scores, scores**2])
    return terms @ np.linalg.lstsq(terms, labels, rcond=None)[0]


def _imbalance(strata: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> float:
    surplus, sizes = labels - _means(strata, labels), np.bincount(strata)
    spreads = (np.bincount(strata, surplus**2) / np.maximum(sizes - 1, 1))[strata]
    gaps = np.array([column - _means(strata, column) for column in scores.T])
    z = (gaps @ surplus) / np.sqrt(np.maximum(gaps**2 @ spreads, 1e-12))
    return float(min(1, 2 * len(z) * stats.norm.sf(np.abs(z).max())))


def _means(strata: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return, for each row, the mean of the values in its stratum."""
    return (np.bincount(strata, values) / np.maximum(np.bincount(strata), 1))[strata]
