"""Cells that the rest of their rows do not predict."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .._encoders.scores import NormalScores
from .._engine.codes import Encoder
from .._engine.comparison import Plan
from .._engine.pool import Chunk, Pool
from .events import MISSING, Ordered, count_statistics, in_upper_tails, ordered_cells
from .member import MAX_SCANNED_COLUMNS, MEMBERS, Member, Sources
from .shared import normal_scores

_MAX_COLUMNS = 128
_MAX_PREDICTORS = 512
_MAX_LEVELS = 96
_MIN_LEVEL_ROWS = 5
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
        for column, series in enumerate(values.T.cpu().numpy()):
            levels, counts = np.unique(series, return_counts=True)
            wanted = levels == MISSING
            if column in cells.keys:
                # Without the commonest level, the indicators do not add up to a constant.
                wanted |= (levels > 0) & (levels < _MAX_LEVELS)
            wanted &= (counts >= _MIN_LEVEL_ROWS) & (counts < len(series))
            found += [(-counts[i], column, levels[i]) for i in np.flatnonzero(wanted)]
        commonest = values.new_tensor(sorted(found)[: max(0, budget)])
        _, flagged, levels = commonest.reshape(-1, 3).T
        centre = values.masked_fill(values == MISSING, torch.nan).nanquantile(0.5, 0)
        places = torch.tensor(numbers, dtype=torch.long, device=values.device)
        return cls(cells, scores, places, centre.nan_to_num(), flagged.long(), levels)

    @property
    def columns(self) -> Tensor:
        return torch.cat([self.numbers, self.flagged])

    def _encode(self, chunk: Chunk) -> Tensor:
        values = self.cells.codes(chunk)
        scores = self.scores
        numbers = scores.codes(chunk).double() if scores else values - self.centre
        numbers = numbers.masked_fill(values == MISSING, 0).clamp_(-1e100, 1e100)
        indicators = values[:, self.flagged] == self.levels
        return torch.cat([numbers[:, self.numbers], indicators], 1)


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
        # Dividing by the reach first keeps the squares from overflowing.
        reach = (codes - mean).abs().amax(0).clamp_min(1e-300)
        units = ((codes - mean) / reach).square().mean(0).sqrt() * reach
        is_constant = (codes == codes[0]).all(0)
        units = units.clamp_min(1e-300).masked_fill(is_constant, torch.inf)
        standard = (codes - mean) / units
        ridge = _RIDGE * torch.eye(len(mean)).to(standard)
        precision = torch.linalg.inv(standard.T @ standard / len(codes) + ridge)
        columns = predictors.columns
        owners = (columns[:, None] == columns.unique()).double()
        # A category's indicators are predicted together, from the other columns alone.
        errors = precision @ torch.linalg.inv(precision * (owners @ owners.T))
        # Errors of indicators are not standardised, or every rare level would stand out.
        gains = units.nan_to_num(posinf=0.0)
        gains[: len(predictors.numbers)] = 1
        return cls(predictors, mean, errors * gains / units[:, None], owners)

    def _encode(self, chunk: Chunk) -> Tensor:
        errors = (self.predictors.codes(chunk) - self.mean) @ self.errors
        # Rounding to a coarse grid keeps equal rows equal, whatever their batches.
        return (errors.square() @ self.owners).add_(1e-9).log_().mul_(16).round_()


def relations(pool: Pool, sources: Sources) -> Plan:
    if len(pool.categorical) > MAX_SCANNED_COLUMNS:
        raise ValueError(
            f"view='relations' takes up to {MAX_SCANNED_COLUMNS} columns; got "
            f"{len(pool.categorical):,}. Use view='correlations'."
        )
    statistics, cells = [], ordered_cells(pool)
    is_plain = pool.pilot.table is None  # its rows are its cells, and none is missing
    ranked = normal_scores(pool) if is_plain else NormalScores.learn(cells, pool.pilot)
    for name, scores in ("numbers", None), ("ranks", ranked):
        predictors = Predictors.learn(cells, pool.pilot, scores)
        if len(predictors.columns):
            residuals = Residuals.learn(predictors, pool.pilot)
            events = in_upper_tails(residuals, pool, widest=0.4)
            statistics += count_statistics(name, events, pool)
    return Plan(statistics)


MEMBERS["relations"] = Member(
    weights={"few": 0.1, "many": 0.5, "mixed": 2},
    plan=relations,
    applies=lambda reference: 1 < reference.n_columns <= _MAX_COLUMNS,
)
