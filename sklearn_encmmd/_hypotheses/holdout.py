"""A witness that is learned from half of the rows, and scores the other half."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from .._backend.pool import Chunk
from .._representations.views.plans import MAX_SCANNED_COLUMNS, Sources, trees
from .._run.run import Run
from .._statistics.proportions import Proportions
from .._statistics.witness import Witness

_ROWS = 20_000, 200_000  # to learn from, and to score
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

    @classmethod
    def of(cls, run: Run) -> "Holdout | None":
        """Return None if the rows are too few to split."""
        halves = run.halves(_ROWS)
        parts = halves and halves[0].split(1 - _CHOOSING_SHARE)
        if not (halves and parts):
            return None
        testing, (training, choosing) = halves[1], parts
        if testing.held is not None:  # the estimator has learned from those
            if np.bincount(testing.pool.labels[~testing.held], minlength=2).min() < 2:
                return None
            testing = testing.part(~testing.held)
        candidates = _candidates(training)
        if not (cuts := [_best_region(score, choosing) for score in candidates]):
            return None
        best = int(np.argmax([merit for merit, _, _ in cuts]))
        if len(choosing.pool) < _MIN_CUTTING_ROWS:
            cuts[best] = _best_region(candidates[best], halves[0])
        (_, cut, sign), (x, y) = cuts[best], _scores(candidates[best], testing)
        return cls(sign * x, sign * y, cut)

    def proportions(self, alpha: float) -> Proportions:
        counts = int(np.sum(self.x > self.cut)), int(np.sum(self.y > self.cut))
        return Proportions(counts, (len(self.x), len(self.y)), alpha)


def _candidates(training: Run) -> list[Score]:
    """Learn the test's own witness and, of a table, boosted trees."""
    some, pool, found = training.at_most(_WITNESS_ROWS), training.pool, list[Score]()
    if some.plan.leaves():
        comparison = some.comparing("", some.plan)
        found.append(Witness.of(replace(comparison, n_permutations=_PERMUTATIONS)))
    is_images = any(sources.layout for sources in training.chain.view_sources)
    is_table = len(pool.categorical) <= MAX_SCANNED_COLUMNS and not is_images
    if is_table and (len(pool) >= _MIN_TREE_ROWS or not found):
        learn = trees(pool, Sources(None, None, None)).learner
        assert learn is not None
        index = pool.choose(len(pool), "training")
        statistic = learn(pool.take(index), pool.labels[index])
        found.append(lambda chunk: statistic.features(chunk)[:, 0])  # type: ignore[attr-defined]
    return found


def _scores(score: Score, run: Run) -> tuple[np.ndarray, np.ndarray]:
    x, y = (values.double().cpu().numpy() for values in run.pool.collect(score))
    return x, y


def _best_region(score: Score, run: Run) -> tuple[float, float, int]:
    """Return the merit, the cut and the sign of the score that best pick out Y."""
    x, y = _scores(score, run)
    return max((*_best_cut(sign * x, sign * y), sign) for sign in (1, -1))


def _best_cut(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Return the largest gap in the shares above a cut, less its noise, and that cut."""
    values = np.unique(np.r_[x, y])
    cuts = np.append(values[:-1] / 2 + values[1:] / 2, np.inf)
    above = [1 - np.sort(own).searchsorted(cuts) / len(own) for own in (x, y)]
    noise = sum(p * (1 - p) / len(own) for p, own in zip(above, (x, y), strict=True))
    merits = above[1] - above[0] - np.sqrt(noise)
    return float(merits.max()), float(cuts[merits.argmax()])
