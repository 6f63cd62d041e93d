"""Power and sample size, extrapolated from a pilot."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._checks import check_between, check_sizes
from .._engine.moments import Moments
from .._engine.witness import embed
from .._notes import warn
from .._run.run import Run
from .._seeds import RandomStateLike
from .._verdicts.equality import check_assumptions
from .kernel import ask_kernel


@dataclass(frozen=True, repr=False, eq=False)
class PowerPrediction:
    """Predicted power against sample size, from :func:`predict_power`.

    Attributes
    ----------
    sample_sizes : ndarray of shape (n_sizes,)
        Rows a side.
    power : ndarray of shape (n_sizes,)
        The power at each size, if the MMD² is as estimated.
    interval : ndarray of shape (n_sizes, 2)
        The power at the two ends of the MMD²'s 95% interval.
    target : float
        The power wanted.
    required_size : int or float
        The rows a side that reach `target`; inf if the pilot shows no difference.
    required_size_interval : tuple
        The same at the two ends of the MMD²'s 95% interval.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import predict_power
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 500, 3))
    >>> prediction = predict_power(X, Y + 0.3, random_state=0)
    >>> low, high = prediction.required_size_interval
    >>> low <= prediction.required_size <= high
    True
    """

    sample_sizes: np.ndarray
    power: np.ndarray
    interval: np.ndarray
    target: float
    required_size: float
    required_size_interval: tuple[float, float]

    def __repr__(self) -> str:
        low, high = self.required_size_interval
        return (
            f"A power of {self.target:g} needs about {self.required_size:,} rows a side "
            f"(95% interval {low:,} to {high:,})."
        )


def predict_power(
    X: ArrayLike,
    Y: ArrayLike,
    estimator: BaseEstimator | None = None,
    *,
    sample_sizes: Sequence[int] | None = None,
    target: float = 0.8,
    alpha: float | None = None,
    random_state: RandomStateLike = None,
) -> PowerPrediction:
    """Predict a test's power at any size from pilot samples (the thesis's Theorem 28).

    Parameters
    ----------
    X, Y : array-like of shape (n_rows, ...)
        Pilot samples of independent rows, as for :func:`two_sample_test`.
    estimator : test, Pipeline, search or None, default=None
        Gives the kernel, so it must have one bandwidth and no spectral filter. It is
        fitted as by :func:`two_sample_test`. None is a :class:`GaussianMMDTest`.
    sample_sizes : sequence of int, default=None
        The rows a side at which to predict. None spans 1/16 to 16 times the pilot's.
    target : float, default=0.8
        The power for which to find the required size.
    alpha : float, default=None
        The level of the planned test. None is the test's own.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the fit.

    Returns
    -------
    PowerPrediction
        The power at each size and the required size, with the pilot's uncertainty.

    See Also
    --------
    power_curve : Measure the power of any test, up to the size of the data at hand.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import predict_power
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 500, 3))
    >>> predict_power(X, Y + 0.3, random_state=0)
    A power of 0.8 needs about ... rows a side (95% interval ... to ...).
    """
    sizes = None if sample_sizes is None else check_sizes(sample_sizes)
    moments, fewest_rows, test_alpha = ask_kernel(
        _pilot, [X, Y], estimator, random_state, "predict_power", verify=True
    )
    alpha = test_alpha if alpha is None else alpha
    check_between("alpha", alpha, 0, 1)
    check_between("target", target, alpha, 1)
    if sizes is None:
        ladder = fewest_rows * 2.0 ** np.arange(-4, 4.5, 0.5)
        sizes = np.unique(np.maximum(ladder, 5).astype(int))
    # These are the estimate of the MMD², and the low and high ends of its interval.
    effects = moments.mmd2, *moments.interval()
    powers = np.array([[moments.power(n, e, alpha) for e in effects] for n in sizes])
    size, most, fewest = (moments.required_size(target, e, alpha) for e in effects)
    if min(size, fewest_rows) < 20:
        warn(
            "small_pilot",
            "The prediction rests on large samples, and the pilot or the required size "
            "is below 20 rows a side. Check it with power_curve.",
        )
    power, interval = powers[:, 0], powers[:, 1:]
    return PowerPrediction(sizes, power, interval, target, size, (fewest, most))


def _pilot(run: Run) -> tuple[Moments, int, float]:
    """Return the moments of the MMD², the smaller sample's size and the test's level."""
    check_assumptions(run)
    (statistic,) = run.plan.leaves()
    moments = Moments.estimate(embed(statistic), run.pool)
    return moments, min(run.pool.sizes), run.chain.test.alpha
