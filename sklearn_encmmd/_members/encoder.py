"""The thesis's encoder kernel, whitened and at several bandwidths."""

from .._encoders.reference import FittedEncoder, Reference
from .member import MEMBERS, Member


def encoder(reference: Reference, shared: FittedEncoder | None) -> dict[str, object]:
    affordable = max(32, 2**20 // reference.rows.shape[1])
    return {
        "encoder": None if shared else "standardize",
        "bandwidth": "multiscale",
        "n_references": 160 if shared else min(160, affordable),
        "spectral_filter": "ridge",
    }


MEMBERS["encoder"] = Member(
    weights={"few": 2.5, "many": 1.5, "mixed": 0.5, "images": 1.5, "text": 1},
    settings=encoder,
)
