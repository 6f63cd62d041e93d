"""Samples as the X and y of scikit-learn's model selection."""

import numpy as np
from numpy.typing import ArrayLike

from .._backend.parameters import RandomStateLike, make_seed
from .._data.reading import read_samples
from .._representations.raw import shuffled


def stack_samples(
    X: ArrayLike,
    Y: ArrayLike,
    *more_samples: ArrayLike,
    random_state: RandomStateLike = 0,
) -> tuple[ArrayLike, np.ndarray]:
    """Pool and shuffle samples, for `GridSearchCV` or `cross_validate`.

    Parameters
    ----------
    X, Y : array-like of shape (n_rows, ...)
        The samples. Data frames stay data frames, with their columns matched by name.
    *more_samples : array-like of shape (n_rows, ...)
        Further samples.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the shuffle. With the same seed and sizes, a second call shuffles the
        rows' group ids in the same way.

    Returns
    -------
    rows : array-like of shape (total_rows, ...)
        All rows, in random order.
    labels : ndarray of shape (total_rows,)
        0 for a row of `X`, 1 for a row of `Y`, and so on.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.model_selection import GridSearchCV
    >>> from sklearn_encmmd import GaussianMMDTest, stack_samples
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 300, 2))
    >>> search = GridSearchCV(GaussianMMDTest(random_state=0), {"bandwidth": [1, 100]})
    >>> search.fit(*stack_samples(X, 2 * Y)).best_params_
    {'bandwidth': 1}
    """
    seed = make_seed(random_state)
    datasets = read_samples([X, Y, *more_samples], seed=seed)
    labels = np.repeat(np.arange(len(datasets)), list(map(len, datasets)))
    rows, order = shuffled(datasets, seed, "stack")
    return rows.native, labels[order]
