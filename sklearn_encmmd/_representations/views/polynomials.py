"""Polynomials of centred scores, whose means are moments beyond the first."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..._backend.encoders import Encoder
from ..._backend.pool import Chunk
from ..._backend.units import Units
from ..._statistics.features import Summing


@dataclass(eq=False)
class Shapes(Encoder):
    """Features of normal scores that respond to spread, skew and weight of tails."""

    scores: Encoder

    def shared(self, chunk: Chunk) -> Tensor:
        """Average each of the three over the columns, for a change common to them."""
        parts = self.scores.codes(chunk).split(1024, 1)
        sums = sum(_polynomials(part).sum(2) for part in parts)
        return sums / parts[0].new_tensor(sum(part.shape[1] for part in parts))

    def _encode(self, chunk: Chunk) -> Tensor:
        return _polynomials(self.scores.codes(chunk)).flatten(1)


def _polynomials(normal: Tensor) -> Tensor:
    uniform = torch.erf(normal * 0.5**0.5)
    square = uniform.square()
    # Legendre polynomials, as in Neyman's smooth test.
    legendre = [uniform * (5 * square - 3), square * (35 * square - 30)]
    return torch.stack([normal.square(), *legendre], 1)


def sizes(scores: Encoder, chunk: Chunk) -> Tensor:
    """Each column's square, which responds to its spread."""
    return scores.codes(chunk).square()


@dataclass(frozen=True, eq=False)
class Products(Summing):
    """The product of each pair of columns, which responds to their correlation."""

    scores: Encoder

    def __call__(self, chunk: Chunk) -> Tensor:
        codes = self.scores.codes(chunk)
        parts = [
            codes[:, i, None] * codes[:, i + 1 :] for i in range(codes.shape[1] - 1)
        ]
        return torch.cat(parts, 1)

    def sums(self, chunk: Chunk, units: Units) -> Tensor:
        codes = self.scores.codes(chunk)
        width = codes.shape[1]
        first, second = torch.triu_indices(width, width, 1, device=codes.device)
        sums = units.sum_of_products(codes, codes).flatten(1)
        return sums.index_select(1, first * width + second)


@dataclass(frozen=True, eq=False)
class Curves(Summing):
    """Each column times each square, which responds to a bent or fanning relation."""

    scores: Encoder

    def __call__(self, chunk: Chunk) -> Tensor:
        squares, codes = self._factors(chunk)
        return (squares[:, :, None] * codes[:, None]).flatten(1)

    def sums(self, chunk: Chunk, units: Units) -> Tensor:
        return units.sum_of_products(*self._factors(chunk)).flatten(1)

    def _factors(self, chunk: Chunk) -> tuple[Tensor, Tensor]:
        codes = self.scores.codes(chunk).clamp(-4, 4)
        return codes.square() - 1, codes


def spreads(whitened: Encoder, chunk: Chunk) -> Tensor:
    """The square along each axis, which responds when a tight relation loosens."""
    return whitened.codes(chunk).square().clamp_max_(9)
