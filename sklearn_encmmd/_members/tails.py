"""One tail of one column, however thin."""

import numpy as np

from .._engine.comparison import Plan
from .._engine.pool import Pool
from .events import LOWEST, Interval, above, count_statistics, in_cells, tail_sizes
from .member import MEMBERS, Member, Sources, is_scannable


def tails(pool: Pool, sources: Sources) -> Plan:
    def both_tails(column: int, values: np.ndarray) -> list[Interval]:
        numbers = values[values >= LOWEST]
        if pool.categorical[column] or not len(numbers):
            return []
        sizes = tail_sizes(len(numbers), widest=0.5)
        lower = [(LOWEST, np.nextafter(numbers[n], -np.inf)) for n in sizes]
        return [above(numbers[-1 - n]) for n in sizes] + lower

    return Plan(count_statistics("tails", in_cells(pool, both_tails), pool))


MEMBERS["tails"] = Member(
    weights={"few": 0.25, "many": 0.4, "mixed": 1.5, "text": 0.5},
    plan=tails,
    applies=is_scannable,
)
