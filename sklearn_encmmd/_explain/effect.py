"""The size of a difference."""

import math
from dataclasses import replace
from typing import NamedTuple

from scipy import stats

from .._run.run import Run
from .._statistics.embedding import embed
from .._statistics.fitted import FittedKernel
from .._statistics.moments import Moments
from .witness import Witness

_ROWS = 4096, 20_000  # to learn a witness from, and to measure it on
_PERMUTATIONS = 199


class Effect(NamedTuple):
    """The size of a difference, with 95% intervals."""

    mmd2: float
    mmd2_interval: tuple[float, float]
    size: float
    size_interval: tuple[float, float]


def measure_effect(run: Run, kernel: FittedKernel) -> Effect:
    """Measure a kernel's MMD², and the size of the difference as the whole test sees it."""
    moments = Moments.estimate(embed(kernel.plain_statistic(run.pool)), run.pool)
    low, high = moments.interval()
    sizes = [moments.standardise(value) for value in (moments.mmd2, low, high)]
    is_one_kernel = "" in run.chain.kernels
    if not is_one_kernel and (halves := run.halves(_ROWS)):
        sizes = _separation(run, *halves)
    return Effect(moments.mmd2, (low, high), sizes[0], (sizes[1], sizes[2]))


def _separation(run: Run, training: Run, testing: Run) -> list[float]:
    """Return Cohen's d of a witness on rows that it has not seen, and its interval.

    It is found from the share of pairs that the witness puts in the right order, so that it
    does not depend on the witness's scale or shape.
    """
    if run.plan.leaves():
        comparison = training.comparing("", run.plan)
        witness = Witness.of(replace(comparison, n_permutations=_PERMUTATIONS))
    else:  # the test's one statistic was itself learned from that half
        witness = Witness.of(training.comparing("", run.comparison.plan))
    x, y = (values.cpu().numpy() for values in testing.pool.collect(witness))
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
