"""A search for the rule, of up to three conditions, on which two samples differ most.

The search is run again on every split, so its p-value allows for all that it has tried.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .._designs.design import Design
from .counts import likelihood_ratio, pearson

# Longer rules are far more numerous, so each added condition must earn this much χ².
PENALTIES = 0.0, 6.0, 14.0
_BEAM = 3  # how many of the best pairs are given a third condition
_BLOCK_VALUES = 2**22


@dataclass(frozen=True)
class RuleSearch:
    """Every condition, every pair of them, and every extension of the best pairs."""

    holds: Tensor  # (rows, conditions), 0 or 1
    unit_of_row: Tensor
    pairs: Tensor  # (2, pairs); a condition paired with itself stands alone
    sums: Tensor  # (units, pairs)
    totals: Tensor
    sizes: np.ndarray

    @classmethod
    def of(cls, holds: Tensor, design: Design) -> "RuleSearch":
        width, device = holds.shape[1], holds.device
        pairs = torch.triu_indices(width, width, device=device)
        units = torch.from_numpy(design.unit_of_row).long().to(device)
        parts = holds[units.argsort(stable=True)].split(design.sizes.tolist())
        sums, places = (
            holds.new_empty(len(parts), pairs.shape[1]),
            pairs[0] * width + pairs[1],
        )
        for own, part in zip(sums, parts, strict=True):
            torch.index_select((part.T @ part).flatten(), 0, places, out=own)
        return cls(holds, units, pairs, sums, sums.sum(0), design.sample_sizes)

    def scores(self, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the penalised χ² of all pairs, the beam, and that of its extensions."""
        squares = self._squares(weights @ self.sums, self.totals)
        alone = self.pairs[0] == self.pairs[1]
        singles = squares[:, alone]
        parents = singles[:, self.pairs[0]].maximum(singles[:, self.pairs[1]])
        # A pair that is no better than one of its conditions would waste the beam.
        promising = squares * (squares > parents + 1)
        beam = promising.topk(min(_BEAM, squares.shape[1]), dim=1).indices
        step = max(1, _BLOCK_VALUES // (_BEAM * len(self.holds)))
        triples = map(self._extend, weights.split(step), beam.split(step))
        return (
            squares - PENALTIES[1] * ~alone,
            beam,
            torch.cat(list(triples)) - PENALTIES[2],
        )

    def _extend(self, weights: Tensor, beam: Tensor) -> Tensor:
        first, second = self.pairs[:, beam]
        inside = self.holds.T[first] * self.holds.T[second]  # (splits, beam, rows)
        totals = (inside @ self.holds).flatten(1)
        gaps = inside.mul_(weights[:, :, self.unit_of_row]) @ self.holds
        return self._squares(gaps.flatten(1)[:, None], totals)

    def _squares(self, gaps: Tensor, totals: Tensor) -> Tensor:
        # Pearson's χ² is far cheaper, but overrates a few rows of a small sample.
        alike = self.sizes.max() < 1.5 * self.sizes.min()
        return (pearson if alike else likelihood_ratio)(gaps, totals, self.sizes)

    def evaluate(self, weights: Tensor) -> Tensor:
        short, _, long = self.scores(weights)
        return short.amax(1).maximum(long.amax(1)).double()[:, None]

    def best(self, weights: Tensor, count: int) -> list[tuple[float, tuple[int, ...]]]:
        """List the highest scores on one split, each with the conditions of its rule."""
        short, beam, long = (part[0] for part in self.scores(weights))
        width = self.holds.shape[1]
        third = torch.arange(width, device=beam.device).repeat(len(beam))
        extended = torch.cat(
            [self.pairs[:, beam].repeat_interleave(width, 1), third[None]]
        )
        rules = torch.cat([self.pairs[[0, 1, 1]], extended], 1).T
        scores, places = torch.cat([short, long]).sort(descending=True, stable=True)
        found = zip(
            scores[:count].tolist(), rules[places[:count]].tolist(), strict=True
        )
        return [(score, tuple(sorted(set(rule)))) for score, rule in found]
