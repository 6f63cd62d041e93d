"""The views, prepared as short NumPy functions of one row.

The views define the scores, and suit batches. On one row, nearly all their time goes on making
some hundreds of torch calls. These functions give the same numbers, up to rounding.
"""

from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeVar

import numpy as np

from ..._engine.pool import Chunk

T = TypeVar("T")


class Row(NamedTuple):
    """One row of a chunk."""

    chunk: Chunk
    place: int

    @property
    def values(self) -> np.ndarray:
        return self.chunk.rows[self.place]


RowFunction = Callable[[Row], np.ndarray]


def shared(key: Hashable, function: Callable[[Row], T]) -> Callable[[Row], T]:
    """Let the functions with one key compute a row's result only once among them."""
    return lambda row: row.chunk.once((key, row.place), lambda: function(row))
