"""The one column whose location or shape differs most."""

from functools import partial

from torch import Tensor

from .._engine.codes import Encoder
from .._engine.comparison import Plan
from .._engine.features import FeatureMap, FeatureStatistic, by_columns
from .._engine.pool import Chunk, Pool
from .._engine.readouts import largest_of
from .member import MEMBERS, Member, Sources
from .shapes import shape_of_each
from .shared import is_wide, largest_gap, normal_scores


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


MEMBERS["columns"] = Member(
    weights={"few": 0.3, "many": 1.5, "mixed": 2, "text": 1}, plan=columns
)
