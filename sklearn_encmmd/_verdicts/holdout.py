"""Regions in which Y is denser than X, and the rows that fall in them.

The least share of rows that must be replaced to turn one distribution into the other is
their total variation distance. It is at least Q(S) − P(S) for any region S. Each half of the
rows grows a tree in whose region the other half is counted, which gives the lower bound. A
third tree grows on all the rows, as findings do, and so finds fainter changes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy import stats

from .._engine.pool import Pool, row_hashes
from .._run.run import Run
from .bound import Discordance
from .survey import Readings, Survey
from .tree import Bins, leaf_leanings
from .witnesses import (
    FOLDS,
    N_PARTS,
    TEACHERS,
    Direction,
    contrasts,
    learn_directions,
    value_leanings,
)

_MAX_ROWS = 2**16  # of each sample
_MAX_VALUES = 2**22  # and likewise of its events and measures
_MAX_WITNESSES = 4


@dataclass(frozen=True)
class Holdout:
    """What the trees found in the tested rows."""

    # Each row's rank under the tree that has not seen it, which tends to be larger in Y.
    x: np.ndarray
    y: np.ndarray
    gap: float  # Y's share of a region, less X's
    discordance: Discordance
    unshared: float  # no more of the rows than this share can have changed
    weight: float  # turns a share of the tested rows into one of the whole samples

    @classmethod
    def of(cls, run: Run) -> "Holdout | None":
        """Return None if the rows are too few to split."""
        lines = _line_up(run)
        if min(map(len, lines)) < N_PARTS:
            return None
        survey = Survey.of(run)
        most = min(_MAX_ROWS, _MAX_VALUES // survey.width)
        rows = _Rows.of(run, [line[:most] for line in lines])
        directions = _choose_directions(run.pool, rows, survey)
        readings = survey.read(rows.pool, list(chain(*directions)))
        own = readings.witnesses[np.arange(len(rows.parts)), rows.parts].T
        witnesses = np.split(own, len(TEACHERS))
        *by_fold, by_all = _grow_trees(rows, survey, readings, witnesses)

        folds, in_y = FOLDS[rows.parts], rows.in_y
        unseen, ranks = np.choose(folds, by_fold), np.empty(len(folds))
        for fold in 0, 1:
            # A tree has few values, so the best witness orders the rows within a leaf.
            keys = np.array([unseen, *witnesses[fold][:1]]).T[folds == fold]
            places = np.unique(keys, axis=0, return_inverse=True)[1]
            ranks[folds == fold] = (stats.rankdata(places) - 0.5) / len(keys)
        regions = unseen > 0, by_all > 0
        gap = max(
            float(region[in_y].mean() - region[~in_y].mean()) for region in regions
        )
        discordance = Discordance.of(*regions[0][rows.pairs], folds[rows.pairs[0]])
        weight = run.overlap.weight if run.overlap else 1.0
        return cls(
            ranks[~in_y], ranks[in_y], gap, discordance, run.pool.unshared, weight
        )


def _line_up(run: Run) -> list[np.ndarray]:
    """Shuffle each sample's row numbers, so that those in the same place make a pair.

    An edited row is paired with its original. Rows that the estimator has learned from are
    left out.
    """
    rng, labels = run.pool.seed.rng("pairs"), run.pool.labels
    order = rng.permutation(len(labels))
    if run.held is not None:
        order = order[~run.held[order]]
    if run.dependence.edits is not None:
        ids = run.dependence.edits[order]
        is_single = np.bincount(ids)[ids] == 1
        order = np.r_[order[~is_single][ids[~is_single].argsort()], order[is_single]]
    x, y = (order[labels[order] == label] for label in (0, 1))
    shuffled = rng.permutation(min(len(x), len(y)))
    return [np.r_[line[shuffled], line[len(shuffled) :]] for line in (x, y)]


@dataclass(frozen=True)
class _Rows:
    """The rows to count, in the order in which their pool is read."""

    pool: Pool
    index: np.ndarray  # their numbers among the tested rows
    in_y: np.ndarray
    parts: np.ndarray
    pairs: np.ndarray  # (samples, pairs), as places in these arrays
    edits: np.ndarray  # those of the pairs that are a row and its edit

    @classmethod
    def of(cls, run: Run, lines: Sequence[np.ndarray]) -> "_Rows":
        turns = np.full(len(run.pool), -1)
        for line in lines:
            turns[line] = np.arange(len(line))
        pool = run.pool if turns.min() >= 0 else run.pool.keep(turns >= 0)
        index = pool.arrange(np.flatnonzero(turns >= 0))
        turns, in_y = turns[index], pool.arrange(pool.labels) == 1
        sides = np.split(np.lexsort([turns, in_y]), pool.sizes[:1])
        pairs = np.array([side[: min(pool.sizes)] for side in sides])
        ids = run.dependence.edits
        edits = pairs[:, :0] if ids is None else pairs[:, np.equal(*ids[index][pairs])]
        return cls(pool, index, in_y, turns % N_PARTS, pairs, edits)


def _choose_directions(
    pool: Pool, rows: _Rows, survey: Survey
) -> list[list[Direction]]:
    """Learn witnesses from as many rows as a pilot has, and keep the best for each tree."""
    # The features of the pool's pilot are at hand, but it may hold few of the counted rows.
    if pool.whole or rows.pairs.shape[1] >= len(pool) / 4:
        places = np.full(len(pool), -1)
        places[rows.index] = np.arange(len(rows.index))
        chunk, places = pool.pilot, places[pool.pilot_index]
    else:
        places = rows.pairs[:, : len(pool.pilot_index)].ravel()
        chunk = pool.take(rows.index[places])
    used, parts = places >= 0, rows.parts[places]
    if survey.seeks_copies:
        used &= ~_are_repeats(row_hashes(chunk.cells, chunk.texts), pool)
    weights = contrasts(rows.in_y[places], parts, used)
    found = learn_directions(survey.statistics, chunk, parts, weights)
    # In a large pool, each witness costs a statistic's features for every row.
    return [each[: _MAX_WITNESSES if rows.pool.whole else 1] for each in found]


def _grow_trees(
    rows: _Rows, survey: Survey, readings: Readings, witnesses: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Return how each row leans under each tree."""
    blind = [
        *map(Bins.of_events, readings.events),
        Bins.of_measures(readings.cells.T, list(survey.edges.values())),
        Bins.of_measures(readings.measures.T),
    ]
    repeats = np.zeros(len(rows.parts), bool)
    if survey.seeks_copies:
        repeats = _are_repeats(readings.hashes, rows.pool)
        blind.append(Bins.of_events(repeats[:, None]))
    if rows.edits.size:
        # However slight an edit is, it shows beside its original.
        values = np.hstack([readings.cells, readings.measures])
        is_larger = np.zeros(values.shape, bool)
        is_larger[rows.edits] = values[rows.edits] > values[rows.edits[::-1]]
        blind.append(Bins.of_events(is_larger))
    weights = contrasts(rows.in_y, rows.parts, ~repeats)
    by_value = value_leanings(readings.cells, rows.parts, weights)
    leanings = []
    for teachers, *learned in zip(TEACHERS, witnesses, by_value, strict=True):
        own = Bins.of_measures(np.vstack(learned), is_learned=True)
        bins = Bins.joined([*blind, own])
        leanings.append(leaf_leanings(bins, rows.in_y, teachers[rows.parts]))
    return leanings


def _are_repeats(hashes: np.ndarray, pool: Pool) -> np.ndarray:
    """Flag all but a random one of equal rows, unless the data is so coarse that most repeat.

    Those teach no witness, or it would take the rows that they repeat for changed too.
    """
    order = pool.seed.rng("repeats").permutation(len(hashes))
    flags = np.ones(len(hashes), bool)
    flags[order[np.unique(hashes[order], return_index=True)[1]]] = False
    return flags & (flags.mean() < 0.5)
