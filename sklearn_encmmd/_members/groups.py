"""Groups of similar rows, of every size: the branches of a tree of the pool."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform
from torch import Tensor
from torch.nn.functional import normalize

from .._data.schema import MAX_TABLE_COLUMNS, ImageLayout
from .._encoders.reference import Reference
from .._encoders.scores import Components
from .._engine.codes import AlreadyEncoded, Encoder
from .._engine.comparison import Plan
from .._engine.features import Summing
from .._engine.pool import Chunk, Pool
from .edges import edge_view
from .events import MIN_EVENT_ROWS, count_statistics
from .member import MEMBERS, Member, Sources, has_images
from .shared import graph_smoother, once_a_pool, standardised
from .terms import Topics

WIDEST = 0.6  # A larger share of the pool is better described by the other rows.
_COMPONENTS = 96
_TOPICS, _BROAD_TOPICS = 128, 24
_NEIGHBOURS = 8
_GROWTH = 1.06  # Of the nested branches whose sizes are this close, one is kept.
_SAME = 1e-4  # Cosines this close may differ only by rounding.


@dataclass(frozen=True, eq=False)
class Groups(Summing):
    """Nested groups of rows, as events. A row is in those of the leaf that is most like it."""

    components: Components
    leaves: Tensor  # the directions of pilot rows, so ordered that a group is a range
    starts: np.ndarray
    stops: np.ndarray

    @classmethod
    def learn(cls, view: Encoder, pilot: Chunk, count: int = _COMPONENTS) -> "Groups":
        """Join the pilot's rows, once they are smoothed, by average linkage."""
        components = Components.learn(view, pilot, count)
        points = _directions(components, pilot)
        smooth = _smoothed(points)
        distances = (smooth @ smooth.T).mul_(-2).add_(2).clamp_min_(0).sqrt_()
        tree = linkage(squareform(distances.cpu().numpy(), checks=False), "average")
        leaves = points[torch.from_numpy(leaves_list(tree)).to(points.device)]
        return cls(components, leaves, *_branches(tree))

    @property
    def columns(self) -> np.ndarray:
        return np.zeros(len(self.starts), int)

    @property
    def rates(self) -> np.ndarray:
        return (self.stops - self.starts) / len(self.leaves)

    def directions(self, chunk: Chunk) -> Tensor:
        """Return unit vectors, whose cosines say how alike two rows are on the whole."""
        # The later topics are nearly single words, which tell rows of one kind apart.
        count = _BROAD_TOPICS if isinstance(self.components.source, Topics) else None
        return normalize(_directions(self.components, chunk)[:, :count])

    def leaf_of(self, chunk: Chunk) -> Tensor:
        key = self, "leaves"
        return chunk.once(key, lambda: self._nearest(chunk))

    def _nearest(self, chunk: Chunk) -> Tensor:
        cosines = _directions(self.components, chunk) @ self.leaves.to(chunk.device).T
        # Of the leaves that are equally near, this finds the first.
        return (cosines >= cosines.amax(1, keepdim=True) - _SAME).byte().argmax(1)

    def __call__(self, chunk: Chunk) -> Tensor:
        leaves = self.leaf_of(chunk)[:, None]
        starts, stops = leaves.new_tensor(self.starts), leaves.new_tensor(self.stops)
        return ((leaves >= starts) & (leaves < stops)).float()

    def sums(self, chunk: Chunk, places: np.ndarray) -> Tensor:
        counts = np.zeros((places.max() + 1, len(self.leaves) + 1), np.float32)
        np.add.at(counts, (places, self.leaf_of(chunk).cpu().numpy() + 1), 1)
        before = counts.cumsum(1)
        sums = before[:, self.stops] - before[:, self.starts]
        return torch.from_numpy(sums).to(chunk.device)


def _directions(components: Components, chunk: Chunk) -> Tensor:
    return normalize(components.codes(chunk)).float()


def _smoothed(points: Tensor) -> Tensor:
    """Average each point twice with its neighbours, which pulls outliers into groups."""
    count = min(_NEIGHBOURS + 1, len(points))
    smooth = graph_smoother((points @ points.T).topk(count, sorted=False).indices)
    return normalize(smooth(smooth(points)))


def _branches(tree: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ends of the branches that are worth testing, as places among the leaves."""
    n_leaves, children = len(tree) + 1, tree[:, :2].astype(int)
    sizes = np.r_[np.ones(n_leaves, int), tree[:, 3].astype(int)]
    starts, parents = np.zeros_like(sizes), np.full_like(sizes, -1)
    for node in range(len(sizes) - 1, n_leaves - 1, -1):
        left, right = children[node - n_leaves]
        starts[left], starts[right] = starts[node], starts[node] + sizes[left]
        parents[left] = parents[right] = node
    grades = np.floor(np.log(sizes) / np.log(_GROWTH))
    kept = (grades < grades[parents]) & (sizes >= MIN_EVENT_ROWS)
    kept &= sizes <= WIDEST * n_leaves
    return starts[kept], (starts + sizes)[kept]


def similar_rows(pool: Pool, sources: Sources) -> Groups:
    """Group by a pretrained model's codes, or else by topics, edges or columns."""
    return _groups_in(pool, sources.layout)


@once_a_pool
def _groups_in(pool: Pool, layout: ImageLayout | None) -> Groups:
    if pool.pilot.codes is not None:
        return Groups.learn(AlreadyEncoded(), pool.pilot)
    if pool.pilot.texts and (topics := Topics.learn(pool, _TOPICS)):
        return Groups.learn(topics, pool.pilot, _TOPICS)
    view = edge_view(pool, layout) if layout else standardised(pool)
    return Groups.learn(view, pool.pilot)


def groups(pool: Pool, sources: Sources) -> Plan:
    return Plan(count_statistics("groups", similar_rows(pool, sources), pool))


def _may_have_groups(reference: Reference) -> bool:
    is_wide = reference.n_columns > MAX_TABLE_COLUMNS
    return is_wide or has_images(reference) or bool(reference.chunk.texts)


MEMBERS["groups"] = Member(
    weights={"many": 4, "text": 3, "images": 2, "pretrained": 4},
    plan=groups,
    applies=_may_have_groups,
)
