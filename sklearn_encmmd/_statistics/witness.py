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
