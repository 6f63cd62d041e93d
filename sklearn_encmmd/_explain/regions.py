"""The reference points at which the samples differ."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from .._engine.comparison import Comparison
from .._engine.draws import Scan
from .._engine.readouts import Readout, standardised_max
from .._engine.references import FittedKernel, reference_statistics


def scan_references(
    comparison: Comparison, kernels: Sequence[FittedKernel]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return a z-score and an adjusted p-value for each kernel's reference points.

    A point's score is its largest standardised gap in affinity over the bandwidths. It is
    compared with the largest score of any point, on the test's own splits.
    """
    pool = comparison.pool
    families = [
        reference_statistics(k.distances, k.bandwidths, _each, pool, cap_self=True)
        for k in kernels
    ]
    forms = comparison.forms([s for family in families for s in family])
    blocks = comparison.on_splits(forms)
    scan, observed = Scan.of(blocks), comparison.observed[0, 0]
    signed = iter(
        np.sqrt(values[0]) * (observed @ form.sums).sign().cpu().numpy()  # type: ignore[attr-defined]
        for form, values in zip(forms, blocks, strict=True)
    )
    found = []
    for family in families:
        scores = np.array([next(signed) for _ in family])
        scores = np.take_along_axis(scores, np.abs(scores).argmax(0)[None], 0)[0]
        found.append((scores, scan.adjusted(scores**2)))
    return found


def _each(features: Tensor) -> Readout:
    """δⱼ² / Cⱼⱼ for every j."""
    readout = standardised_max(features)
    return replace(readout, filters=readout.filters[:, 0].diag(), largest=False)
