"""The witness function: positive where X is denser, and negative where Y is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .._backend.pool import Chunk
from .comparison import Comparison, Outcome
from .embedding import RowFunction, embed

_MAX_MEMBERS = 3


@dataclass(frozen=True)
class Witness:
    """Σ weight · (mean_X k(z, ·) − mean_Y k(z, ·)), over one or a few kernels."""

    parts: Sequence[RowFunction]
    weights: Sequence[float]

    @classmethod
    def of(cls, comparison: Comparison) -> "Witness":
        outcome, pool = comparison.outcome, comparison.pool
        singles = [part.strongest() for part in _strongest_parts(outcome)]
        parts = [embed(*o.source).witness(pool, o.means) for o in singles if o.source]
        if not outcome.parts:
            return cls(parts, [1.0])
        # Members have unrelated units, so each is scaled to a deviation of 1.
        deviations = [float(part(pool.pilot).std()) for part in parts]
        return cls(parts, [1 / (len(parts) * (d or 1.0)) for d in deviations])

    def __call__(self, chunk: Chunk) -> Tensor:
        values = torch.stack([part(chunk) for part in self.parts], 1)
        return values @ values.new_tensor(self.weights)


def _strongest_parts(outcome: Outcome) -> list[Outcome]:
    if not outcome.parts:
        return [outcome]
    evidence = np.array([values[0] for values in outcome.evidence])
    order = np.argsort(-evidence)[:_MAX_MEMBERS]
    floor = evidence.max() - abs(evidence.max()) / 2
    return [outcome.parts[i] for i in order if evidence[i] >= floor]
