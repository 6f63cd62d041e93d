"""Is one sample closer to a target than another is? (Bounliphone et al., 2016)"""

import math

import numpy as np
from scipy import stats

from .._run.run import Run
from .normal import kernel_of, normal_result
from .result import MMDTestResult


def relative(run: Run) -> MMDTestResult:
    """Test the null hypothesis that MMD(target, B) ≤ MMD(target, A), for these three."""
    run, embedding = kernel_of(run)
    means = []  # of each row's kernel with the other rows of each sample
    for label, part in enumerate(run.pool.collect(embedding.products(run.pool))):
        values, size = part.double().cpu().numpy(), len(part)
        values[:, label] = (size * values[:, label] - values[:, -1]) / (size - 1)
        means.append(values)
    target, a, b = means
    gap = b[:, 2].mean() - 2 * b[:, 0].mean() - a[:, 1].mean() + 2 * a[:, 0].mean()
    # Each row moves the gap by twice its influence, over the size of its sample.
    influences = target[:, 1] - target[:, 2], a[:, 0] - a[:, 1], b[:, 2] - b[:, 0]
    deviation = 2 * math.sqrt(sum(np.var(own, ddof=1) / len(own) for own in influences))
    threshold = float(stats.norm.isf(run.chain.test.alpha)) * deviation
    z = gap / deviation if deviation else math.inf if gap > 1e-12 else -math.inf
    return normal_result(run, "relative", float(gap), z, threshold)
