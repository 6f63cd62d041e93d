"""The Gaussian MMD of an encoder's codes, at several bandwidths."""

from .._engine.comparison import Plan
from .._engine.pool import Pool
from .member import MEMBERS, Member, Sources
from .shared import gaussian_plan


def codes(pool: Pool, sources: Sources) -> Plan:
    assert sources.encoder is not None
    return gaussian_plan(sources.encoder, pool)


# A pretrained model sees what no view of the pixels does, unlike our autoencoder.
MEMBERS["codes"] = Member(
    weights={
        "few": 6,
        "many": 6,
        "mixed": 6,
        "images": 1.5,
        "text": 6,
        "pretrained": 6,
    },
    plan=codes,
    applies=lambda reference: reference.shared is not None,
    needs_encoder=lambda reference: True,
)
