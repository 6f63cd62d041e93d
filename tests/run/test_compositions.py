"""The level of estimators that are put together, fitted and tested at random.

Each composition draws its steps, its test, the rows that each part has seen, and a design. The
data are such that any part which remembers a label makes the test reject nearly always.
"""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder

from sklearn_encmmd import two_sample_test
from sklearn_encmmd._run import runner

from ..oracles import assert_uniform, make, simulate

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class MeanGap(TransformerMixin, BaseEstimator):
    """A user's own supervised step, with no tag to say that it is one."""

    def fit(self, X, y=None):
        y = np.arange(len(X)) % 2 if y is None else y
        self.direction_ = X[y == 0].mean(0) - X[y == 1].mean(0)
        return self

    def transform(self, X):
        return X @ self.direction_[:, None]


FIRST_STEPS = {"none": None, "imputer": SimpleImputer, "scaler": StandardScaler}
LAST_STEPS = {
    "none": lambda: None,
    "pca": lambda: PCA(5),
    "selection": lambda: SelectKBest(k=3),
    "cross-fitted": lambda: TargetEncoder(target_type="binary"),
    "undeclared": MeanGap,
}
SUPERVISED = ("selection", "cross-fitted", "undeclared")
TESTS = {
    "gaussian": {},
    "encoder": {"encoder": "passthrough", "bandwidth": "multiscale"},
    "anisotropic": {"encoder": "passthrough", "bandwidth": "multiscale"},
}
# Each picks the places of the rows that a fit sees, from X's, Y's and some separate ones.
OVERLAPS = {
    "separate": lambda x, y, other: other,
    "X": lambda x, y, other: x,
    "a few of each": lambda x, y, other: np.r_[x[:6], y[:6]],
    "a few among others": lambda x, y, other: np.r_[x[:4], other],
    "X and half of Y": lambda x, y, other: np.r_[x, y[::2]],
    "pool": lambda x, y, other: np.r_[x, y],
    "pool and others": lambda x, y, other: np.r_[x, y, other],
}


@dataclass(frozen=True)
class Composition:
    first: str
    last: str
    frozen_on: str | None  # the rows on which the last step was fitted and frozen
    test: str
    fitted_on: str | None
    with_labels: bool
    design: str

    @classmethod
    def draw(cls, rng):
        def pick(options):
            return list(options)[rng.integers(len(options))]

        last = pick(LAST_STEPS)
        # The manual says which frozen steps can be inspected, and on which rows.
        freezable = {
            "pca": ["separate", "X", "pool"],
            "selection": ["separate", "pool"],
            "cross-fitted": ["separate", "pool"],
            "undeclared": ["separate"],
        }.get(last, [None])
        frozen_on = pick(freezable) if rng.random() < 0.4 else None
        needs_labels = last in SUPERVISED and not frozen_on
        mixed = [name for name in OVERLAPS if name != "X"]
        return cls(
            pick(FIRST_STEPS),
            last,
            frozen_on,
            pick(TESTS),
            pick([None, *(mixed if needs_labels else OVERLAPS)]),
            needs_labels or bool(rng.random() < 0.3),
            pick(["free", "groups", "paired"]),
        )

    def data(self, rng):
        """Return all rows, the places of X's, Y's and the others, and the design."""
        n, m = (40, 40) if self.design == "paired" else (24, 72)
        rows, options = rng.normal(size=(n + m + 60, 60)), {}
        if self.design == "groups":
            rows += rng.normal(size=(len(rows) // 2, 60)).repeat(2, axis=0)
            options["groups"] = np.split(np.arange(n + m) // 2, [n])
        elif self.design == "paired":
            rows[: n + m] += np.tile(rng.normal(size=(n, 60)), (2, 1))
            options["paired"] = True
        if self.last == "cross-fitted":
            rows = (20 * rows[:, :4]).round()
        return rows, np.split(np.arange(len(rows)), [n, n + m]), options

    def trial(self, rng, seed):
        rows, places, options = self.data(rng)
        labels = np.r_[[0] * len(places[0]), [1] * len(places[1]), np.arange(60) % 2]
        first, last = FIRST_STEPS[self.first], LAST_STEPS[self.last]()
        first = first and first()
        if self.frozen_on:
            seen = OVERLAPS[self.frozen_on](*places)
            inputs = rows[seen]
            if isinstance(first, StandardScaler):
                inputs = first.fit_transform(inputs)
                first = FrozenEstimator(first)
            last = FrozenEstimator(last.fit(inputs, labels[seen]))
        test = make(self.test, n_permutations=99, random_state=seed, **TESTS[self.test])
        steps = [step for step in (first, last) if step is not None]
        estimator = make_pipeline(*steps, test) if steps else test
        if self.fitted_on:
            seen = rng.permutation(OVERLAPS[self.fitted_on](*places))
            estimator.fit(rows[seen], labels[seen] if self.with_labels else None)
        X, Y = rows[places[0]], rows[places[1]]
        return two_sample_test(X, Y, estimator, random_state=seed, **options).pvalue


def pvalues(numbers, n_trials):
    """Simulate compositions, and fail on any that rejects too often by itself."""
    found = []
    for number in numbers:
        composition = Composition.draw(np.random.default_rng([11, number]))
        own = [
            composition.trial(np.random.default_rng([number, i]), i)
            for i in range(n_trials)
        ]
        limit = stats.binom.ppf(1 - 0.001 / len(numbers), n_trials, 0.05)
        assert np.sum(np.array(own) <= 0.05) <= limit, composition
        found += own
    return np.array(found)


@pytest.mark.slow
def test_level_of_random_compositions():
    assert_uniform(pvalues(range(60), 8))


@pytest.mark.slow
@pytest.mark.parametrize("start", [100, 120])
def test_level_of_more_compositions(start):
    assert_uniform(pvalues(range(start, start + 20), 100))


def test_the_compositions_would_fail_without_the_rule(monkeypatch):
    monkeypatch.setattr(runner, "make_exact", lambda request, estimator, run: run)
    drawn = [Composition.draw(np.random.default_rng([11, i])) for i in range(60)]
    found = [c.trial(np.random.default_rng(i), i) for i, c in enumerate(drawn)]
    assert np.mean(np.array(found) <= 0.05) > 0.25


def balanced_reference(rng, seed):
    X, Y = rng.normal(size=(20, 6)), rng.normal(size=(200, 6))
    test = make("encoder", **TESTS["encoder"], n_permutations=99, random_state=seed)
    return test.fit(np.r_[X[:5], Y[:5]]).test(X, Y)


def cross_fitted_step(rng, seed):
    X, Y = rng.integers(100, size=(2, 80, 2))
    pipeline = make_pipeline(TargetEncoder(), make("gaussian", n_permutations=99))
    pipeline.fit(np.r_[X, Y], np.arange(160) // 80)
    return two_sample_test(X[1:], Y, pipeline, random_state=seed)


def frozen_behind_a_step(rng, seed):
    X, Y = rng.normal(size=(2, 40, 100))
    steps = SimpleImputer(), FrozenEstimator(PCA(5).fit(X))
    pipeline = make_pipeline(*steps, make("gaussian", n_permutations=99))
    return two_sample_test(X, Y, pipeline, random_state=seed)


def undeclared_step(rng, seed):
    X, Y = rng.normal(size=(2, 40, 100))
    pipeline = make_pipeline(MeanGap(), make("gaussian", n_permutations=99))
    pipeline.fit(np.r_[X, Y], np.arange(80) // 40)
    return two_sample_test(X, Y, pipeline, random_state=seed)


@pytest.mark.parametrize(
    ("case", "code"),
    [
        (balanced_reference, "held"),
        (cross_fitted_step, "refitted"),
        (frozen_behind_a_step, "refitted"),
        (undeclared_step, "refitted"),
    ],
)
@pytest.mark.parametrize("n_trials", [20, pytest.param(400, marks=pytest.mark.slow)])
def test_leaks_that_would_reject_every_null_are_corrected(case, code, n_trials):
    def trial(rng, seed):
        result = case(rng, seed)
        assert code in [note.code for note in result.notes]
        return result.pvalue

    assert_uniform(simulate(trial, n_trials))
