"""Views of the graph that joins each pilot row to its nearest neighbours."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..._backend.encoders import Encoder
from ..._backend.pool import Chunk, Pool
from ..._backend.search import first_true, smallest
from ..._kernels.euclidean import EuclideanKernel
from ..._statistics.references import Distances

_NEIGHBOURS = 8
_ANCHORS = 256
_STEPS = (3, 6)
_MIN_NODES, _DISTANCES = 512, 2**23


def n_nodes(pool: Pool) -> int:
    """Take every row of a small pool, and ever fewer of a larger one."""
    return min(len(pool.pilot_index), max(_MIN_NODES, _DISTANCES // len(pool)))


def to_landmarks(view: Encoder, pilot: Chunk, count: int) -> Distances:
    """Return squared distances to the first rows of the pilot, the graph's nodes."""
    kernel = EuclideanKernel.at(view.codes(pilot)[:count])
    return Distances(view, kernel, resolution=0.5)


@dataclass(frozen=True, eq=False)
class Diffusion:
    """The chance that a short random walk from a row ends at each anchor.

    A walk seldom leaves a cluster, so each feature is a soft region that follows the
    shape of the data. A row that is not a node starts from the nearest one.
    """

    distances: Distances
    chances: Tensor  # (nodes, steps × anchors)
    tolerance: float

    @classmethod
    def learn(cls, distances: Distances, pool: Pool) -> "Diffusion":
        squares = distances(pool.pilot)
        size = squares.shape[1]
        count = min(_NEIGHBOURS, size - 1)
        # The nearest of all is the node itself.
        ends = squares[:size].topk(count + 1, largest=False).indices[:, 1:].flatten()
        starts = torch.arange(size, device=ends.device).repeat_interleave(count)
        sources, order = torch.cat([starts, ends]).sort(stable=True)
        targets = torch.cat([ends, starts])[order]
        offsets = torch.searchsorted(sources, starts[::count].contiguous())

        anchors = min(_ANCHORS, size)
        chances = torch.eye(size, anchors, dtype=torch.float32, device=ends.device)
        kept = []
        for step in range(1, max(_STEPS) + 1):
            chances = torch.nn.functional.embedding_bag(targets, chances, offsets)
            if step in _STEPS:
                kept.append(chances)
        return cls(distances, torch.cat(kept, 1), pool.tolerance)

    def __call__(self, chunk: Chunk) -> Tensor:
        squares = self.distances(chunk)
        # Of the nodes that are equally near, this finds the first.
        floor = squares.amin(1, keepdim=True) * (1 + self.tolerance) + self.tolerance
        return self.chances.index_select(0, first_true(squares <= floor))


@dataclass(eq=False)
class Isolation(Encoder):
    """A row's mean squared distance to the nearest 4% of the nodes."""

    distances: Distances

    def _encode(self, chunk: Chunk) -> Tensor:
        squares = self.distances(chunk)
        count = max(2, squares.shape[1] // 25)
        return smallest(squares, count).mean(1, keepdim=True)
