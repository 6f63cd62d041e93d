"""Are two samples closer than a margin?"""

import math

import numpy as np
from scipy import stats

from .._run.run import Run
from .._statistics.moments import Moments
from .normal import kernel_of, normal_result
from .result import MMDTestResult


def equivalence(run: Run, margin: float) -> MMDTestResult:
    """Test the null hypothesis that the standardised MMD is at least `margin`."""
    run, embedding = kernel_of(run)
    moments = Moments.estimate(embedding, run.pool)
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
    critical = boundary - stats.norm.isf(run.chain.test.alpha) * deviation
    size, threshold = (
        math.copysign(moments.standardise(abs(value)), value)
        for value in (moments.mmd2, critical)
    )
    z = (boundary - moments.mmd2) / deviation
    return normal_result(run, "equivalence", size, z, threshold, float(margin))
