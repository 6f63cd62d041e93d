"""The distances by which generative models are scored."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from torch import Tensor

from .._checks import check_option
from .._engine.moments import Moments
from .._engine.pool import Chunk, Pool
from .._engine.witness import embed
from .._progress import progress
from .._run.run import Run
from .._seeds import RandomStateLike
from ..mmd import squared_distances
from .kernel import ask_kernel

_TILE = 2048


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
