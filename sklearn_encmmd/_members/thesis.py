"""The thesis's two kernels, whitened and at several bandwidths."""

from .._encoders.reference import FittedEncoder, Reference
from .._engine.codes import Encoder, NoJacobiansError
from .member import MEMBERS, Member

_MAX_JACOBIAN_VALUES = 2**16
_JACOBIAN_POINTS = 64


def _settings(shared: FittedEncoder | None, n_references: int) -> dict[str, object]:
    return {
        "encoder": None if shared else "standardize",
        "bandwidth": "multiscale",
        "spectral_filter": "ridge",
        "n_references": n_references,
    }


def encoder(reference: Reference, shared: FittedEncoder | None) -> dict[str, object]:
    affordable = max(32, 2**20 // reference.rows.shape[1])
    return _settings(shared, 160 if shared else min(160, affordable))


def anisotropic(
    reference: Reference, shared: FittedEncoder | None
) -> dict[str, object]:
    """Use the encoder's Jacobians if it has small ones, and otherwise local PCA."""
    width = n_codes = reference.rows.shape[1]
    if shared:
        n_codes = shared.engine.codes(reference.head(2)).shape[1]
        is_small = n_codes * width <= _MAX_JACOBIAN_VALUES
        if is_small and _has_jacobians(shared.engine, reference):
            return _settings(shared, _JACOBIAN_POINTS)
    # Local PCA keeps 16 directions in every column for each point.
    count = min(128, max(8, 2**18 // n_codes))
    return _settings(shared, count) | {"covariance": "local_pca"}


def _has_jacobians(encoder: Encoder, reference: Reference) -> bool:
    points = reference.points(_JACOBIAN_POINTS)
    encoder.codes(points)  # A code that is not finite is the error to report.
    try:
        encoder.jacobians(points, verbose=0)
    except NoJacobiansError:
        return False
    return True


MEMBERS["encoder"] = Member(
    weights={"few": 2.5, "many": 1.5, "mixed": 0.5, "images": 1.5, "text": 1},
    settings=encoder,
)
MEMBERS["anisotropic"] = Member(
    weights={"few": 1.25, "many": 0.5, "mixed": 0.25, "images": 0.5, "text": 0.25},
    settings=anisotropic,
)
