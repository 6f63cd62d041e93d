"""How close samples are: within a margin, relative to each other, and as a distance."""

from functools import partial
from typing import NamedTuple

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._backend.parameters import RandomStateLike, check_between, check_option
from .._data.reading import Ignored
from .._estimators.gaussian import GaussianMMDTest
from .._estimators.single_kernel import require_single_kernel
from .._hypotheses.equivalence import equivalence
from .._hypotheses.normal import MIN_ROWS
from .._hypotheses.relative import relative
from .._hypotheses.result import MMDTestResult
from .._run.chain import Chain
from .._run.run import Run
from .._run.runner import answer
from .._statistics.embedding import embed
from .._statistics.moments import Moments
from .._statistics.named_kernels import NAMED_KERNELS
from .kernels import ask_kernel


class Distance(NamedTuple):
    """An unbiased MMD², and its 95% interval."""

    estimate: float
    interval: tuple[float, float]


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

    To reject is to conclude that they are close, as when signing off a migration. That is
    closeness as one kernel sees it: a change in a few rows or in fine detail can lie well
    within the margin. The p-value is approximate, and needs independent rows.

    Parameters
    ----------
    X, Y : array-like of shape (n_rows, ...)
        The samples, as for :func:`two_sample_test`, with 20 rows or more.
    estimator : test, Pipeline or None, default=None
        Gives the kernel, so it must have one bandwidth and no spectral filter. None is
        ``GaussianMMDTest("standardize")``.
    margin : float
        The smallest difference that matters, in the units of this kernel's
        ``explanation.effect.size``. It is like Cohen's d, but spread over all the columns.
    ignore : column label or list of them, default=None
        Columns to leave out.
    alpha : float, default=None
        The level at which to reject. None is the test's own.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the fit.

    Returns
    -------
    MMDTestResult
        Its statistic is the estimated size, and it rejects *below* its threshold. Both are
        negative where the unbiased MMD² is.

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
    return answer(
        partial(equivalence, margin=margin),
        [X, Y],
        _one_kernel(estimator, "equivalence_test"),
        ignore=ignore,
        random_state=random_state,
        options={"alpha": alpha},
        min_rows=MIN_ROWS,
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
    ignore : column label or list of them, default=None
        Columns to leave out.
    alpha : float, default=None
        The level at which to reject. None is the test's own.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the fit.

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
    return answer(
        relative,
        [target, A, B],
        _one_kernel(estimator, "relative_test"),
        names=["target", "A", "B"],
        ignore=ignore,
        random_state=random_state,
        options={"alpha": alpha},
        min_rows=MIN_ROWS,
    )


def mmd_distance(
    X: ArrayLike,
    Y: ArrayLike,
    kernel: str | BaseEstimator = "kid",
    *,
    random_state: RandomStateLike = None,
) -> Distance:
    """Estimate the KID, the CMMD or a test's own MMD², with a confidence interval.

    All pairs of rows count. The time is quadratic in the rows, and the memory is not.

    Parameters
    ----------
    X, Y : array-like of shape (n_rows, ...)
        Embeddings of independent rows. Published scores use Inception's features for the
        KID, and CLIP's, scaled to length 1, for the CMMD. With a test as `kernel`, they may
        be anything that it takes.
    kernel : {"kid", "cmmd"}, test or Pipeline, default="kid"
        "kid" is (xᵀy / d + 1)³ in d dimensions. "cmmd" is the Gaussian kernel at σ = 10,
        times 1,000. A test must have one bandwidth and no spectral filter; fit it on other
        rows, so that its distances can be compared with each other.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the choice of the rows from which the interval's width is estimated.

    Returns
    -------
    named tuple
        The ``estimate``, which is unbiased and so may be negative, and an approximate 95%
        ``interval``, which is not.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import mmd_distance
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 1000, 16))
    >>> estimate, (low, high) = mmd_distance(X, Y + 0.3, random_state=0)
    >>> 0 < low < estimate < high
    True
    """
    if isinstance(kernel, BaseEstimator):
        return ask_kernel(_of_test, [X, Y], kernel, random_state, "mmd_distance")
    check_option("kernel, unless it is a test,", kernel, NAMED_KERNELS)
    question = partial(_of_named_kernel, kernel)
    return ask_kernel(question, [X, Y], None, random_state, "mmd_distance")


def _one_kernel(estimator: BaseEstimator | None, purpose: str) -> BaseEstimator:
    estimator = GaussianMMDTest("standardize") if estimator is None else estimator
    require_single_kernel(Chain.of(estimator).test, purpose)
    return estimator


def _of_test(run: Run) -> Distance:
    run.diagnose()
    statistic = run.chain.kernels[""].plain_statistic(run.pool)
    moments = Moments.estimate(embed(statistic), run.pool)
    return Distance(moments.mmd2, moments.interval())


def _of_named_kernel(name: str, run: Run) -> Distance:
    if not all(data.is_numeric for data in run.datasets):
        raise ValueError(
            f"kernel={name!r} takes embeddings, as arrays of numbers. Encode the rows first, "
            "as with PretrainedEncoder, or pass a fitted test as the kernel."
        )
    kernel = NAMED_KERNELS[name]
    moments = Moments.of(kernel.means(run.pool), kernel.gram, run.pool)
    return Distance(moments.mmd2, moments.interval())
