"""The one-call test and its explanation, and samples in the form that a search takes."""

from functools import partial

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._checks import refuse_with_key
from .._data.reading import Ignored, Kinds, read_samples
from .._encoders.representations import shuffled
from .._engine.dependence import Groups
from .._estimators.aggregated import AggregatedMMDTest
from .._explain.examples import Items
from .._explain.explain import explain
from .._explain.explanation import Explanation
from .._explain.keyed.explain import explain_by_key
from .._run.given import Given
from .._run.runner import answer
from .._seeds import RandomStateLike, make_seed
from .._verdicts.result import MMDTestResult
from .._verdicts.tolerance import check_tolerance, difference


def two_sample_test(
    X: ArrayLike,
    Y: ArrayLike,
    estimator: BaseEstimator | None = None,
    *,
    groups: Groups | None = None,
    paired: bool = False,
    block_size: int | None = None,
    ignore: Ignored = None,
    kinds: Kinds = None,
    tolerance: float | None = None,
    given: Given = None,
    n_permutations: int | None = None,
    alpha: float | None = None,
    device: str | torch.device | None = None,
    n_jobs: int | None = None,
    random_state: RandomStateLike = None,
    verbose: int | None = None,
) -> MMDTestResult:
    """Test whether two samples come from one distribution.

    Parameters
    ----------
    X, Y : array-like of shape (n_rows, ...)
        The samples: anything that a test's ``test`` method takes, and 1-D arrays. Tables
        from pandas, polars or pyarrow may hold categories, dates, text and missing cells.
    estimator : test, Pipeline, search or None, default=None
        None is an :class:`AggregatedMMDTest`, which needs no tuning. A fitted estimator
        is used as it is, unless it has learned from these rows in a way that would bias
        the p-value. An unfitted one is cloned and fitted on the pooled rows without
        their labels. A search, or a Pipeline with a supervised step, is instead tuned on
        half of the rows and tests the other half. `estimator` itself is never changed.
    groups : sequence of two array-likes or False, default=None
        Ids for the rows of each sample, where rows depend on each other. False says that
        they are independent, even if the data looks otherwise.
    paired : bool, default=False
        Row i of each sample belongs to the same subject.
    block_size : int, default=None
        For series: permute blocks of this many consecutive rows.
    ignore : column label or list of them, default=None
        Columns to leave out, such as ids; for an array, their places.
    kinds : dict, default=None
        Columns of a table to read as "category", "identifier", "number" or "text",
        whatever their values suggest, as in ``{"zip": "category"}``.
    tolerance : float, default=None
        Reject only if more than this share of the rows changed, such as 0.05.
    given : column label, list of them, or two array-likes, default=None
        Compare only rows that are alike in these columns, so that a change in their mix does
        not count. For other data than tables, pass the values for each sample.
    n_permutations : int, default=None
        If given, this replaces the test's own value, as do the parameters below.
    alpha : float, default=None
        The level at which to reject.
    device : str or torch.device, default=None
        Where to compute.
    n_jobs : int, default=None
        How many joblib workers to use.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the test, and any other part of an unfitted estimator that has no seed.
    verbose : int, default=None
        Show progress.

    Returns
    -------
    MMDTestResult
        The p-value, the decision, each member's evidence, and notes on what was done.

    See Also
    --------
    explain_difference : Where, and by how much, the samples differ.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import two_sample_test
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 200, 5))
    >>> two_sample_test(X, Y, random_state=0).reject
    False
    >>> two_sample_test(X, Y * [1, 1, 1, 1, 2], random_state=0).reject
    True
    """
    check_tolerance(tolerance)
    return answer(
        partial(difference, tolerance=tolerance),
        [X, Y],
        AggregatedMMDTest() if estimator is None else estimator,
        groups=groups,
        paired=paired,
        block_size=block_size,
        ignore=ignore,
        kinds=kinds,
        given=given,
        mind_overlap=True,
        random_state=random_state,
        options={
            "n_permutations": n_permutations,
            "alpha": alpha,
            "device": device,
            "n_jobs": n_jobs,
            "verbose": verbose,
        },
    )


def explain_difference(
    X: ArrayLike,
    Y: ArrayLike,
    estimator: BaseEstimator | None = None,
    *,
    key: Ignored = None,
    items: Items = None,
    groups: Groups | None = None,
    paired: bool = False,
    block_size: int | None = None,
    ignore: Ignored = None,
    kinds: Kinds = None,
    tolerance: float | None = None,
    given: Given = None,
    n_permutations: int | None = None,
    alpha: float | None = None,
    device: str | torch.device | None = None,
    n_jobs: int | None = None,
    random_state: RandomStateLike = None,
    verbose: int | None = None,
) -> Explanation:
    """Test two samples, and say where and by how much they differ.

    This is to a test's ``explain`` what :func:`two_sample_test` is to its ``test``.
    Attributions are to the columns of `X` and `Y` as given, before any pipeline steps;
    for text, they are to a vectoriser's features, or else to words.

    Parameters
    ----------
    X, Y : array-like of shape (n_rows, ...)
        The samples, as for :func:`two_sample_test`.
    estimator : test, Pipeline, search or None, default=None
        As for :func:`two_sample_test`. Where half of the rows go to tuning, the witness
        is still given for all rows.
    key : column label or list of them, default=None
        For two versions of one table, the columns that identify a row. Rows are then matched,
        and those that were added, removed or changed are counted exactly, in ``row_counts``.
        Any such row is a difference or, with a `tolerance`, more than that share of the keys.
        Nothing is tested, so only `ignore`, `kinds` and `tolerance` apply.
    items : pair of sequences, default=None
        What the rows of stored embeddings are of: a text or an image's path for each row of
        `X`, and of `Y`. Findings then name and show those. The test does not see them.
    groups, paired, block_size, ignore, kinds, tolerance, given : optional
        As for :func:`two_sample_test`. A `tolerance` changes the result, and not the findings.
    n_permutations, alpha, device, n_jobs, random_state, verbose : optional
        As for :func:`two_sample_test`.

    Returns
    -------
    Explanation
        The result, a finding for each cause, the changed share and the witness.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import explain_difference
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 200, 5))
    >>> explanation = explain_difference(X, Y * [1, 1, 1, 3, 1], random_state=0)
    >>> explanation.result.reject, int(explanation.attributions.argmax())
    (True, 3)
    """
    check_tolerance(tolerance)
    if key is not None:
        design = {"groups": groups, "paired": paired or None, "block_size": block_size}
        test = {
            "estimator": estimator,
            "n_permutations": n_permutations,
            "alpha": alpha,
        }
        refuse_with_key(design | test | {"given": given, "items": items})
        return explain_by_key([X, Y], key, ignore, kinds, tolerance)
    return answer(
        partial(explain, tolerance=tolerance, items=items),
        [X, Y],
        AggregatedMMDTest() if estimator is None else estimator,
        ordered=True,
        groups=groups,
        paired=paired,
        block_size=block_size,
        ignore=ignore,
        kinds=kinds,
        given=given,
        mind_overlap=True,
        random_state=random_state,
        options={
            "n_permutations": n_permutations,
            "alpha": alpha,
            "device": device,
            "n_jobs": n_jobs,
            "verbose": verbose,
        },
    )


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
