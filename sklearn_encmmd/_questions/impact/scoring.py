"""A model's predictions, made once and then scored on any resample of the rows."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import special
from sklearn import config_context
from sklearn.base import BaseEstimator, is_classifier

from ..._data.datasets import Dataset

Scorer: TypeAlias = Callable[..., float]

# With 199 resamples, the fifth from either end has exactly 2.5% of the ranks beyond it.
N_RESAMPLES = 199
_METHODS = "predict", "predict_proba", "predict_log_proba", "decision_function"


class Estimate(NamedTuple):
    """A number and its 95% interval."""

    estimate: float
    interval: tuple[float, float]

    def __str__(self) -> str:
        return "{:.4g} ({:.4g} to {:.4g})".format(self.estimate, *self.interval)


@dataclass(frozen=True, eq=False)
class Predictions:
    """What a model makes of some rows. Each of its methods is run at most once."""

    model: BaseEstimator
    data: Dataset
    scorer: Scorer
    _stored: dict[str, np.ndarray] = field(default_factory=dict)

    def of(self, method: str) -> np.ndarray:
        if method not in self._stored:
            outputs = getattr(self.model, method)(self.data.native)
            self._stored[method] = np.asarray(outputs)
        return self._stored[method]

    @cached_property
    def classes(self) -> np.ndarray | None:
        """A classifier's classes. Several labels a row count as numbers instead."""
        has_one = is_classifier(self.model) and self.of("predict").ndim == 1
        return np.array(list(self.model.classes_)) if has_one else None

    def as_numbers(self, y: np.ndarray) -> np.ndarray:
        """Return labels with a column for each class or target."""
        numbers = y if self.classes is None else y[:, None] == self.classes
        return numbers.astype(float).reshape(len(y), -1)

    @cached_property
    def outputs(self) -> np.ndarray:
        """The finest predictions that the model has, in the form of `as_numbers`."""
        if self.classes is not None and hasattr(self.model, "predict_proba"):
            return self.of("predict_proba")
        if self.classes is not None and hasattr(self.model, "decision_function"):
            scores = self.of("decision_function")
            scores = np.c_[-scores, scores] if scores.ndim == 1 else scores
            if scores.shape[1] == len(self.classes):
                return special.softmax(scores, axis=1)
        return self.as_numbers(self.of("predict"))

    def score(self, rows: np.ndarray, y: np.ndarray) -> float:
        """Score the predictions at `rows` against a label for each of those."""
        # scikit-learn's own scorers only hand X on to the model, so it need not be copied.
        is_blind = type(self.scorer).__module__.startswith("sklearn.")
        X = rows if is_blind else self.data.take(rows).native
        return float(self.scorer(_Replay(self, rows, X), X, y))

    def score_or_nan(self, rows: np.ndarray, y: np.ndarray) -> float:
        """Score a resample, which may lack a class that the scorer needs."""
        quiet = warnings.catch_warnings(action="ignore")
        with quiet, config_context(skip_parameter_validation=True):
            try:
                return self.score(rows, y)
            except ValueError:
                return np.nan

    def score_smoothed(
        self, rows: np.ndarray, y: np.ndarray, size: float, rng: np.random.Generator
    ) -> float:
        """Score a resample of `size` labelled rows, as if two more had random classes.

        Without those, 30 right answers would leave no doubt that the accuracy is 1.
        """
        if self.classes is not None:
            is_random = rng.random(len(y)) < 2 / (size + 2)
            y = np.where(is_random, rng.choice(self.classes, len(y)), y)
        return self.score_or_nan(rows, y)


@dataclass(frozen=True)
class _Replay:
    """Stand in for a model, and answer for `_X` with its stored predictions."""

    _predictions: Predictions
    _rows: np.ndarray
    _X: object

    def __getattr__(self, name: str) -> object:
        original = getattr(self._predictions.model, name)
        if name not in (*_METHODS, "score"):
            return original

        @wraps(original)
        def replay(X: object, *y: np.ndarray) -> object:
            if X is not self._X:
                return original(X, *y)
            if name == "score":
                return original(self._predictions.data.take(self._rows).native, *y)
            return self._predictions.of(name)[self._rows]

        return replay


def central(scores: Sequence[float] | np.ndarray) -> tuple[float, float]:
    """Return the range that holds 95% of the resamples that could be scored."""
    ordered = np.sort(np.compress(~np.isnan(scores), scores))
    rank = (len(ordered) + 1) // 40
    if not rank:
        return -np.inf, np.inf
    return float(ordered[rank - 1]), float(ordered[-rank])


def bootstrap(
    predictions: Predictions, rows: np.ndarray, y: np.ndarray, rng: np.random.Generator
) -> tuple[Estimate, np.ndarray]:
    """Return the score of some rows, and those of their resamples."""
    score, n = predictions.score(rows, y[rows]), len(rows)
    if not np.isfinite(score):
        raise ValueError(
            f"The score is {score} on the {n:,} rows of {'Y' if rows[0] else 'X'}. If they "
            "lack a class that the scorer needs, pass more rows or another scoring."
        )
    draws = (rng.choice(rows, n) for _ in range(N_RESAMPLES))
    scores = np.array([predictions.score_smoothed(d, y[d], n, rng) for d in draws])
    low, high = central(scores)
    return Estimate(score, (min(low, score), max(high, score))), scores


def measured_fall(
    predictions: Predictions, n_old: int, y: np.ndarray, rng: np.random.Generator
) -> tuple[Estimate, Estimate, Estimate]:
    """Return the score before, the score after and the fall, from labels for all rows."""
    old, new = np.split(np.arange(len(y)), [n_old])
    before, old_scores = bootstrap(predictions, old, y, rng)
    after, new_scores = bootstrap(predictions, new, y, rng)
    fall, by_chance = before.estimate - after.estimate, []
    for _ in range(N_RESAMPLES):
        halves = np.split(rng.permutation(len(y)), [n_old])
        first, second = (predictions.score_or_nan(rows, y[rows]) for rows in halves)
        by_chance.append(first - second)
    # The bootstrap is too sure of a sample that has missed its rare large errors, and
    # permutations, which are exact if nothing has changed, are too sure of a small sample
    # that varies more than the other. So each end is the more cautious of the two.
    (low, high), (least, most) = central(old_scores - new_scores), central(by_chance)
    interval = min(low, fall - most, fall), max(high, fall - least, fall)
    return before, after, Estimate(fall, interval)
