"""One repeated number, or a column's rounding."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .._engine.comparison import Plan
from .._engine.pool import Chunk, Pool
from .events import (
    LOWEST,
    MIN_EVENT_ROWS,
    Interval,
    count_statistics,
    in_cells,
    sorted_census,
)
from .member import MEMBERS, Member, Sources, is_scannable

_MAX_REPEATED_NUMBERS = 16
_ROUND_STEPS = np.array([10, 5, 1, 0.5, 0.1, 0.05, 0.01, 0.001])
TIME_STEPS = {86400: "days", 3600: "hours", 60: "minutes", 1: "seconds"}


def _repeated_values(values: np.ndarray) -> list[Interval]:
    """List the commonest numbers, unless one fills the whole column."""
    distinct, counts = np.unique(values[values >= LOWEST], return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MAX_REPEATED_NUMBERS]
    is_event = (counts >= MIN_EVENT_ROWS) & (counts < len(values))
    kept = distinct[commonest[is_event[commonest]]]
    return [(value, value) for value in kept.tolist()]


@dataclass(frozen=True, eq=False)
class Multiples:
    """The events that a number is a multiple of a round step, which show its rounding."""

    columns: np.ndarray
    steps: np.ndarray
    rates: np.ndarray

    @classmethod
    def choose(cls, pool: Pool) -> "Multiples":
        found, ordered, table = [], sorted_census(pool), pool.pilot.table
        for column in np.flatnonzero(~pool.categorical).tolist():
            values = ordered[column][ordered[column].searchsorted(LOWEST) :]
            if len(np.unique(values)) <= _MAX_REPEATED_NUMBERS:
                continue  # each value is an event by itself
            low, high = values[len(values) // 20], values[-1 - len(values) // 20]
            if not 1e-200 < high - low < 1e200:
                continue
            # The steps are round numbers, from about the column's range downwards.
            steps = _ROUND_STEPS * 10 ** np.floor(np.log10((high - low) / 3))
            if table and table.types[column].kind in ("date", "duration"):
                steps = np.array(list(TIME_STEPS), float)
            counts, coarser = is_multiple(values, steps[:, None]).sum(1).tolist(), 0
            for step, count in zip(steps, counts, strict=True):
                # A finer step is an event only if it adds rows to the last one kept.
                if coarser + MIN_EVENT_ROWS <= count <= len(values) - MIN_EVENT_ROWS:
                    found.append((column, step, count / ordered.shape[1]))
                    coarser = count
        columns, steps, rates = np.reshape(found, (-1, 3)).T
        return cls(columns.astype(int), steps.copy(), rates.copy())

    def __call__(self, chunk: Chunk) -> Tensor:
        hits = is_multiple(chunk.cells[:, self.columns].astype(float), self.steps)
        return torch.from_numpy(hits).to(chunk.device, torch.float32)


def is_multiple(values: np.ndarray, steps: np.ndarray | float) -> np.ndarray:
    ratios = values / steps
    # A fraction may have lost digits in float32, but those of a whole number all count.
    most = np.where(values == values.round(), 1e-3, np.inf)
    return np.abs(ratios - ratios.round()) <= np.minimum(2e-7 * np.abs(ratios), most)


def repeats(pool: Pool, sources: Sources) -> Plan:
    numeric = ~pool.categorical
    repeated = in_cells(
        pool, lambda i, cells: _repeated_values(cells) if numeric[i] else []
    )
    rounding = Multiples.choose(pool)
    return Plan(
        count_statistics("values", repeated, pool)
        + count_statistics("rounding", rounding, pool)
    )


MEMBERS["repeats"] = Member(
    weights={"few": 1, "many": 1.25, "mixed": 2, "text": 0.25},
    plan=repeats,
    applies=is_scannable,
)
