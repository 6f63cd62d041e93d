"""Smooth tests (Neyman, 1937) in several dimensions: waves of rising frequency."""

import heapq
from dataclasses import dataclass

import torch
from torch import Tensor

from ..._backend.encoders import Encoder
from ..._backend.pool import Chunk
from ..._statistics.readouts import Readout

COUNTS = 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128


@dataclass(frozen=True, eq=False)
class Waves:
    """Products of cosines of the columns' ranks, the slowest first."""

    scores: Encoder
    frequencies: Tensor  # (waves, columns)

    @classmethod
    def slowest(cls, scores: Encoder, width: int, count: int) -> "Waves":
        """List frequency vectors in the order of their lengths."""
        start = (0,) * width
        queue, seen = [(0, start)], {start}
        found: list[tuple[int, ...]] = []
        while len(found) <= count:
            found.append(own := heapq.heappop(queue)[1])
            for i in range(width):
                if (faster := (*own[:i], own[i] + 1, *own[i + 1 :])) not in seen:
                    seen.add(faster)
                    heapq.heappush(queue, (sum(k * k for k in faster), faster))
        return cls(scores, torch.tensor(found[1:]))

    def __call__(self, chunk: Chunk) -> Tensor:
        angles = torch.special.ndtr(self.scores.codes(chunk)) * torch.pi
        frequencies = self.frequencies.to(angles.device)
        multiples = torch.arange(int(frequencies.max()) + 1).to(angles)
        waves = angles.new_ones(len(angles), len(frequencies))
        for angle, own in zip(angles.T, frequencies.T, strict=True):
            waves *= (angle[:, None] * multiples).cos_()[:, own]
        return waves


def ladder(features: Tensor) -> Readout:
    """δᵀC⁻¹δ within the first few features, for several numbers of them."""
    exact, width = features.double(), features.shape[1]
    covariance = exact.T @ exact / len(exact)
    floor = 0.02 * float(covariance.trace()) / width or 1.0
    identity = torch.eye(width).to(exact)
    # A triangular factor whitens each feature against only those before it.
    factor = torch.linalg.cholesky(covariance + floor * identity)
    basis = torch.linalg.solve_triangular(factor, identity, upper=False).T
    counts = sorted({min(count, width) for count in COUNTS})
    filters = torch.arange(width)[:, None] < torch.tensor(counts)
    basis = basis.masked_fill(basis.abs() < 1e-12, 0).float()
    return Readout([f"waves={count}" for count in counts], filters.to(exact), basis)
