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
from .survey import (
    FOLDS,
    N_PARTS,
    TRAINING,
    Direction,
    Readings,
    Survey,
    contrasts,
    learn_directions,
    value_leanings,
)
from .tree import Bins, leaf_leanings

# A large pool's features are made again, so only half of a sample above this size is counted.
_FEW_ROWS = 2048
_MAX_ROWS, _MAX_VALUES = 2**17, 2**22  # of each sample, and of its events and measures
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
        turns = _take_turns(run)
        sizes = np.bincount(run.pool.labels[turns >= 0], minlength=2)
        if sizes.min() < N_PARTS:
            return None
        survey = Survey.of(run)
        counts = sizes if run.pool.whole else np.maximum(_FEW_ROWS, sizes // 2)
        counts = counts.clip(max=min(_MAX_ROWS, _MAX_VALUES // survey.width))
        rows = _Rows.of(run, np.where(turns < counts[run.pool.labels], turns, -1))
        directions = _choose_directions(run.pool, turns, survey)
        readings = survey.read(rows.pool, list(chain(*directions)))
        # Each row takes the scores that were learned without its part.
        scores = readings.witnesses[np.arange(len(rows.parts)), rows.parts].T
        witnesses = np.split(scores, len(TRAINING))
        *by_fold, by_all = _grow_trees(rows, survey, readings, witnesses)

        folds, in_y = FOLDS[rows.parts], rows.in_y
        unseen, ranks = np.choose(folds, by_fold), np.empty(len(folds))
        for fold in 0, 1:
            # A tree has few values, so the best witness orders the rows within a leaf.
            keys = np.array([unseen, *witnesses[fold][:1]]).T[folds == fold]
            places = np.unique(keys, axis=0, return_inverse=True)[1]
            ranks[folds == fold] = (stats.rankdata(places) - 0.5) / len(keys)
        regions = unseen > 0, by_all > 0
        gap = float(max(flags[in_y].mean() - flags[~in_y].mean() for flags in regions))
        x, y = regions[0][rows.pairs]
        discordance = Discordance.of(x, y, folds[rows.pairs[0]])
        weight = run.overlap.weight if run.overlap else 1.0
        return cls(
            ranks[~in_y], ranks[in_y], gap, discordance, run.pool.unshared, weight
        )


def _take_turns(run: Run) -> np.ndarray:
    """Number each sample's rows at random. Two rows with the same turn are a pair.

    An edited row is paired with its original. Rows that the estimator has learned from get -1.
    """
    rng, labels = run.pool.seed.rng("pairs"), run.pool.labels
    order = rng.permutation(len(labels))
    if run.held is not None:
        order = order[~run.held[order]]
    if run.dependence.edits is not None:
        ids = run.dependence.edits[order]
        is_single = np.bincount(ids)[ids] == 1
        order = np.r_[order[~is_single][ids[~is_single].argsort()], order[is_single]]
    lines = [order[labels[order] == label] for label in (0, 1)]
    shuffled, turns = rng.permutation(min(map(len, lines))), np.full(len(labels), -1)
    for line in lines:
        turns[line] = np.r_[shuffled, len(shuffled) : len(line)]
    return turns


@dataclass(frozen=True)
class _Rows:
    """The rows to count, in the order in which their pool is read."""

    pool: Pool
    in_y: np.ndarray
    parts: np.ndarray
    pairs: np.ndarray  # (samples, pairs), as places in these arrays
    edits: np.ndarray  # those of the pairs that are a row and its edit

    @classmethod
    def of(cls, run: Run, turns: np.ndarray) -> "_Rows":
        pool = run.pool if turns.min() >= 0 else run.pool.keep(turns >= 0)
        index = pool.arrange(np.flatnonzero(turns >= 0))
        turns, in_y = turns[index], pool.arrange(pool.labels) == 1
        sides = np.split(np.lexsort([turns, in_y]), pool.sizes[:1])
        pairs = np.array([side[: min(pool.sizes)] for side in sides])
        ids = run.dependence.edits
        edits = pairs[:, :0] if ids is None else pairs[:, np.equal(*ids[index][pairs])]
        return cls(pool, in_y, turns % N_PARTS, pairs, edits)


def _choose_directions(
    pool: Pool, turns: np.ndarray, survey: Survey
) -> list[list[Direction]]:
    """Learn witnesses from about as many rows as a pilot has, and keep each tree's best."""
    index, chunk = pool.pilot_index, pool.pilot
    # The pilot's features are at hand, but it may hold few rows of a small sample.
    if not pool.whole and min(pool.sizes) < len(pool) / 4:
        index = np.flatnonzero((turns >= 0) & (turns < len(index)))
        chunk = pool.take(index)
    used, parts = turns[index] >= 0, turns[index] % N_PARTS
    if survey.seeks_copies:
        used &= ~_are_repeats(row_hashes(chunk.cells, chunk.texts), pool)
    weights = contrasts(pool.labels[index] == 1, parts, used)
    found = learn_directions(survey.statistics, chunk, parts, weights)
    # In a large pool, each witness costs a statistic's features for every row.
    return [each[: _MAX_WITNESSES if pool.whole else 1] for each in found]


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
    for training, *learned in zip(TRAINING, witnesses, by_value, strict=True):
        trained = Bins.of_measures(np.vstack(learned), is_learned=True)
        bins = Bins.joined([*blind, trained])
        leanings.append(leaf_leanings(bins, rows.in_y, training[rows.parts]))
    return leanings


def _are_repeats(hashes: np.ndarray, pool: Pool) -> np.ndarray:
    """Flag all but a random one of equal rows, unless the data is so coarse that most repeat.

    No witness is trained on those, or it would count the originals as changed too.
    """
    order = pool.seed.rng("repeats").permutation(len(hashes))
    flags = np.ones(len(hashes), bool)
    flags[order[np.unique(hashes[order], return_index=True)[1]]] = False
    return flags & (flags.mean() < 0.5)
