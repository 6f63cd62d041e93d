"""Questions about a single kernel, which have no p-value: its spectrum, and distances."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from torch import Tensor

from .._checks import check_option
from .._engine.designs import Design
from .._engine.forms import build_forms
from .._engine.moments import Moments
from .._engine.pool import Chunk, Pool
from .._engine.witness import embed, spectrum
from .._estimators.gaussian import GaussianMMDTest
from .._estimators.single_kernel import single_kernel
from .._progress import progress
from .._run.chain import Chain
from .._run.run import Run
from .._run.runner import Answer, Hypothesis, answer
from .._seeds import RandomStateLike
from ..mmd import squared_distances

_TILE = 2048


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


def pairwise_mmd(
    samples: Sequence[ArrayLike],
    estimator: BaseEstimator | None = None,
    *,
    random_state: RandomStateLike = None,
) -> np.ndarray:
    """Compute the MMD between every two samples, under one kernel.

    Parameters
    ----------
    samples : sequence of array-like
        Two or more samples, each as for :func:`two_sample_test`.
    estimator : test, Pipeline, search or None, default=None
        Gives the kernel, so it must have one bandwidth and no spectral filter. It is
        fitted as by :func:`two_sample_test`. None is a :class:`GaussianMMDTest`.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the fit.

    Returns
    -------
    ndarray of shape (n_samples, n_samples)
        The square roots of the biased MMD². They are Euclidean distances between the
        samples' mean embeddings, fit for ``metric="precomputed"``. Samples of one
        distribution are not 0 apart, but of the order of 1 / √n.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.cluster import AgglomerativeClustering
    >>> from sklearn_encmmd import pairwise_mmd
    >>> rng = np.random.default_rng(0)
    >>> days = [rng.normal(mean, 1, (100, 3)) for mean in (0, 0, 1, 0, 1)]
    >>> distances = pairwise_mmd(days, random_state=0)
    >>> clustering = AgglomerativeClustering(metric="precomputed", linkage="average")
    >>> clustering.fit_predict(distances).tolist()
    [1, 1, 0, 1, 0]
    """
    samples = list(samples)
    if len(samples) < 2:
        raise ValueError(f"samples must hold at least two samples; got {len(samples)}.")
    return ask_kernel(_distances, samples, estimator, random_state, "pairwise_mmd")


def _distances(run: Run) -> np.ndarray:
    pool, sizes = run.pool, np.array(run.pool.sizes, float)
    run.diagnose()
    (statistic,) = run.plan.leaves()
    design = Design.of_samples(pool.arrange(pool.labels))
    (form,) = build_forms([statistic], pool, design)
    distances, means = np.zeros((len(sizes), len(sizes))), np.diag(1 / sizes)
    for i in range(len(sizes) - 1):
        squared_lengths = 1 / sizes[i] + 1 / sizes[i + 1 :, None]
        weights = (means[i] - means[i + 1 :]) / np.sqrt(squared_lengths)
        contrasts = torch.from_numpy(weights[:, None]).float().to(pool.resources.device)
        values = form.evaluate(contrasts).cpu().numpy()
        squares = statistic.restore(values, 1) * squared_lengths
        distances[i, i + 1 :] = np.sqrt(squares[:, 0])
    return distances + distances.T


def ask_kernel(
    question: Hypothesis[Answer],
    samples: Sequence[object],
    estimator: BaseEstimator | None,
    random_state: RandomStateLike,
    purpose: str,
    verify: bool = False,
) -> Answer:
    """Put a question to a test of one plain MMD², which is Gaussian by default."""
    estimator = GaussianMMDTest() if estimator is None else estimator
    chain = Chain.of(estimator)
    options = single_kernel(chain.test, purpose)
    # A step that has learned the labels would make any answer meaningless.
    verify = verify or (bool(chain.steps) and len(samples) > 1)
    return answer(
        question,
        samples,
        estimator,
        random_state=random_state,
        options=options,
        verify=verify,
    )


class Distance(NamedTuple):
    """An unbiased MMD², and its 95% interval."""

    estimate: float
    interval: tuple[float, float]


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
        KID, and CLIP's for the CMMD. With a test as `kernel`, they may be anything that it
        takes.
    kernel : {"kid", "cmmd"}, test or Pipeline, default="kid"
        "kid" is (xᵀy / d + 1)³ in d dimensions. "cmmd" is the Gaussian kernel at σ = 10,
        times 1,000, on rows scaled to length 1. A test must have one bandwidth and no
        spectral filter; fit it on other rows, so that its distances can be compared with
        each other.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the choice of the rows from which the interval's width is estimated.

    Returns
    -------
    named tuple
        The ``estimate``, and an approximate 95% ``interval`` for the distance between the
        two distributions. The estimate is unbiased, and so may be negative. Only the
        CMMD's is biased, as in published scores: it is larger with fewer rows, and may lie
        above the interval.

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
    check_option("kernel, unless it is a test,", kernel, _KERNELS)
    question = partial(_of_named_kernel, kernel)
    return ask_kernel(question, [X, Y], None, random_state, "mmd_distance")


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
    kernel = _KERNELS[name]

    def gram(chunk: Chunk, count: int) -> Tensor:
        rows = torch.from_numpy(chunk.rows[:count]).double()
        return kernel(rows, rows)

    moments = Moments.of(_mean_kernels(kernel, run.pool), gram, run.pool)
    # Published scores of the CMMD count each row's kernel with itself.
    bias = float(moments.traces @ (1 / moments.sizes)) if name == "cmmd" else 0.0
    return Distance(moments.mmd2 + bias, moments.interval())


def _kid(a: Tensor, b: Tensor) -> Tensor:
    """(aᵀb / d + 1)³, less 1 (Bińkowski et al., 2018)."""
    products = (a @ b.T).div_(a.shape[1])
    return (products + 3).mul_(products).add_(3).mul_(products)


def _cmmd(a: Tensor, b: Tensor) -> Tensor:
    """1000 · exp(−‖a − b‖² / 2σ²) at σ = 10, less 1000 (Jayasumana et al., 2024).

    The rows are first scaled to length 1.
    """
    a, b = (rows / rows.norm(dim=1, keepdim=True) for rows in (a, b))
    if not (a.isfinite().all() and b.isfinite().all()):
        raise ValueError(
            "The CMMD scales each row to length 1, and a row is all zeros. Remove it."
        )
    origin = b[0]
    return squared_distances(a - origin, b - origin).div_(-200).expm1_().mul_(1000)


_KERNELS = {"kid": _kid, "cmmd": _cmmd}


def _mean_kernels(
    kernel: Callable[[Tensor, Tensor], Tensor], pool: Pool
) -> list[Tensor]:
    """Return, for each sample's rows, their mean kernel with each sample and k(z, z).

    Each pair is computed once, and only two tiles of rows are in memory at a time.
    """
    tiles = [
        (label, np.arange(start, min(start + _TILE, stop)))
        for label, (first, stop) in enumerate(pairwise(pool.starts))
        for start in range(first, stop, _TILE)
    ]
    sums = torch.zeros(len(pool), len(pool.sizes) + 1, dtype=torch.float64)
    steps = progress(enumerate(tiles), len(tiles), "Kernel", pool.resources.verbose)
    for place, (label, index) in steps:
        rows = torch.from_numpy(pool.take(index).rows)
        for other, columns in tiles[place:]:
            values = kernel(rows, torch.from_numpy(pool.take(columns).rows))
            sums[index, other] += values.sum(1)
            if columns is index:
                sums[index, -1] = values.diagonal().double()
            else:
                sums[columns, label] += values.sum(0)
    # The interval needs the cubes of these sums, even where they are in float64.
    if not (sums.abs() < torch.finfo(torch.float32).max).all():
        raise ValueError("The kernel overflowed. Pass embeddings of order one.")
    return list((sums / sums.new_tensor([*pool.sizes, 1])).split(pool.sizes))
