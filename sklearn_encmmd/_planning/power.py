"""How often a test rejects on subsamples of the user's own data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.utils.parallel import Parallel, delayed

from .._backend.parallel import return_as
from .._backend.parameters import (
    RandomStateLike,
    check_between,
    check_count,
    check_sizes,
    make_seed,
)
from .._backend.progress import progress
from .._backend.seeds import Seed
from .._data.datasets import Dataset
from .._data.reading import read_samples
from .._functions.two_sample import two_sample_test
from .._run.chain import Chain

EstimatorLike: TypeAlias = (
    BaseEstimator | Callable[[ArrayLike, ArrayLike], object] | None
)


@dataclass(frozen=True, repr=False, eq=False)
class PowerCurve:
    """Rejection rates against sample size, from :func:`power_curve`.

    Attributes
    ----------
    sample_sizes : ndarray of shape (n_sizes,)
        The rows drawn from each sample.
    pvalues : ndarray of shape (n_sizes, n_trials)
        Each trial's p-value.
    alpha : float
        The level at which a trial counts as a rejection.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import PowerCurve
    >>> PowerCurve(np.array([50]), np.array([[0.01, 0.02, 0.3, 0.04]]), alpha=0.05)
    rows a side   power   95% interval
             50    0.75   0.30 to 0.95
    """

    sample_sizes: np.ndarray
    pvalues: np.ndarray
    alpha: float

    @property
    def power(self) -> np.ndarray:
        """The share of trials that rejected, at each size."""
        return (self.pvalues <= self.alpha).mean(axis=1)

    @property
    def interval(self) -> np.ndarray:
        """Wilson's 95% interval for each power, of shape (n_sizes, 2)."""
        tests = [
            stats.binomtest(int(row.sum()), len(row))
            for row in self.pvalues <= self.alpha
        ]
        return np.array([test.proportion_ci(method="wilson") for test in tests])

    def __repr__(self) -> str:
        rows = zip(self.sample_sizes, self.power, self.interval, strict=True)
        lines = [
            f"{n:>11}{power:>8.2f}   {a:.2f} to {b:.2f}" for n, power, (a, b) in rows
        ]
        return "\n".join(["rows a side   power   95% interval", *lines])


def power_curve(
    X: ArrayLike,
    Y: ArrayLike | None,
    estimator: EstimatorLike = None,
    *,
    sample_sizes: Sequence[int] | None = None,
    n_trials: int = 100,
    alpha: float | None = None,
    n_jobs: int | None = None,
    random_state: RandomStateLike = None,
    verbose: int = 0,
) -> PowerCurve:
    """Measure a test's rejection rate on subsamples, to choose a test or a size.

    Rows are drawn independently, without replacement. The rates describe these samples,
    chance differences included, so they overstate the power on fresh data as the size
    nears the samples' own. The interval allows only for the finite number of trials.

    Parameters
    ----------
    X : array-like of shape (n_rows, ...)
        The first sample, as for :func:`two_sample_test`.
    Y : array-like of shape (n_rows, ...) or None
        The second sample. None draws both from `X`, which measures false alarms.
    estimator : test, Pipeline, search, callable or None, default=None
        As for :func:`two_sample_test`; an unfitted one is fitted in every trial. To
        compare with another library, pass a function of two samples that returns a
        p-value, or an object with a ``pvalue``.
    sample_sizes : sequence of int, default=None
        The rows to draw from each sample. None is four sizes, halving from a quarter
        of the smaller sample.
    n_trials : int, default=100
        Subsamples at each size.
    alpha : float, default=None
        The level at which a trial counts as a rejection. None is the test's own, or 0.05
        for a function.
    n_jobs : int, default=None
        How many joblib workers share the trials. It does not change the draws.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the trials. With the same seed, different estimators see the same draws.
    verbose : int, default=0
        Show progress.

    Returns
    -------
    PowerCurve
        The rejection rate at each size, with an interval.

    See Also
    --------
    predict_power : Extrapolate to sizes beyond the data at hand.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import GaussianMMDTest, power_curve
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 2000, 3))
    >>> curve = power_curve(
    ...     X, Y + 0.5, GaussianMMDTest(), sample_sizes=[10, 200], n_trials=20, random_state=0
    ... )
    >>> (curve.power > 0.8).tolist()
    [False, True]
    """
    check_count("n_trials", n_trials)
    level, seed = 0.05, make_seed(random_state)
    if isinstance(estimator, type) or not (estimator is None or callable(estimator)):
        level = Chain.of(estimator).test.alpha
    alpha = level if alpha is None else alpha
    check_between("alpha", alpha, 0, 1)
    parts = read_samples([X] if Y is None else [X, Y], seed=seed)
    most = min(map(len, parts)) // (2 if Y is None else 1)
    if sample_sizes is None:
        sample_sizes = sorted({min(most, max(5, most // 2**k)) for k in range(2, 6)})
    if (largest := check_sizes(sample_sizes).max()) > most:
        raise ValueError(
            f"sample_sizes asks for {largest} rows a side, but there are only {most}. "
            "Use predict_power to extrapolate."
        )
    seeds = [
        (size, Seed(seed.integer(f"size {size}", trial)))
        for size in sample_sizes
        for trial in range(n_trials)
    ]
    tasks = (
        delayed(_trial)(*_draw(parts, n, own), estimator, alpha, own)
        for n, own in seeds
    )
    pvalues = Parallel(n_jobs, return_as=return_as())(tasks)
    found = list(progress(pvalues, len(seeds), "Trials", verbose))
    return PowerCurve(np.array(sample_sizes), np.reshape(found, (-1, n_trials)), alpha)


def _draw(parts: list[Dataset], size: int, seed: Seed) -> list[ArrayLike]:
    rng = seed.rng("rows")
    if len(parts) == 1:
        halves = rng.choice(len(parts[0]), (2, size), replace=False)
        return [parts[0].take(half).native for half in halves]
    return [
        part.take(rng.choice(len(part), size, replace=False)).native for part in parts
    ]


def _trial(
    X: ArrayLike, Y: ArrayLike, estimator: EstimatorLike, alpha: float, seed: Seed
) -> float:
    if not callable(estimator):
        return two_sample_test(
            X, Y, estimator, alpha=alpha, random_state=seed.entropy
        ).pvalue
    result = estimator(X, Y)
    pvalue = np.asarray(getattr(result, "pvalue", result)).ravel()
    if len(pvalue) != 1 or not 0 <= pvalue[0] <= 1:
        raise ValueError(
            f"estimator must return one p-value from 0 to 1; got {result!r}."
        )
    return float(pvalue[0])
