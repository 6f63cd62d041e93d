"""The reference points at which the samples differ."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from .._designs.permutation import evaluate_splits
from .._statistics.aggregation import Draws
from .._statistics.base import build_forms
from .._statistics.comparison import Comparison
from .._statistics.fitted import FittedKernel
from .._statistics.readouts import Readout, standardised_max
from .._statistics.references import reference_statistics


def scan_references(
    comparison: Comparison, kernels: Sequence[FittedKernel]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return a z-score and an adjusted p-value for each kernel's reference points.

    A point's score is its largest standardised gap in affinity over the bandwidths. It is
    compared with the largest score of any point, on the test's own splits.
    """
    pool, design = comparison.pool, comparison.permuted
    families = [
        reference_statistics(k.distances, k.bandwidths, _each, pool, cap_self=True)
        for k in kernels
    ]
    forms = build_forms([s for family in families for s in family], pool, design)
    blocks = evaluate_splits(
        forms, design, comparison.n_permutations, pool.seed, pool.resources
    )
    largest = Draws.of_form(np.max([values.max(1) for values in blocks], axis=0))
    observed = design.contrasts(design.labels[None], pool.resources.device)[0, 0]
    signed = iter(
        np.sqrt(values[0]) * (observed @ form.sums).sign().cpu().numpy()  # type: ignore[attr-defined]
        for form, values in zip(forms, blocks, strict=True)
    )
    found = []
    for family in families:
        scores = np.array([next(signed) for _ in family])
        scores = np.take_along_axis(scores, np.abs(scores).argmax(0)[None], 0)[0]
        found.append((scores, largest.share_at_least(scores**2)))
    return found


def _each(features: Tensor) -> Readout:
    """δⱼ² / Cⱼⱼ for every j."""
    readout = standardised_max(features)
    return replace(readout, filters=readout.filters[:, 0].diag(), largest=False)
