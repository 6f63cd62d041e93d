"""A few scalar scores of each row, for a monitor to rank."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .._backend.encoders import Encoder
from .._backend.pool import Chunk
from .._kernels.local_pca import leading_axes
from .._statistics.references import Distances, typical_square

_REGIONS = 24
_COMPONENTS = 8
_SHARPNESS = 2.0  # affinities fall by e¹² over the median squared distance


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
    centres = points[chosen]
    for _ in range(10):  # spherical k-means
        nearest = (points @ centres.T).argmax(1)
        centres = torch.nn.functional.normalize(centres.index_add(0, nearest, points))
    return (points @ centres.T - 0.1).clamp_min_(0)
