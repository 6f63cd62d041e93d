"""One level of a category, all of its levels together, or all that are written alike."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .._data.kinds import ColumnType, find_keys, key
from .._engine.codes import Encoder
from .._engine.comparison import Plan
from .._engine.pool import Chunk, Pool
from .events import (
    MIN_EVENT_ROWS,
    Conditions,
    Interval,
    count_statistics,
    in_cells,
    ordered_cells,
)
from .member import MEMBERS, Member, Sources

_MAX_LEVELS = 512
_MANY_LEVELS = 20
_RUNS = re.compile(r"(.)\1+")


@dataclass(eq=False)
class Forms(Encoder):
    """A number for how each level is written: its runs of letters, digits and signs.

    Where a column has many levels, each is too rare to show that some have changed case,
    gained a suffix or been cut short.
    """

    forms: dict[int, tuple[np.ndarray, np.ndarray]]  # sorted keys, and the form of each

    @classmethod
    def learn(cls, types: Sequence[ColumnType]) -> "Forms":
        forms = {}
        for place, type_ in enumerate(types):
            if type_.has_levels and len(type_.levels) > _MANY_LEVELS:
                pairs = sorted((key(level), form_of(level)) for level in type_.levels)
                keys, numbers = np.transpose(pairs)
                forms[place] = keys, numbers
        return cls(forms)

    def apply(self, cells: np.ndarray) -> np.ndarray:
        found = np.zeros(cells.shape)
        for place, (keys, numbers) in self.forms.items():
            found[:, place] = np.append(numbers, 0)[find_keys(keys, cells[:, place])]
        return found

    def _encode(self, chunk: Chunk) -> Tensor:
        return torch.from_numpy(self.apply(chunk.cells)).to(chunk.device)


def form_of(level: str) -> float:
    classes = "".join(
        "A" if c.isupper() else "a" if c.isalpha() else "0" if c.isdigit() else c
        for c in level[:64]
    )
    runs = _RUNS.sub(r"\1", classes)
    return key(f"{runs[:2]} {runs[-2:]} {len(level).bit_length()}")


def _common_forms(column: int, values: np.ndarray) -> list[Interval]:
    forms, counts = np.unique(values[values > 0], return_counts=True)
    is_event = (counts >= MIN_EVENT_ROWS) & (counts <= counts.sum() - MIN_EVENT_ROWS)
    return [(form, form) for form in forms[is_event].tolist()]


def levels(pool: Pool, sources: Sources) -> Plan:
    def each_level(column: int, values: np.ndarray) -> list[Interval]:
        """List the commonest levels by their ranks, and then all the others together."""
        if not pool.categorical[column]:
            return []
        count = min(len(ordered_cells(pool).keys[column]), _MAX_LEVELS)
        return [*((rank, rank) for rank in range(count)), (count, np.inf)]

    events = in_cells(pool, each_level)
    partition = events.columns[:, None] == np.flatnonzero(pool.categorical)
    statistics = count_statistics("levels", events, pool, partition)
    forms = Forms.learn(pool.pilot.table.types if pool.pilot.table else ())
    if forms.forms:
        ordered = np.sort(forms.apply(pool.census).T)
        alike = Conditions.choose(forms, ordered, _common_forms)
        statistics += count_statistics("forms", alike, pool)
    return Plan(statistics)


MEMBERS["levels"] = Member(weights={"mixed": 5}, plan=levels)
