"""The Gaussian MMD of the pixels or the standardised columns, at several bandwidths."""

from .._engine.comparison import Plan
from .._engine.pool import Pool
from .member import MEMBERS, Member, Sources
from .pixels import pixel_view
from .shared import gaussian_plan, standardised


def gaussian(pool: Pool, sources: Sources) -> Plan:
    layout = sources.layout
    view = pixel_view(pool, layout) if layout else standardised(pool)
    return gaussian_plan(view, pool)


MEMBERS["gaussian"] = Member(
    weights={"few": 0.5, "many": 2.5, "mixed": 0.5, "images": 1.5, "text": 1},
    plan=gaussian,
)
