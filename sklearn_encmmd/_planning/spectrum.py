"""The spectrum of a test's kernel."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._backend.device import full_precision
from .._backend.parameters import RandomStateLike
from .._run.runner import set_up_kernel
from .._statistics.embedding import embed, spectrum


def kernel_spectrum(
    X: ArrayLike, estimator: Any = None, *, random_state: RandomStateLike = None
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
    setup = set_up_kernel([X], estimator, random_state, "kernel_spectrum")
    with full_precision(setup.pool.resources.device):
        (statistic,) = setup.test._plan(setup.pool).leaves()
        return spectrum(embed(statistic), setup.pool.pilot)
