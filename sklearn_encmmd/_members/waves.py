"""Fine structure in a few columns, by Neyman's smooth test (1937)."""

import heapq
from dataclasses import dataclass

import torch
from torch import Tensor

from .._encoders.scores import NormalScores
from .._engine.codes import Encoder
from .._engine.comparison import Plan
from .._engine.pool import Chunk, Pool
from .._engine.readouts import Readout
from .member import MEMBERS, Member, Sources
from .shared import (
    MAX_COMPONENTS,
    components,
    feature_plan,
    normal_scores,
    note_components,
)

_MAX_COLUMNS = 10
_COUNTS = 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128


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
            _, wave = heapq.heappop(queue)
            found.append(wave)
            for i in range(width):
                faster = (*wave[:i], wave[i] + 1, *wave[i + 1 :])
                if faster not in seen:
                    seen.add(faster)
                    heapq.heappush(queue, (sum(k * k for k in faster), faster))
        return cls(scores, torch.tensor(found[1:]))

    def __call__(self, chunk: Chunk) -> Tensor:
        angles = torch.special.ndtr(self.scores.codes(chunk)) * torch.pi
        frequencies = self.frequencies.to(angles.device)
        multiples = torch.arange(int(frequencies.max()) + 1).to(angles)
        waves = angles.new_ones(len(angles), len(frequencies))
        for angle, frequency in zip(angles.T, frequencies.T, strict=True):
            waves *= (angle[:, None] * multiples).cos_()[:, frequency]
        return waves


def _ladder(features: Tensor) -> Readout:
    """δᵀC⁻¹δ within the first few features, for several numbers of them."""
    exact, width = features.double(), features.shape[1]
    covariance = exact.T @ exact / len(exact)
    ridge = 0.02 * float(covariance.trace()) / width or 1.0
    identity = torch.eye(width).to(exact)
    # A triangular factor whitens each feature against only those before it.
    factor = torch.linalg.cholesky(covariance + ridge * identity)
    basis = torch.linalg.solve_triangular(factor, identity, upper=False).T
    counts = sorted({min(count, width) for count in _COUNTS})
    filters = torch.arange(width)[:, None] < torch.tensor(counts)
    # Products of tinier entries would be subnormal, and so very slow.
    basis = basis.masked_fill(basis.abs() < 1e-12, 0).float()
    return Readout([f"waves={count}" for count in counts], filters.to(exact), basis)


def waves(pool: Pool, sources: Sources) -> Plan:
    scores: Encoder
    if note_components(pool, "waves", MAX_COMPONENTS):
        scores = NormalScores.learn(components(pool), pool.pilot, pool.tolerance)
    else:
        scores = normal_scores(pool)
    width = scores.codes(pool.pilot).shape[1]
    count = min(16 if width == 1 else _COUNTS[-1], max(_COUNTS[0], len(pool) // 4))
    return feature_plan(_ladder, pool, waves=Waves.slowest(scores, width, count))


MEMBERS["waves"] = Member(
    weights={"few": 5, "many": 1},
    plan=waves,
    applies=lambda reference: reference.rows.shape[1] <= _MAX_COLUMNS,
)
