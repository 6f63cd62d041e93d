"""The witness function, and the reference points at which the samples differ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from .._backend.pool import Chunk
from .._designs.permutation import evaluate_splits
from .._statistics.aggregation import Draws
from .._statistics.base import build_forms
from .._statistics.comparison import Comparison, Outcome
from .._statistics.embedding import RowFunction, embed
from .._statistics.fitted import FittedKernel
from .._statistics.readouts import Readout, standardised_max
from .._statistics.references import reference_statistics

_MAX_MEMBERS = 3


@dataclass(frozen=True)
class Witness:
    """Σ weight · (mean_X k(z, ·) − mean_Y k(z, ·)), over one or a few kernels."""

    products: Sequence[RowFunction]
    weights: Sequence[float]

    @classmethod
    def of(cls, comparison: Comparison) -> "Witness":
        outcome, pool = comparison.outcome, comparison.pool
        sources = [part.strongest().source for part in _strongest_parts(outcome)]
        products = [embed(*source).products(pool) for source in sources if source]
        if not outcome.parts:
            return cls(products, [1.0])
        # Members have unrelated units, so each is scaled to a deviation of 1.
        deviations = [float(cls([p], [1.0])(pool.pilot).std()) for p in products]
        return cls(products, [1 / (len(products) * (d or 1.0)) for d in deviations])

    def __call__(self, chunk: Chunk) -> Tensor:
        values = torch.stack([function(chunk) for function in self.products], 2)
        return (values[:, 0] - values[:, 1]) @ values.new_tensor(self.weights)


def _strongest_parts(outcome: Outcome) -> list[Outcome]:
    if not outcome.parts:
        return [outcome]
    evidence = np.array([values[0] for values in outcome.evidence])
    order = np.argsort(-evidence)[:_MAX_MEMBERS]
    floor = evidence.max() - abs(evidence.max()) / 2
    return [outcome.parts[i] for i in order if evidence[i] >= floor]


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
