"""Rows that are exact copies of others, as a faulty join or a repeated load leaves them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .._engine.codes import Encoder
from .._engine.comparison import Plan
from .._engine.pool import Chunk, Pool, row_hashes
from .events import MIN_EVENT_ROWS, Conditions, count_statistics
from .member import MEMBERS, Member, Sources


@dataclass(eq=False)
class _IsCopied(Encoder):
    """Whether a row is one of those that occur more than once in the census."""

    hashes: np.ndarray

    def _encode(self, chunk: Chunk) -> Tensor:
        flags = np.isin(row_hashes(chunk.cells, {}), self.hashes)
        return torch.from_numpy(flags[:, None]).to(chunk.device, torch.float64)


def copies(pool: Pool, sources: Sources) -> Plan:
    rows = row_hashes(pool.census, {})
    hashes, counts = np.unique(rows, return_counts=True)
    flags = np.sort(np.isin(rows, hashes[counts > 1])).astype(float)
    if min(flags.sum(), len(flags) - flags.sum()) < MIN_EVENT_ROWS:
        return Plan()
    event = Conditions.choose(
        _IsCopied(hashes[counts > 1]), flags[None], lambda *_: [(1, 1)]
    )
    return Plan(count_statistics("copies", event, pool))


MEMBERS["copies"] = Member(
    weights={"few": 0.25, "many": 0.5, "mixed": 0.5, "images": 0.5}, plan=copies
)
