"""Spread, skew or weight of tails that changes in all the columns alike."""

from functools import partial

import torch
from torch import Tensor

from .._engine.codes import Encoder
from .._engine.comparison import Plan
from .._engine.pool import Chunk, Pool
from .member import MEMBERS, Member, Sources
from .shared import largest_gap, normal_scores


def _polynomials(normal: Tensor) -> Tensor:
    """Map normal scores to features (rows, 3, columns) of spread, skew and tails."""
    uniform = torch.erf(normal * 0.5**0.5)
    square = uniform.square()
    # These are Legendre polynomials, as in Neyman's smooth test.
    legendre = [uniform * (5 * square - 3), square * (35 * square - 30)]
    return torch.stack([normal.square(), *legendre], 1)


def shape_of_each(scores: Encoder, chunk: Chunk) -> Tensor:
    return _polynomials(scores.codes(chunk)).flatten(1)


def _mean_shape(scores: Encoder, chunk: Chunk) -> Tensor:
    normal = scores.codes(chunk)
    # A block of columns at a time keeps the copies of wide rows small.
    sums = [_polynomials(block).sum(2) for block in normal.split(1024, 1)]
    return torch.stack(sums).sum(0) / normal.shape[1]


def shapes(pool: Pool, sources: Sources) -> Plan:
    return largest_gap(pool, shared=partial(_mean_shape, normal_scores(pool)))


MEMBERS["shapes"] = Member(
    weights={"few": 0.1, "many": 0.5, "mixed": 0.25}, plan=shapes
)
