"""The spectrum of a test's kernel."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._backend.parameters import RandomStateLike
from .._functions.kernels import ask_kernel
from .._run.run import Run
from .._statistics.embedding import embed, spectrum


def kernel_spectrum(
    X: ArrayLike,
    estimator: BaseEstimator | None = None,
    *,
    random_state: RandomStateLike = None,
) -> np.ndarray:
    """Estimate the eigenvalues of the centred kernel (the thesis's Definition 25).

    Under the null, MMD² · nm / (n + m) tends to Σ λᵢ χ². A few large eigenvalues mean
    that the test looks in only a few directions.

    Parameters
    ----------
    X : array-like of shape (n_rows, ...)
        Rows from the distribution to centre on. Of a large sample, a random 2,048 are
        used.
    estimator : test, Pipeline or None, default=None
        Gives the kernel, so it must have one bandwidth and no spectral filter. If
        unfitted, a clone is fitted on `X`. None is a :class:`GaussianMMDTest`.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the fit and the choice of rows.

    Returns
    -------
    ndarray of shape (n_eigenvalues,)
        The eigenvalues λᵢ, in descending order.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import kernel_spectrum
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> eigenvalues = kernel_spectrum(X, random_state=0)
    >>> bool(eigenvalues[:2].sum() > 0.6 * eigenvalues.sum())
    True
    """
    return ask_kernel(_eigenvalues, [X], estimator, random_state, "kernel_spectrum")


def _eigenvalues(run: Run) -> np.ndarray:
    (statistic,) = run.plan.leaves()
    return spectrum(embed(statistic), run.pool.pilot)
