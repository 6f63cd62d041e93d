"""A few scalar scores of each row, for a monitor to rank."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..encoders import Encoder
from ..kernels.local_pca import leading_axes
from ..pool import Chunk
from ..statistics.references import Distances, typical_square

_REGIONS = 24
_COMPONENTS = 8


@dataclass(eq=False)
class KernelScores(Encoder):
    """A row's remoteness from all reference points, and mixes of its affinities to them.

    The mixes are the leading principal components, and soft regions that average the
    points around a few well-spread ones.
    """

    distances: Distances
    typical: float
    mixes: Tensor  # (points, scores)

    @classmethod
    def learn(cls, distances: Distances, chunk: Chunk) -> "KernelScores":
        squares = distances(chunk)
        typical = typical_square(squares) or 1.0
        features = _shares(squares, typical)
        centred = features - features.mean(0)
        unit = torch.nn.functional.normalize(centred, dim=0)
        likeness = unit.T @ unit
        centres = [0]
        for _ in range(min(_REGIONS, len(likeness)) - 1):
            centres.append(int(likeness[centres].amax(0).argmin()))
        regions = (likeness[:, centres] - 0.3).clamp_min(0)
        mixes = torch.cat([leading_axes(centred, _COMPONENTS), regions], 1)
        return cls(distances, typical, mixes.cpu())

    @property
    def names(self) -> list[str]:
        n_regions = min(_REGIONS, len(self.mixes))
        components = (f"component {i}" for i in range(self.mixes.shape[1] - n_regions))
        return ["remoteness", *components, *(f"region {i}" for i in range(n_regions))]

    def _encode(self, chunk: Chunk) -> Tensor:
        squares = self.distances(chunk)
        mixed = _shares(squares, self.typical) @ self.mixes.to(chunk.device)
        # The floor hides the rounding error in a repeated row's distance to itself.
        remoteness = (squares.amin(1, keepdim=True) / self.typical).clamp_min(1e-4)
        return torch.cat([remoteness.float(), mixed], 1)


def _shares(squares: Tensor, typical: float) -> Tensor:
    """Affinities that sum to 1 in each row: where a row is, however remote it is."""
    exponents = (squares.amin(1, keepdim=True) - squares) * (6 / typical)
    return exponents.clamp_min_(-30).float().softmax(1)
