"""Are two samples closer than a margin, and is one closer to a target than another?"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special, stats
from sklearn.base import BaseEstimator

from .._checks import check_between
from .._data.reading import Ignored
from .._engine.comparison import MemberResult
from .._engine.moments import Moments
from .._engine.pool import Pool
from .._engine.witness import Embedding, embed
from .._estimators.gaussian import GaussianMMDTest
from .._estimators.single_kernel import single_kernel
from .._notes import note
from .._run.chain import Chain
from .._run.run import Run
from .._run.runner import answer
from .._seeds import RandomStateLike
from .._verdicts.entities import find_copies
from .._verdicts.result import MMDTestResult, result_of

_MIN_ROWS = 20
_MAX_PAIRWISE_ROWS = 10_000  # of each sample
_MAX_COLUMNS = 2048  # of rows whose columns are checked one by one
_MAX_PREDICTORS = 1024


def equivalence_test(
    X: ArrayLike,
    Y: ArrayLike,
    estimator: BaseEstimator | None = None,
    *,
    margin: float,
    ignore: Ignored = None,
    alpha: float | None = None,
    random_state: RandomStateLike = None,
) -> MMDTestResult:
    """Test whether two samples are closer than a margin.

    To reject is to conclude that they are close, as when signing off a migration. By default
    the whole rows must be close, and so must each column and its relation to the others. A
    change in a few rows can lie well within the margin. The p-value is approximate, and needs
    independent rows.

    Parameters
    ----------
    X, Y : array-like of shape (n_rows, ...)
        The samples, as for :func:`two_sample_test`, with 20 rows or more.
    estimator : test, Pipeline or None, default=None
        Gives the kernel, which then decides alone. It must have one bandwidth and no spectral
        filter. None is ``GaussianMMDTest("standardize")`` and the checks of each column, which
        are left out for images and for more than 2,048 columns.
    margin : float
        The smallest difference that matters, in the units of the kernel's
        ``explanation.effect.size``. It is like Cohen's d, but spread over all the columns.
        For one column, it is the share of the rows that enter or leave a range of values.
    ignore, alpha, random_state : optional
        As for :func:`two_sample_test`.

    Returns
    -------
    MMDTestResult
        Its statistic is the estimated size in the view that is least clearly within the margin,
        and it rejects *below* its threshold. Both are negative where the unbiased MMD² is.
        Its `members` name the weakest view of each kind.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import equivalence_test
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 1000, 3))
    >>> equivalence_test(X, Y, margin=0.15, random_state=0).reject
    True
    >>> equivalence_test(X, Y + 0.3, margin=0.15, random_state=0).reject
    False
    """
    check_between("margin", margin, 0, 1e100)
    question = partial(_equivalence, margin=float(margin), by_column=estimator is None)
    estimator, options = _one_kernel(estimator, "equivalence_test")
    return answer(
        question,
        [X, Y],
        estimator,
        ignore=ignore,
        random_state=random_state,
        options=options | {"alpha": alpha},
        min_rows=_MIN_ROWS,
    )


def relative_test(
    target: ArrayLike,
    A: ArrayLike,
    B: ArrayLike,
    estimator: BaseEstimator | None = None,
    *,
    ignore: Ignored = None,
    alpha: float | None = None,
    random_state: RandomStateLike = None,
) -> MMDTestResult:
    """Test whether A is closer to a target than B is (Bounliphone et al., 2016).

    The p-value is approximate, and needs three independent samples of independent rows.

    Parameters
    ----------
    target : array-like of shape (n_rows, ...)
        Real data, as for :func:`two_sample_test`, on which neither model was trained.
    A, B : array-like of shape (n_rows, ...)
        Samples of the two models. Each sample needs 20 rows or more.
    estimator : test, Pipeline or None, default=None
        Gives the kernel, so it must have one bandwidth and no spectral filter. None is
        ``GaussianMMDTest("standardize")``.
    ignore, alpha, random_state : optional
        As for :func:`two_sample_test`.

    Returns
    -------
    MMDTestResult
        It rejects if A is the closer. Its statistic is the unbiased MMD² from the target
        to B, less that to A.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import relative_test
    >>> target, A, B = np.random.default_rng(0).normal(size=(3, 300, 3))
    >>> relative_test(target, A + 0.2, B + 0.6, random_state=0).reject
    True
    """
    estimator, options = _one_kernel(estimator, "relative_test")
    return answer(
        _relative,
        [target, A, B],
        estimator,
        names=["target", "A", "B"],
        ignore=ignore,
        random_state=random_state,
        options=options | {"alpha": alpha},
        min_rows=_MIN_ROWS,
    )


def _one_kernel(
    estimator: BaseEstimator | None, purpose: str
) -> tuple[BaseEstimator, dict[str, object]]:
    estimator = GaussianMMDTest("standardize") if estimator is None else estimator
    return estimator, single_kernel(Chain.of(estimator).test, purpose)


class _View(NamedTuple):
    """One measure of the difference, which is about normal if it is truly at the margin."""

    z: float  # how many standard deviations it lies below the margin
    size: float
    threshold: float
    name: str


def _equivalence(run: Run, margin: float, by_column: bool) -> MMDTestResult:
    """Test the null hypothesis that some view of the difference is at least `margin`.

    Every view must reject by itself. Such an intersection-union test keeps the level with
    no correction for the number of views (Berger, 1982).
    """
    is_copy = _is_copy(run.pool)
    run, embedding = _kernel_of(run)
    pool, critical = run.pool, float(stats.norm.isf(run.chain.test.alpha))
    views = [_kernel_view(Moments.estimate(embedding, pool), margin, critical)]
    is_table = len(pool.samples[0].row_shape) == 1
    is_narrow = len(pool.categorical) <= _MAX_COLUMNS
    if is_copy:
        views = [_View(math.inf, 0.0, margin, "whole rows")]
    elif by_column and is_table and is_narrow and margin < 1:
        views += _column_views(run, margin, critical)
    z, size, threshold, _ = min(views)
    result = _normal_result(run, size, z, threshold, hypothesis="equivalence")
    members = tuple(
        MemberResult(view.name, view.size, float(stats.norm.sf(view.z)), result.pvalue)
        for view in views
    )
    return replace(result, margin=margin, members=members if len(members) > 1 else ())


def _is_copy(pool: Pool) -> bool:
    """Tell whether the samples hold the same rows, of too many kinds to do so by chance."""
    return pool.unshared == 0 and len({row.tobytes() for row in pool.pilot.rows}) >= 10


def _kernel_view(moments: Moments, margin: float, critical: float) -> _View:
    """Measure the MMD in standard deviations within the samples."""
    within, shares = float(moments.traces.mean()), 1 / moments.sizes
    if not within > 0:
        raise ValueError(
            "The rows do not vary within the samples, so there is no unit for margin. "
            "Compare their values directly."
        )
    # The variance is that at the margin. The gap's direction is unknown just when the test
    # would reject, so we take the worst: no variance of a feature is above √(tr Σ²).
    boundary, widest = margin**2 * within, np.sqrt(moments.squares.diagonal())
    variance = 4 * boundary * widest @ shares + 2 * shares @ moments.squares @ shares
    deviation = math.sqrt(variance) or 1e-300
    size, threshold = (
        math.copysign(moments.standardise(abs(value)), value)
        for value in (moments.mmd2, boundary - critical * deviation)
    )
    return _View((boundary - moments.mmd2) / deviation, size, threshold, "whole rows")


def _column_views(run: Run, margin: float, critical: float) -> list[_View]:
    """Return the weakest view of each kind: of a column by itself, and given the others."""
    pool = run.pool
    names = run.chain.cell_labels or range(len(pool.categorical))
    cells = pool.cells(np.arange(len(pool)))
    ranks = _ranks(np.where(np.isnan(cells), np.inf, cells))
    samples = slice(pool.sizes[0]), slice(pool.sizes[0], None)
    longest = max(20, math.ceil(100 * margin))

    def excess(name: str, first: np.ndarray, second: np.ndarray, n: int) -> _View:
        """Bound how much more of one sample, of `n` rows, than of the other is in any set."""
        m = len(pool) - n
        # The variance is that of two shares with the same pooled value, but a margin apart.
        low = ((n * (first - margin) + m * second) / (n + m)).clip(0, 1 - margin)
        high = low + margin
        deviations = np.sqrt(high * (1 - high) / n + low * (1 - low) / m)
        z = (margin - first + second) / deviations
        worst = z.argmin()
        size = float(first[worst] - second[worst])
        return _View(z[worst], size, float(margin - critical * deviations[worst]), name)

    def compare(name: str, column: np.ndarray, values_matter: bool) -> Iterator[_View]:
        shares = [_range_shares(column[rows], len(pool), longest) for rows in samples]
        counts = [np.bincount(column[rows], minlength=len(pool)) for rows in samples]
        for a, b in (0, 1), (1, 0):
            yield excess(name, shares[a], shares[b], pool.sizes[a])
            if values_matter:
                # Impossible values can lie between the possible ones. A new row is unlike all
                # of a sample about as often as its own rows are unique (Good and Turing).
                unseen = counts[a][counts[b] == 0].sum(keepdims=True) / pool.sizes[a]
                unique = np.sum(counts[b] == 1, keepdims=True) / pool.sizes[b]
                yield excess(name, unseen, unique, pool.sizes[a])

    kinds = [("column {!r}", ranks, True)]
    if len(names) > 1:
        ordered = _with_ordered_levels(ranks, pool.categorical)
        # A product of signed columns is no sum of their effects, but its size is.
        sizes = _ranks(np.abs(ordered - np.median(ordered, axis=0)))
        kinds += [
            ("column {!r} given the others", _ranks(_residuals(ordered)), False),
            ("size of column {!r} given the others", _ranks(_residuals(sizes)), False),
        ]
    return [
        min(
            view
            for name, column in zip(names, table.T, strict=True)
            for view in compare(title.format(name), column, values_matter)
        )
        for title, table, values_matter in kinds
    ]


def _ranks(table: np.ndarray) -> np.ndarray:
    """Count the smaller values in each cell's column."""
    return stats.rankdata(table, "min", axis=0).astype(int) - 1


def _range_shares(ranks: np.ndarray, n_pooled: int, longest: int) -> np.ndarray:
    """Return a sample's share of each run of up to `longest` percentiles of the pool.

    Runs wrap around, so that the two tails together are a range too.
    """
    counts = np.bincount(100 * ranks // n_pooled, minlength=100)
    runs = (np.arange(100)[:, None] + np.arange(longest)) % 100
    return counts[runs].cumsum(1).ravel() / len(ranks)


def _with_ordered_levels(ranks: np.ndarray, categorical: np.ndarray) -> np.ndarray:
    """Rank each category's levels by their mean in the column that they explain best."""
    n, centred, ordered = len(ranks), ranks - ranks.mean(0), ranks.copy()
    for place in np.flatnonzero(categorical):
        _, levels, counts = np.unique(
            ranks[:, place], return_inverse=True, return_counts=True
        )
        # The mean of a rare level would only repeat its few rows, so it is left at zero.
        weights = np.where(counts < 5, 0, 1 / counts)[levels]
        means = sparse.csr_array((weights, (levels, np.arange(n)))) @ centred
        explained = counts @ means**2
        explained[place] = -1
        ordered[:, place] = _ranks(means[levels, explained.argmax()])
    return ordered


def _residuals(ranks: np.ndarray) -> np.ndarray:
    """Return what the other columns leave unexplained of each column's normal scores.

    The model adds a line and a step function of each other column. It is a ridge regression
    on the pooled rows, so it knows nothing of their labels.
    """
    n, width = ranks.shape
    scores = special.ndtri(stats.rankdata(ranks, axis=0) / (n + 1))
    n_steps = min(64, min(n // 8, _MAX_PREDICTORS) // width)
    steps = (n_steps * ranks // n)[:, :, None] == np.arange(1, n_steps)
    features = np.concatenate([scores[:, :, None], steps], axis=2).reshape(n, -1)
    features -= features.mean(0)
    precision = np.linalg.inv(features.T @ features + np.eye(features.shape[1]))
    # One inverse holds the regression of every block of features on all the other blocks.
    weights = [
        precision[:, block] @ np.linalg.inv(precision[block][:, block])[0]
        for block in np.arange(len(precision)).reshape(width, -1)
    ]
    # Equal rows must tie, whatever the rounding errors.
    return (features @ np.transpose(weights)).round(8)


def _relative(run: Run) -> MMDTestResult:
    """Test the null hypothesis that MMD(target, B) ≤ MMD(target, A), for these three."""
    run, embedding = _kernel_of(run)
    means = []  # of each row's kernel with the other rows of each sample
    for label, part in enumerate(run.pool.collect(embedding.products(run.pool))):
        values, size = part.double().cpu().numpy(), len(part)
        values[:, label] = (size * values[:, label] - values[:, -1]) / (size - 1)
        means.append(values)
    target, a, b = means
    gap = b[:, 2].mean() - 2 * b[:, 0].mean() - a[:, 1].mean() + 2 * a[:, 0].mean()
    # Each row moves the gap by twice its influence, over the size of its sample.
    influences = target[:, 1] - target[:, 2], a[:, 0] - a[:, 1], b[:, 2] - b[:, 0]
    deviation = 2 * math.sqrt(sum(part.var(ddof=1) / len(part) for part in influences))
    threshold = float(stats.norm.isf(run.chain.test.alpha)) * deviation
    z = gap / deviation if deviation else math.inf if gap > 1e-12 else -math.inf
    return _normal_result(run, float(gap), z, threshold, hypothesis="relative")


def _kernel_of(run: Run) -> tuple[Run, Embedding]:
    """Return a run that the test's one kernel can afford, and that kernel."""
    kernel = run.chain.kernels[""]
    if find_copies(run) is not None:
        raise ValueError(
            "Many rows have exact copies in their own sample, and few in the others. This test "
            "needs independent rows, so drop the copies."
        )
    if run.held is not None:
        # With no permutations, holding their labels would do nothing.
        run = run.part(~run.held)
        note("held", "Those rows were left out, as this test permutes nothing.")
    run.diagnose()
    if kernel.pairwise and max(run.pool.sizes) > _MAX_PAIRWISE_ROWS:
        run = run.with_rows(run.pool.choose_from_each(_MAX_PAIRWISE_ROWS, "subset"))
        note(
            "subsampled",
            f"At most {_MAX_PAIRWISE_ROWS:,} random rows of each sample were compared, as the "
            "Gaussian kernel's time is quadratic. EncoderKernelMMDTest uses them all.",
        )
    return run, embed(kernel.plain_statistic(run.pool))


def _normal_result(
    run: Run, statistic: float, z: float, threshold: float, **details: object
) -> MMDTestResult:
    """Make the result of a test that rejects for a large standard normal `z`."""
    note("asymptotic", "The p-value is approximate, as it comes from a normal limit.")
    pvalue, details = float(stats.norm.sf(z)), details | {"calibration": "asymptotic"}
    return result_of(run, statistic, pvalue, threshold, **details)
