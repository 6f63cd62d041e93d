"""The reference points at which the samples differ."""

import math
from dataclasses import replace
from typing import cast

import numpy as np

from .._engine.comparison import Plan
from .._engine.draws import Scan
from .._engine.forms import FeatureForm
from .._engine.readouts import standardised_max
from .._engine.references import FittedKernel, reference_statistics
from .._run.run import Run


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
