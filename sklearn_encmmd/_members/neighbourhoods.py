"""Classes that grow or vanish: regions that short walks between near neighbours stay in."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .._engine.codes import Encoder
from .._engine.comparison import Plan
from .._engine.kernels import EuclideanKernel
from .._engine.pool import Chunk, Pool
from .._engine.references import Distances
from .edges import edge_view
from .member import MEMBERS, Member, Sources, has_images
from .shared import (
    MAX_COMPONENTS,
    components,
    graph_smoother,
    is_wide,
    largest_gap,
    note_components,
    note_landmarks,
    once_a_pool,
    standardised,
)

_NEIGHBOURS = 8
_ANCHORS = 256
_STEPS = (3, 6)
_MIN_NODES, _DISTANCES = 512, 2**23


def to_landmarks(view: Encoder, pilot: Chunk, count: int) -> Distances:
    """Return squared distances to the first rows of the pilot, the graph's nodes."""
    kernel = EuclideanKernel.at(view.codes(pilot)[:count])
    return Distances(view, kernel, resolution=0.5)


@once_a_pool
def neighbour_graph(pool: Pool, view: Encoder | None) -> Distances:
    """Take as nodes every row of a small pool, and ever fewer of a larger one."""
    n_nodes = min(len(pool.pilot_index), max(_MIN_NODES, _DISTANCES // len(pool)))
    if n_nodes < len(pool):
        note_landmarks()
    if view is None and is_wide(pool):
        note_components(pool, "neighbourhoods", MAX_COMPONENTS)
        view = components(pool)
    return to_landmarks(view or standardised(pool), pool.pilot, n_nodes)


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
        nearest = squares[:size].topk(count + 1, largest=False).indices
        smooth, kept = graph_smoother(nearest[:, 1:]), []
        anchors = min(_ANCHORS, size)
        chances = torch.eye(size, anchors, dtype=torch.float32, device=nearest.device)
        for step in range(1, max(_STEPS) + 1):
            chances = smooth(chances)
            if step in _STEPS:
                kept.append(chances)
        return cls(distances, torch.cat(kept, 1), pool.tolerance)

    def __call__(self, chunk: Chunk) -> Tensor:
        squares = self.distances(chunk)
        # Of the nodes that are equally near, this finds the first.
        floor = squares.amin(1, keepdim=True) * (1 + self.tolerance) + self.tolerance
        return self.chances.index_select(0, (squares <= floor).byte().argmax(1))


def neighbourhoods(pool: Pool, sources: Sources) -> Plan:
    views = {"walks": sources.encoder}
    if sources.layout:
        views = {"edges": edge_view(pool, sources.layout), "codes": sources.encoder}
    walks = {
        name: Diffusion.learn(neighbour_graph(pool, view), pool)
        for name, view in views.items()
    }
    return largest_gap(pool, **walks)


MEMBERS["neighbourhoods"] = Member(
    weights={"few": 0.1, "many": 1, "mixed": 0.5, "images": 3, "text": 1.5},
    plan=neighbourhoods,
    needs_encoder=has_images,
)
