"""The one column whose location or shape differs most, and a change of shape in all alike."""

from functools import partial

import torch
from torch import Tensor

from .._engine.codes import Encoder
from .._engine.comparison import Plan
from .._engine.features import FeatureMap, FeatureStatistic, by_columns
from .._engine.pool import Chunk, Pool
from .._engine.readouts import largest_of
from .member import MEMBERS, Member, Sources
from .shared import is_wide, largest_gap, normal_scores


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


def _squares(scores: Encoder, chunk: Chunk) -> Tensor:
    """Each column's square, which responds to its spread."""
    return scores.codes(chunk).square()


def _uncentred(name: str, feature_map: FeatureMap, pilot: Chunk) -> FeatureStatistic:
    """Scan features that are of order one already, without keeping a copy of them."""
    features = feature_map(pilot)
    variances = by_columns(lambda i: features[:, i].double().var(0), features.shape)
    zeros = features.new_zeros(len(variances))
    return FeatureStatistic([f"{name}, max"], feature_map, zeros, largest_of(variances))


def columns(pool: Pool, sources: Sources) -> Plan:
    scores = normal_scores(pool)
    if not is_wide(pool):
        shape = partial(shape_of_each, scores)
        return largest_gap(pool, location=scores.codes, shape=shape)
    location = _uncentred("location", scores.codes, pool.pilot)
    return Plan([location, _uncentred("shape", partial(_squares, scores), pool.pilot)])


def shapes(pool: Pool, sources: Sources) -> Plan:
    return largest_gap(pool, shared=partial(_mean_shape, normal_scores(pool)))


MEMBERS["columns"] = Member(
    weights={"few": 0.3, "many": 1.5, "mixed": 2, "text": 1}, plan=columns
)
MEMBERS["shapes"] = Member(
    weights={"few": 0.1, "many": 0.5, "mixed": 0.25}, plan=shapes
)
