"""Broad shifts: the Gaussian MMD of each column's normal scores."""

from .._engine.comparison import Plan
from .._engine.pool import Pool
from .member import MEMBERS, Member, Sources
from .shared import gaussian_plan, normal_scores


def ranks(pool: Pool, sources: Sources) -> Plan:
    return gaussian_plan(normal_scores(pool), pool, multiscale=False)


MEMBERS["ranks"] = Member(
    weights={"few": 1, "many": 5, "mixed": 2.5, "text": 1.5}, plan=ranks
)
