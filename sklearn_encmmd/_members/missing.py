"""The column whose missing cells differ most."""

import numpy as np

from .._engine.comparison import Plan
from .._engine.pool import Pool
from .events import MISSING, Interval, count_statistics, in_cells
from .member import MEMBERS, Member, Sources


def _gaps(column: int, values: np.ndarray) -> list[Interval]:
    return [(MISSING, MISSING)] if values[0] == MISSING else []


def missing(pool: Pool, sources: Sources) -> Plan:
    return Plan(count_statistics("missing", in_cells(pool, _gaps), pool))


MEMBERS["missing"] = Member(
    weights={"few": 1.5, "many": 2, "mixed": 2, "text": 1},
    plan=missing,
    applies=lambda reference: reference.chunk.table is not None,
)
