"""The size of a difference."""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats

from .._hypotheses.holdout import Holdout
from .._run.run import Run
from .._statistics.embedding import embed
from .._statistics.fitted import FittedKernel
from .._statistics.moments import Moments


class Effect(NamedTuple):
    """The size of a difference, with 95% intervals."""

    mmd2: float
    mmd2_interval: tuple[float, float]
    size: float
    size_interval: tuple[float, float]


def measure_effect(run: Run, kernel: FittedKernel, holdout: Holdout | None) -> Effect:
    """Measure a kernel's MMD², and the size of the difference as the whole test sees it."""
    moments = Moments.estimate(embed(kernel.plain_statistic(run.pool)), run.pool)
    low, high = moments.interval()
    sizes = [moments.standardise(value) for value in (moments.mmd2, low, high)]
    is_one_kernel = "" in run.chain.kernels
    if not is_one_kernel and holdout:
        sizes = _separation(holdout.y, holdout.x)
    return Effect(moments.mmd2, (low, high), sizes[0], (sizes[1], sizes[2]))


def _separation(x: np.ndarray, y: np.ndarray) -> list[float]:
    """Return Cohen's d of a witness on rows that it has not seen, and its interval.

    It is found from the share of pairs that the witness puts in the right order, so that it
    does not depend on the witness's scale or shape.
    """
    ordered = stats.mannwhitneyu(x, y, method="asymptotic").statistic / (
        len(x) * len(y)
    )
    limit = 1 / (2 * max(len(x), len(y)))
    size = math.sqrt(2) * float(stats.norm.ppf(min(max(ordered, limit), 1 - limit)))
    # Hedges's variance of d, over the efficiency of ranks.
    variance = (
        (1 / len(x) + 1 / len(y) + size**2 / (2 * (len(x) + len(y)))) * math.pi / 3
    )
    margin = 1.96 * math.sqrt(variance)
    return [max(0.0, value) for value in (size, size - margin, size + margin)]
