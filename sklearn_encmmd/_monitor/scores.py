"""Which scores of a row a monitor watches."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from .._data.datasets import Labels
from .._encoders.scores import Leading, Level, Standardised
from .._encoders.tables import TableEncoding
from .._engine.anisotropic import leading_axes
from .._engine.codes import Encoder
from .._engine.kernels import typical_square
from .._engine.pool import Chunk
from .._engine.references import Distances, FittedKernel
from .._estimators.automatic import spherical_kmeans
from .._members.edges import edge_components
from .._members.neighbourhoods import to_landmarks
from .._members.summaries import Summaries
from .._run.chain import Chain

_MAX_COLUMNS = 128
_EDGE_LANDMARKS = 256
_REGIONS = 24
_COMPONENTS = 8
_SHARPNESS = 2.0  # affinities fall by e¹² over the median squared distance


def watched_views(
    chain: Chain, chunk: Chunk, labels: Labels | None
) -> Iterator[tuple[Encoder, list[str]]]:
    """Learn views from shuffled rows, and yield each with the names of its scores."""
    kernels = {name: kernel.distances for name, kernel in chain.kernels.items()}
    sources = chain.sources
    if sources and sources.layout:
        # Edges take the place of the Jacobians, which are slower and add nothing here.
        kernels.pop("anisotropic", None)
        edges = edge_components(sources.layout, chunk)
        kernels["edges"] = to_landmarks(edges, chunk, _EDGE_LANDMARKS)
    elif sources and not kernels:
        encoder = sources.encoder or Standardised.learn(chunk)
        stand_in = FittedKernel.stand_in(encoder, chunk, chunk.rows.shape[1:])
        kernels[""] = stand_in.distances
    for name, distances in kernels.items():
        scores = KernelScores.learn(distances, chunk)
        yield scores, scores.names(name)
    if sources and sources.layout:
        summaries = Summaries.learn(sources.layout, chunk)
        yield summaries, summaries.names
        if sources.error:
            yield sources.error, ["reconstruction error"]
    elif sources:
        yield _columns(chain, chunk, labels)


def _columns(
    chain: Chain, chunk: Chunk, labels: Labels | None
) -> tuple[Encoder, list[str]]:
    standard, width = Standardised.learn(chunk), chunk.rows.shape[1]
    names = [f"column {name}" for name in chain.feature_names(labels) or range(width)]
    if width <= _MAX_COLUMNS:
        return standard, names
    if isinstance(chain.memory.representation, TableEncoding):
        # Its numbers come first, and the indicators of its categories last.
        return Leading(standard, _MAX_COLUMNS), names[:_MAX_COLUMNS]
    return Level(standard), ["mean of the columns"]


@dataclass(eq=False)
class KernelScores(Encoder):
    """A row's remoteness from all reference points, and mixes of its affinities to them.

    The mixes are the leading principal components, and soft regions that average the
    points around a few well-spread ones.
    """

    distances: Distances
    typical: float  # the squared distance over which an affinity falls by e⁶
    mixes: Tensor  # (points, scores)

    @classmethod
    def learn(cls, distances: Distances, chunk: Chunk) -> "KernelScores":
        squares = distances(chunk)
        typical = typical_square(squares) / _SHARPNESS or 1.0
        features = _shares(squares, squares.amin(1, keepdim=True), typical)
        centred = features - features.mean(0)
        mixes = torch.cat([leading_axes(centred, _COMPONENTS), _regions(centred)], 1)
        return cls(distances, typical, mixes.cpu())

    def names(self, prefix: str) -> list[str]:
        n_regions = min(_REGIONS, len(self.mixes))
        components = (f"component {i}" for i in range(self.mixes.shape[1] - n_regions))
        names = ["remoteness", *components, *(f"region {i}" for i in range(n_regions))]
        return [f"{prefix}, {name}" if prefix else name for name in names]

    def _encode(self, chunk: Chunk) -> Tensor:
        squares = self.distances(chunk)
        nearest = squares.amin(1, keepdim=True)
        mixed = _shares(squares, nearest, self.typical) @ self.mixes.to(chunk.device)
        # The floor hides the rounding error in a repeated row's distance to itself.
        remoteness = nearest.div_(self.typical).clamp_min_(1e-4)
        return torch.cat([remoteness.float(), mixed], 1)


def _shares(squares: Tensor, nearest: Tensor, typical: float) -> Tensor:
    """Affinities that sum to 1 in each row: where a row is, however remote it is."""
    exponents = (nearest - squares).mul_(6 / typical)
    return exponents.clamp_min_(-30).float().softmax(1)


def _regions(centred: Tensor) -> Tensor:
    """Cluster the points whose affinities rise together; weigh each in each cluster."""
    points = torch.nn.functional.normalize(centred, dim=0).T
    chosen = [0]
    for _ in range(min(_REGIONS, len(points)) - 1):
        chosen.append(int((points @ points[chosen].T).amax(1).argmin()))
    centres = spherical_kmeans(points, points[chosen], n_steps=10, inertia=1)
    return (points @ centres.T - 0.1).clamp_min_(0)
