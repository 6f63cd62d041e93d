"""The whitened means, as in Hotelling's test."""

from .._engine.comparison import Plan
from .._engine.pool import Pool
from .._engine.readouts import ridge
from .member import MEMBERS, Member, Sources
from .shared import MAX_COMPONENTS, components, feature_plan, note_components


def means(pool: Pool, sources: Sources) -> Plan:
    note_components(pool, "means", MAX_COMPONENTS)
    return feature_plan(ridge, pool, axes=components(pool).codes)


MEMBERS["means"] = Member(
    weights={"few": 0.1, "many": 1.5, "mixed": 0.75, "text": 1.5}, plan=means
)
