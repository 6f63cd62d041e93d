"""How often a test rejects on subsamples of the user's own data."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.utils.parallel import Parallel, delayed

from .._checks import check_between, check_count, check_sizes
from .._data.datasets import Dataset
from .._data.reading import read_samples
from .._engine.parallel import return_as
from .._extras import import_extra
from .._progress import progress
from .._run.chain import Chain
from .._seeds import RandomStateLike, Seed, make_seed
from .two_sample import two_sample_test

if TYPE_CHECKING:
    import pandas as pd

EstimatorLike: TypeAlias = BaseEstimator | Callable[..., object] | None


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
    seconds : ndarray of shape (n_sizes,) or None
        The median time of a trial, any fitting included.
    null_pvalues : ndarray of shape (n_sizes, n_trials) or None
        The p-values of trials in which both samples came from X, if there were any.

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
    seconds: np.ndarray | None = None
    null_pvalues: np.ndarray | None = None

    @property
    def power(self) -> np.ndarray:
        """The share of trials that rejected, at each size."""
        return (self.pvalues <= self.alpha).mean(axis=1)

    @property
    def interval(self) -> np.ndarray:
        """Wilson's 95% interval for each power, of shape (n_sizes, 2)."""
        counts, n_trials = (self.pvalues <= self.alpha).sum(1), self.pvalues.shape[1]
        tests = [stats.binomtest(int(count), n_trials) for count in counts]
        return np.array([test.proportion_ci(method="wilson") for test in tests])

    @property
    def level(self) -> np.ndarray:
        """The share of false alarms at each size; NaN if it was not measured."""
        if self.null_pvalues is None:
            return np.full(len(self.sample_sizes), np.nan)
        return (self.null_pvalues <= self.alpha).mean(axis=1)

    def to_frame(self) -> "pd.DataFrame":
        """Return the curve as a pandas table.

        Returns
        -------
        pandas.DataFrame
            A row for each size, with the columns ``sample_size``, ``power``, its
            ``standard_error``, ``level`` and ``seconds``.
        """
        return import_extra("pandas", "plot").DataFrame(self._columns())

    def _columns(self) -> dict[str, np.ndarray]:
        power, unknown = self.power, np.full(len(self.sample_sizes), np.nan)
        return {
            "sample_size": self.sample_sizes,
            "power": power,
            "standard_error": np.sqrt(power * (1 - power) / self.pvalues.shape[1]),
            "level": self.level,
            "seconds": unknown if self.seconds is None else self.seconds,
        }

    def __repr__(self) -> str:
        rows = zip(self.sample_sizes, self.power, self.interval, strict=True)
        lines = [f"{n:>11}{p:>8.2f}   {a:.2f} to {b:.2f}" for n, p, (a, b) in rows]
        return "\n".join(["rows a side   power   95% interval", *lines])


class PowerComparison(dict[str, PowerCurve]):
    """A dict of each test's :class:`PowerCurve` on the same draws, from :func:`power_curve`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import GaussianMMDTest, power_curve
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 200, 3))
    >>> tests = {"narrow": GaussianMMDTest(bandwidth=1), "wide": GaussianMMDTest(bandwidth=9)}
    >>> curves = power_curve(X, Y + 2, tests, sample_sizes=[30], n_trials=5, random_state=0)
    >>> curves
    test    rows a side   power    s.e.   level   seconds
    narrow           30    1.00    0.00    ...
    wide             30    1.00    0.00    ...
    >>> curves["wide"].pvalues.shape
    (1, 5)
    """

    def to_frame(self) -> "pd.DataFrame":
        """Return the comparison as a pandas table.

        Returns
        -------
        pandas.DataFrame
            A row for each test and size, with the columns ``test``, ``sample_size``,
            ``power``, its ``standard_error``, ``level`` (the share of false alarms on two
            draws from X) and ``seconds`` (the median time of a trial).
        """
        frames = [curve.to_frame() for curve in self.values()]
        for name, frame in zip(self, frames, strict=True):
            frame.insert(0, "test", [name] * len(frame))
        return import_extra("pandas", "plot").concat(frames, ignore_index=True)

    def __repr__(self) -> str:
        width = max(len(str(name)) for name in ("test", *self))
        lines = [f"{'test':<{width}}  rows a side   power    s.e.   level   seconds"]
        for name, curve in self.items():
            for row in zip(*curve._columns().values(), strict=True):
                numbers = "{:>13}{:>8.2f}{:>8.2f}{:>8.2f}{:>10.3f}".format(*row)
                lines.append(str(name).ljust(width) + numbers)
        return "\n".join(lines)


def power_curve(
    X: ArrayLike,
    Y: ArrayLike | None,
    estimator: EstimatorLike | Mapping[str, EstimatorLike] = None,
    *,
    sample_sizes: Sequence[int] | None = None,
    n_trials: int = 100,
    alpha: float | None = None,
    n_jobs: int | None = None,
    random_state: RandomStateLike = None,
    verbose: int = 0,
) -> PowerCurve | PowerComparison:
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
    estimator : test, Pipeline, search, callable, None or a dict of them, default=None
        As for :func:`two_sample_test`; an unfitted one is fitted in every trial. To
        compare with another library, pass a function of two samples that returns a
        p-value, or an object with a ``pvalue``. The tests of a dict are compared by name on
        the same draws, and each is also run on two disjoint draws from `X`, for its level.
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
    PowerCurve or PowerComparison
        The rejection rate at each size, with an interval. A dict of tests gives a
        comparison, which holds a curve for each.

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

    Compare several tests:

    >>> tests = {"narrow": GaussianMMDTest(bandwidth=1), "wide": GaussianMMDTest(bandwidth=9)}
    >>> curves = power_curve(X, 1.5 * Y, tests, sample_sizes=[50], n_trials=5)
    >>> list(curves.to_frame().columns)
    ['test', 'sample_size', 'power', 'standard_error', 'level', 'seconds']
    """
    check_count("n_trials", n_trials)
    comparing = isinstance(estimator, Mapping)
    tests = estimator if isinstance(estimator, Mapping) else {"": estimator}
    if not tests:
        raise ValueError("The dict of tests is empty. Pass {'name': test, ...}.")
    alphas = {name: _alpha_of(test, alpha) for name, test in tests.items()}
    seed = make_seed(random_state)
    parts = read_samples([X] if Y is None else [X, Y], seed=seed)
    sizes = _check_sample_sizes(sample_sizes, parts, with_level=comparing or Y is None)
    # Draws from the first source measure the power, and those from the last the level.
    sources = [parts, parts[:1]] if comparing and Y is not None else [parts]
    # The tests take turns, so that a busy spell of the machine slows them all alike.
    trials = [
        (source, size, Seed(seed.integer(f"size {size}", trial)), name)
        for source in sources
        for size in sizes
        for trial in range(n_trials)
        for name in tests
    ]
    tasks = (
        delayed(_trial)(*_draw(source, size, draw), tests[name], alphas[name], draw)
        for source, size, draw, name in trials
    )
    outcomes = Parallel(n_jobs, return_as=return_as())(tasks)
    found = list(progress(outcomes, len(trials), "Trials", verbose))
    shape = len(sources), len(sizes), n_trials, len(tests), 2
    pvalues, seconds = np.reshape(found, shape).transpose(4, 3, 0, 1, 2)
    curves = {
        name: PowerCurve(
            np.array(sizes),
            pvalues[i, 0],
            alphas[name],
            seconds=np.median(seconds[i, 0], axis=1),
            null_pvalues=pvalues[i, -1] if comparing or Y is None else None,
        )
        for i, name in enumerate(tests)
    }
    return PowerComparison(curves) if comparing else curves[""]


def _alpha_of(estimator: EstimatorLike, alpha: float | None) -> float:
    # A class is callable too, but it is a mistake, which Chain explains.
    is_function = callable(estimator) and not isinstance(estimator, type)
    level = 0.05 if estimator is None or is_function else Chain.of(estimator).test.alpha
    alpha = level if alpha is None else alpha
    check_between("alpha", alpha, 0, 1)
    return alpha


def _check_sample_sizes(
    sizes: Sequence[int] | None, parts: list[Dataset], with_level: bool
) -> Sequence[int]:
    fewest = min(map(len, parts)) // (1 if len(parts) > 1 else 2)
    most = min(fewest, len(parts[0]) // 2) if with_level else fewest
    if sizes is None:
        sizes = sorted({min(most, max(5, fewest // 2**k)) for k in range(2, 6)})
    largest = check_sizes(sizes).max()
    if largest > most:
        reason = ", as the level is measured on two draws from X" * (most < fewest)
        raise ValueError(
            f"sample_sizes asks for {largest} rows a side, but there are only {most}"
            f"{reason}. Ask for fewer, or use predict_power to extrapolate."
        )
    return sizes


def _draw(parts: list[Dataset], size: int, seed: Seed) -> list[ArrayLike]:
    rng = seed.rng("rows")
    if len(parts) == 1:
        halves = rng.choice(len(parts[0]), (2, size), replace=False)
        return [parts[0].take(half).native for half in halves]
    return [p.take(rng.choice(len(p), size, replace=False)).native for p in parts]


def _trial(
    X: ArrayLike, Y: ArrayLike, estimator: EstimatorLike, alpha: float, seed: Seed
) -> tuple[float, float]:
    """Return the p-value, and the seconds that it took."""
    start = time.perf_counter()
    if callable(estimator):
        result = estimator(X, Y)
    else:
        result = two_sample_test(
            X, Y, estimator, alpha=alpha, random_state=seed.entropy
        )
    pvalue = np.asarray(getattr(result, "pvalue", result)).ravel()
    if len(pvalue) != 1 or not 0 <= pvalue[0] <= 1:
        raise ValueError(
            f"estimator must return one p-value from 0 to 1; got {result!r}."
        )
    return float(pvalue[0]), time.perf_counter() - start
