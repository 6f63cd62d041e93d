"""A row's mean score, and how isolated it is."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from .._encoders.scores import Joined, Level, NormalScores
from .._engine.codes import Encoder
from .._engine.comparison import Plan
from .._engine.pool import Chunk, Pool
from .._engine.references import Distances
from .member import MEMBERS, Member, Sources
from .neighbourhoods import neighbour_graph
from .shared import largest_gap, normal_scores


@dataclass(eq=False)
class Isolation(Encoder):
    """A row's mean squared distance to the nearest 4% of the nodes."""

    distances: Distances

    def _encode(self, chunk: Chunk) -> Tensor:
        squares = self.distances(chunk)
        count = max(2, squares.shape[1] // 25)
        return _smallest(squares, count).mean(1, keepdim=True)


def _smallest(values: Tensor, count: int) -> Tensor:
    """Return the `count` smallest values of each row, in any order."""
    if not values.is_cpu:
        return values.topk(count, largest=False, sorted=False).values
    # On a CPU, NumPy selects several times as quickly.
    return torch.from_numpy(np.partition(values.numpy(), count - 1)[:, :count])


def _level_and_density(rows: Encoder, chunk: Chunk) -> Tensor:
    """Add the square of isolation, which responds if rows move both in and out."""
    scores = rows.codes(chunk)
    return torch.cat([scores, scores[:, 1:].square()], 1)


def rows(pool: Pool, sources: Sources) -> Plan:
    measures = Joined(
        [Level(normal_scores(pool)), Isolation(neighbour_graph(pool, sources.encoder))]
    )
    scores = NormalScores.learn(measures, pool.pilot, pool.tolerance)
    return largest_gap(pool, rows=partial(_level_and_density, scores))


MEMBERS["rows"] = Member(weights={"few": 0.3, "many": 1.5, "mixed": 0.5}, plan=rows)
