"""How far each cell is from what the rest of its row predicts."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..._backend.encoders import Encoder
from ..._backend.pool import Chunk
from .events import MISSING, Ordered

_MAX_PREDICTORS = 512
_MAX_LEVELS = 96
_RIDGE = 1e-4


@dataclass(eq=False)
class Predictors(Encoder):
    """Each number, as it is or as a normal score, and indicators of the common levels."""

    cells: Ordered
    scores: Encoder | None
    numbers: Tensor  # their columns
    centre: Tensor
    flagged: Tensor  # the column of each indicator
    levels: Tensor  # and its value

    @classmethod
    def learn(
        cls, cells: Ordered, pilot: Chunk, scores: Encoder | None
    ) -> "Predictors":
        values = cells.codes(pilot)
        numbers = [i for i in range(values.shape[1]) if i not in cells.keys]
        budget = min(_MAX_PREDICTORS, len(values) // 4) - len(numbers)
        found = []
        for column, own in enumerate(values.T.cpu().numpy()):
            levels, counts = np.unique(own, return_counts=True)
            # Without the commonest level, the indicators do not add up to a constant.
            wanted = (levels == MISSING) | ((column in cells.keys) & (levels > 0))
            wanted &= (counts >= 5) & (counts < len(own)) & (levels < _MAX_LEVELS)
            found += [
                (-n, column, v)
                for n, v in zip(counts[wanted], levels[wanted], strict=True)
            ]
        _, flagged, levels = (
            values.new_tensor(sorted(found)[: max(0, budget)]).reshape(-1, 3).T
        )
        centre = values.masked_fill(values == MISSING, torch.nan).nanquantile(0.5, 0)
        places = torch.tensor(numbers, dtype=torch.long, device=values.device)
        return cls(cells, scores, places, centre.nan_to_num(), flagged.long(), levels)

    @property
    def columns(self) -> Tensor:
        return torch.cat([self.numbers, self.flagged])

    def _encode(self, chunk: Chunk) -> Tensor:
        values = self.cells.codes(chunk)
        numbers = (
            self.scores.codes(chunk).double() if self.scores else values - self.centre
        )
        numbers = numbers.masked_fill(values == MISSING, 0).clamp_(-1e100, 1e100)
        return torch.cat(
            [numbers[:, self.numbers], values[:, self.flagged] == self.levels], 1
        )


@dataclass(eq=False)
class Residuals(Encoder):
    """For each column, the squared error of its linear regression on all the others.

    In real tables many columns nearly determine each other, so one wrong cell stands out.
    """

    predictors: Predictors
    mean: Tensor
    errors: Tensor  # maps centred predictors to their standardised errors
    owners: Tensor  # (predictors, columns)

    @classmethod
    def learn(cls, predictors: Predictors, pilot: Chunk) -> "Residuals":
        codes = predictors.codes(pilot)
        mean = codes.mean(0)
        reach = (codes - mean).abs().amax(0).clamp_min(1e-300)
        units = (((codes - mean) / reach).square().mean(0).sqrt() * reach).clamp_min(
            1e-300
        )
        units = units.masked_fill((codes == codes[0]).all(0), torch.inf)
        standard = (codes - mean) / units
        identity = torch.eye(len(mean)).to(standard)
        precision = torch.linalg.inv(
            standard.T @ standard / len(codes) + _RIDGE * identity
        )
        columns = predictors.columns
        owners = (columns[:, None] == columns.unique()).double()
        # A category's indicators are predicted together, from the other columns alone.
        errors = precision @ torch.linalg.inv(precision * (owners @ owners.T))
        # A rare level is always a surprise, so errors of indicators keep their own unit.
        is_number = torch.arange(len(mean), device=mean.device) < len(
            predictors.numbers
        )
        gains = torch.where(is_number, 1.0, units.nan_to_num(posinf=0.0))
        return cls(predictors, mean, errors * gains / units[:, None], owners)

    def _encode(self, chunk: Chunk) -> Tensor:
        errors = (self.predictors.codes(chunk) - self.mean) @ self.errors
        # Rounding to a coarse grid keeps equal rows equal, whatever their batches.
        return (errors.square() @ self.owners).add_(1e-9).log_().mul_(16).round_()
