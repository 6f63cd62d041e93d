"""The size of a difference, in all and at each of a kernel's reference points."""

import math
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
from scipy import stats

from .._engine.comparison import Plan
from .._engine.draws import Scan
from .._engine.forms import FeatureForm
from .._engine.moments import Moments
from .._engine.readouts import standardised_max
from .._engine.references import FittedKernel, reference_statistics
from .._engine.witness import embed
from .._run.run import Run
from .._verdicts.holdout import Holdout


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
    n, m = len(x), len(y)
    ordered = stats.mannwhitneyu(x, y, method="asymptotic").statistic / (n * m)
    limit = 1 / (2 * max(n, m))
    size = math.sqrt(2) * float(stats.norm.ppf(np.clip(ordered, limit, 1 - limit)))
    # This is Hedges's variance of d, over the efficiency of ranks.
    variance = (1 / n + 1 / m + size**2 / (2 * (n + m))) * math.pi / 3
    # Each half of the rows taught the other's witness, so they may count as only one half.
    margin = 1.96 * math.sqrt(2 * variance)
    return [max(0.0, value) for value in (size, size - margin, size + margin)]


def scan_references(run: Run, kernel: FittedKernel) -> tuple[np.ndarray, np.ndarray]:
    """Return a z-score and an adjusted p-value for each of a kernel's reference points.

    A point's score is its largest standardised gap in affinity over the bandwidths. It is
    compared with the largest score of any point, on the first of the test's own splits.
    """
    comparison = run.comparing(Plan())
    # Ten splits beyond the threshold are enough to place it.
    count = min(comparison.n_permutations, math.ceil(10 / run.chain.test.alpha) - 1)
    comparison = replace(comparison, n_permutations=count)
    statistics = reference_statistics(
        kernel.distances, kernel.bandwidths, standardised_max, run.pool, cap_self=True
    )
    forms = cast(list[FeatureForm], comparison.forms(statistics))
    gaps = [
        (comparison.observed[0, 0] @ form.sums) * statistic.readout.filters[:, 0].sqrt()
        for form, statistic in zip(forms, statistics, strict=True)
    ]
    scores = np.array([gap.cpu().numpy() for gap in gaps])
    scores = np.take_along_axis(scores, np.abs(scores).argmax(0)[None], 0)[0]
    return scores, Scan.of(comparison.on_splits(forms)).adjusted(scores**2)
