"""The straight or bent relation between two columns, or the axis, that differs most."""

from functools import partial

import torch
from torch import Tensor

from .._encoders.scores import Components
from .._engine.codes import Encoder
from .._engine.comparison import Plan
from .._engine.pool import Chunk, Pool
from .member import MEMBERS, Member, Sources
from .shared import components, largest_gap, normal_scores, note_components

_MAX_PAIRED_COLUMNS = 32


def _products(scores: Encoder, chunk: Chunk) -> Tensor:
    """The product of each pair of columns, which responds to their correlation."""
    z = scores.codes(chunk)
    return torch.cat([z[:, i, None] * z[:, i + 1 :] for i in range(z.shape[1] - 1)], 1)


def _curves(scores: Encoder, chunk: Chunk) -> Tensor:
    """Each column times each square, which responds to a bent or fanning relation."""
    z = scores.codes(chunk).clamp(-4, 4)
    return ((z.square() - 1)[:, :, None] * z[:, None]).flatten(1)


def _spreads(whitened: Encoder, chunk: Chunk) -> Tensor:
    """The square along each axis, which responds when a tight relation loosens."""
    return whitened.codes(chunk).square().clamp_max_(9)


def correlations(pool: Pool, sources: Sources) -> Plan:
    paired, width = normal_scores(pool), pool.pilot.rows.shape[1]
    if width == 1:
        raise ValueError(
            "view='correlations' needs at least two columns; got 1 feature(s)."
        )
    if note_components(pool, "correlations", _MAX_PAIRED_COLUMNS):
        leading = Components.learn(paired, pool.pilot, _MAX_PAIRED_COLUMNS)
        paired = leading.whitened(pool.pilot)
    return largest_gap(
        pool,
        pairs=partial(_products, paired),
        curves=partial(_curves, paired),
        axes=partial(_spreads, components(pool).whitened(pool.pilot)),
    )


MEMBERS["correlations"] = Member(
    weights={"few": 0.1, "many": 1.25, "mixed": 1.5},
    plan=correlations,
    applies=lambda reference: reference.rows.shape[1] > 1,
)
