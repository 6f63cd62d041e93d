"""Did more than some share of the rows change?

The least share of rows that must be replaced to turn one distribution into the other is
their total variation distance. It is at least Q(S) − P(S) for any set S, so a set that is
learned from some rows and counted on others gives a lower bound.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._checks import check_between, is_real
from .._engine.pool import Chunk
from .._engine.witness import Witness
from .._members.member import MAX_SCANNED_COLUMNS
from .._members.trees import learn_trees
from .._notes import note, recorded
from .._run.exactness import split
from .._run.run import Run
from .dependence import confirm_rejection
from .equality import check_assumptions, equality
from .proportions import Proportions
from .result import MMDTestResult

_MAX_LEARNING_ROWS, _MAX_SCORED_ROWS = 20_000, 200_000
_WITNESS_ROWS = 3072
_CHOOSING_SHARE = 0.25
_PERMUTATIONS = 199
_MIN_TREE_ROWS = 100
_MIN_CUTTING_ROWS = 100  # with fewer, the training rows help to place the cut

Score = Callable[[Chunk], Tensor]


@dataclass(frozen=True)
class Holdout:
    """Scores of rows that the witness has not seen, which tend to be larger in Y."""

    x: np.ndarray
    y: np.ndarray
    cut: float  # above which Y is taken to be denser; it too was chosen on other rows
    unshared: float  # no more of the rows than this share can have changed
    weight: float  # turns a share of the tested rows into one of the whole samples

    @classmethod
    def of(cls, run: Run) -> "Holdout | None":
        """Return None if the rows are too few to split."""
        if not (halves := split(run, 0.5, "halves")):
            return None
        learning = halves[0].at_most(_MAX_LEARNING_ROWS)
        testing = halves[1].at_most(_MAX_SCORED_ROWS)
        if not (parts := split(learning, 1 - _CHOOSING_SHARE, "choosing")):
            return None
        training, choosing = parts
        if testing.held is not None:  # the estimator has learned from those
            if np.bincount(testing.pool.labels[~testing.held], minlength=2).min() < 2:
                return None
            testing = testing.part(~testing.held)
        candidates = _candidates(training)
        if not (cuts := [_best_cut(*_scores(score, choosing)) for score in candidates]):
            return None
        best = int(np.argmax([merit for merit, _ in cuts]))
        if len(choosing.pool) < _MIN_CUTTING_ROWS:
            cuts[best] = _best_cut(*_scores(candidates[best], learning))
        scores, cut = _scores(candidates[best], testing), cuts[best][1]
        return cls(*scores, cut, run.pool.unshared, _weight(run))

    def proportions(self, alpha: float) -> Proportions:
        n, m = len(self.x), len(self.y)
        x, y = int(np.sum(self.x > self.cut)), int(np.sum(self.y > self.cut))
        most = int(m * (x / n + self.unshared) + 1e-9)
        return Proportions((x, min(y, most)), (n, m), alpha)


def _candidates(training: Run) -> list[Score]:
    """Learn the test's own witness, and boosted trees if the test may use them."""
    some, pool, found = training.at_most(_WITNESS_ROWS), training.pool, list[Score]()
    if some.plan.leaves():
        comparison = some.comparing(some.plan)
        found.append(Witness.of(replace(comparison, n_permutations=_PERMUTATIONS)))
    chain = training.chain
    is_table = chain.memory.schema.kind == "table"
    # Trees see every column, so they would overrule a kernel that the user has chosen.
    is_allowed = chain.test._is_default or some.plan.learns
    is_affordable = len(pool.categorical) <= MAX_SCANNED_COLUMNS
    is_enough = len(pool) >= _MIN_TREE_ROWS or not found
    if is_table and is_allowed and is_affordable and is_enough:
        index = pool.choose(len(pool), "training")
        trees = learn_trees(pool, pool.take(index), pool.labels[index])
        found.append(lambda chunk: trees(chunk)[:, 0])
        found.append(_by_value(pool.cells(index), pool.labels[index] == 0))
    return found


def _by_value(cells: np.ndarray, in_x: np.ndarray) -> Score:
    """Score a row by how its exact value leans, in the column where values lean the most.

    Trees and kernels take near values for alike, and so miss that 1,400 has become 1,401.
    """
    weights = np.where(in_x, 1 / in_x.sum(), -1 / (~in_x).sum())
    tallies = []
    for column in np.nan_to_num(cells.T, nan=-np.inf):
        values, places, counts = np.unique(
            column, return_inverse=True, return_counts=True
        )
        gaps = np.bincount(places, weights)
        # Each row is judged by the others that have its value, or unique values would win.
        merit = weights @ np.sign((gaps[places] - weights).round(12))
        tallies.append((merit, values, gaps / (counts + 1)))
    best = int(np.argmax([merit for merit, *_ in tallies]))
    _, values, leanings = tallies[best]

    def score(chunk: Chunk) -> Tensor:
        column = np.nan_to_num(chunk.cells[:, best], nan=-np.inf)
        places = values.searchsorted(column).clip(max=len(values) - 1)
        return torch.from_numpy(
            np.where(values[places] == column, leanings[places], 0.0)
        )

    return score


def _weight(run: Run) -> float:
    return run.overlap.weight if run.overlap else 1.0


def _scores(score: Score, run: Run) -> tuple[np.ndarray, np.ndarray]:
    """Turn a score that was learned to be larger in X into one that is larger in Y.

    The sign is never taken from these rows. Those that both samples hold lean the opposite
    way to their twins among the training rows, and would pass for a change.
    """
    x, y = (-values.double().cpu().numpy() for values in run.pool.collect(score))
    return x, y


def _best_cut(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Return the largest gap in the shares above a cut, less its noise, and that cut."""
    values = np.unique(np.r_[x, y])
    cuts = np.append(values[:-1] / 2 + values[1:] / 2, np.inf)
    above = [1 - np.sort(side).searchsorted(cuts) / len(side) for side in (x, y)]
    noise = sum(p * (1 - p) / len(side) for p, side in zip(above, (x, y), strict=True))
    merits = above[1] - above[0] - np.sqrt(noise)
    return float(merits.max()), float(cuts[merits.argmax()])


class ChangedShare(NamedTuple):
    """The share of the rows that changed, with a lower confidence bound."""

    estimate: float
    lower: float

    @classmethod
    def of(cls, holdout: Holdout, alpha: float) -> "ChangedShare":
        proportions = holdout.proportions(alpha)
        estimate, lower = max(0.0, proportions.gap), proportions.lower()
        return cls(holdout.weight * estimate, holdout.weight * lower)


def check_tolerance(tolerance: float | None) -> None:
    if not (tolerance is None or (is_real(tolerance) and tolerance == 0)):
        check_between("tolerance, a share of the rows such as 0.05,", tolerance, 0, 1)


def difference(run: Run, tolerance: float | None) -> MMDTestResult:
    """Test for any difference or, given a `tolerance`, for one of more than that."""
    if not tolerance:
        return equality(run)
    require_independent_rows(run)
    check_assumptions(run)
    return beyond_tolerance(run, Holdout.of(run), tolerance)


def require_independent_rows(run: Run) -> None:
    if len(run.pool.sizes) > 2 or not run.dependence.is_free:
        raise ValueError(
            "tolerance needs two samples of independent rows, so it cannot be combined with "
            "groups, paired, block_size or given. Keep one row of each group, or compare "
            "each part of the data by itself."
        )


def beyond_tolerance(
    run: Run, holdout: Holdout | None, tolerance: float
) -> MMDTestResult:
    alpha, weight = float(run.chain.test.alpha), _weight(run)
    share = ChangedShare.of(holdout, alpha).estimate if holdout else 0.0
    # Samples that differ in only a handful of rows leave nothing to learn from.
    if weight * run.pool.unshared <= tolerance or (weight < 1 and holdout is None):
        pvalue, threshold = 1.0, tolerance
    elif holdout is None:
        raise ValueError(
            "tolerance learns from half of the rows and tests the rest, and there are too "
            "few for that. It takes hundreds to show that a share of them changed."
        )
    else:
        proportions = holdout.proportions(alpha)
        pvalue = proportions.pvalue(tolerance / weight)
        threshold = weight * proportions.threshold(tolerance / weight)
        note(
            "tolerance",
            f"The changed share was counted on {len(holdout.x):,} + {len(holdout.y):,} rows, "
            "in a region learned from others. A change that was not learned is not counted, "
            "so not rejecting does not show that the samples are close.",
        )
    if pvalue <= alpha:
        confirm_rejection(run)
    return MMDTestResult(
        statistic=share,
        pvalue=pvalue,
        reject=pvalue <= alpha,
        threshold=threshold,
        null_distribution=np.empty(0),
        alpha=alpha,
        method=type(run.chain.test).__name__,
        sample_sizes=tuple(run.pool.sizes),
        calibration="binomial",
        refitted=run.refitted,
        notes=tuple(recorded()),
        hypothesis="tolerance",
        margin=float(tolerance),
        shared_rows=run.overlap.n_shared if run.overlap else 0,
    )
