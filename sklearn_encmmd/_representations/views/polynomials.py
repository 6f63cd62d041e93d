"""Polynomials of centred scores, whose means are moments beyond the first."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..._backend.encoders import Encoder
from ..._backend.pool import Chunk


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


def products(scores: Encoder, chunk: Chunk) -> Tensor:
    """The product of each pair of columns, which responds to their correlation."""
    codes = scores.codes(chunk)
    parts = [codes[:, i, None] * codes[:, i + 1 :] for i in range(codes.shape[1] - 1)]
    return torch.cat(parts, 1)


def curves(scores: Encoder, chunk: Chunk) -> Tensor:
    """Each column times each square, which responds to a bent or fanning relation."""
    codes = scores.codes(chunk).clamp(-4, 4)
    return ((codes.square() - 1)[:, :, None] * codes[:, None]).flatten(1)


def spreads(whitened: Encoder, chunk: Chunk) -> Tensor:
    """The square along each axis, which responds when a tight relation loosens."""
    return whitened.codes(chunk).square().clamp_max_(9)
