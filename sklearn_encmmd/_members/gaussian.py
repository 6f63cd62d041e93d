"""The Gaussian MMD of the rows, of their ranks, and of an encoder's codes."""

from .._engine.codes import Encoder
from .._engine.comparison import Plan
from .._engine.kernels import EuclideanKernel, median_bandwidth, multiscale_bandwidths
from .._engine.pool import Pool
from .._engine.references import gaussian_statistics
from .member import MEMBERS, PROFILES, Member, Sources
from .pixels import pixel_view
from .shared import normal_scores, note_landmarks, standardised

_MAX_GRAM_ROWS = 3072
_MIN_LANDMARKS, _MAX_LANDMARKS, _LANDMARK_VALUES = 128, 512, 2**21


def gaussian_plan(view: Encoder, pool: Pool, multiscale: bool = True) -> Plan:
    """Test the Gaussian MMD of a view, at bandwidths that a few pilot rows suggest."""
    codes = view.codes(pool.pilot)[:256]
    codes = codes[: max(64, 2**21 // codes.shape[1])]
    kernel = EuclideanKernel.at(codes[:128])
    squares = kernel(codes, 0.0)
    sigmas = (
        multiscale_bandwidths(squares) if multiscale else [median_bandwidth(squares)]
    )
    bandwidths = [kernel.unit * sigma for sigma in sigmas]
    if pool.whole and len(pool) <= _MAX_GRAM_ROWS:
        return Plan(gaussian_statistics(view, bandwidths, pool))
    note_landmarks()
    # Their number falls gradually, or power would drop where the Gram matrix ends.
    count = min(_MAX_LANDMARKS, max(_MIN_LANDMARKS, _LANDMARK_VALUES // len(pool)))
    return Plan(gaussian_statistics(view, bandwidths, pool, n_landmarks=count))


def gaussian(pool: Pool, sources: Sources) -> Plan:
    layout = sources.layout
    view = pixel_view(pool, layout) if layout else standardised(pool)
    return gaussian_plan(view, pool)


def ranks(pool: Pool, sources: Sources) -> Plan:
    """Look for broad shifts, at the median bandwidth alone."""
    return gaussian_plan(normal_scores(pool), pool, multiscale=False)


def codes(pool: Pool, sources: Sources) -> Plan:
    assert sources.encoder is not None
    return gaussian_plan(sources.encoder, pool)


MEMBERS["gaussian"] = Member(
    weights={"few": 0.5, "many": 2.5, "mixed": 0.5, "images": 1.5, "text": 1},
    plan=gaussian,
)
MEMBERS["ranks"] = Member(
    weights={"few": 1, "many": 5, "mixed": 2.5, "text": 1.5}, plan=ranks
)
MEMBERS["codes"] = Member(
    # The autoencoder that we train on images adds little to the views of their pixels.
    weights=dict.fromkeys(PROFILES, 6) | {"images": 1.5},
    plan=codes,
    applies=lambda reference: reference.shared is not None,
    needs_encoder=lambda reference: True,
)
