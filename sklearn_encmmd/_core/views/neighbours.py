"""Views of the graph that joins each pilot row to its nearest neighbours."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..encoders import Encoder
from ..kernels.euclidean import EuclideanKernel
from ..pool import Chunk, Pool
from ..statistics.references import Distances

_NEIGHBOURS = 8
_ANCHORS = 256
_STEPS = (3, 6)
_LANDMARKS = 512  # of a pool too large to be a graph itself


def to_landmarks(view: Encoder, pool: Pool) -> Distances:
    """Return squared distances to the first rows of the pilot, the graph's nodes."""
    codes = view.codes(pool.pilot)
    kernel = EuclideanKernel.at(codes if pool.whole else codes[:_LANDMARKS])
    return Distances(view, kernel, resolution=0.5)


@dataclass(frozen=True, eq=False)
class Diffusion:
    """The chance that a short random walk from a row ends at each anchor.

    A walk seldom leaves a cluster, so each feature is a soft region that follows the
    shape of the data. A row that is not a node starts from the nearest one.
    """

    distances: Distances
    chances: Tensor  # (nodes, steps × anchors)

    @classmethod
    def learn(cls, distances: Distances, pilot: Chunk) -> "Diffusion":
        squares = distances(pilot)
        n_nodes = squares.shape[1]
        count = min(_NEIGHBOURS, n_nodes - 1)
        # The nearest of all is the node itself.
        ends = squares[:n_nodes].topk(count + 1, largest=False).indices[:, 1:].flatten()
        starts = torch.arange(n_nodes, device=ends.device).repeat_interleave(count)
        sources, order = torch.cat([starts, ends]).sort(stable=True)
        targets = torch.cat([ends, starts])[order]
        offsets = torch.searchsorted(sources, starts[::count].contiguous())

        anchors = min(_ANCHORS, n_nodes)
        chances = torch.eye(n_nodes, anchors, dtype=torch.float32, device=ends.device)
        kept = []
        for step in range(1, max(_STEPS) + 1):
            chances = torch.nn.functional.embedding_bag(targets, chances, offsets)
            if step in _STEPS:
                kept.append(chances)
        return cls(distances, torch.cat(kept, 1))

    def __call__(self, chunk: Chunk) -> Tensor:
        return self.chances[self.distances(chunk).min(1).indices]


@dataclass(eq=False)
class Isolation(Encoder):
    """A row's mean squared distance to the nearest 4% of the nodes."""

    distances: Distances

    def _encode(self, chunk: Chunk) -> Tensor:
        squares = self.distances(chunk)
        count = max(2, squares.shape[1] // 25)
        return squares.topk(count, largest=False, sorted=False).values.mean(
            1, keepdim=True
        )
