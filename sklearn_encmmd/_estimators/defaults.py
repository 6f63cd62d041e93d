"""The members of `AggregatedMMDTest` when none are given."""

from .._representations.reference import FittedEncoder, Reference
from .anisotropic import AnisotropicMMDTest
from .base import BaseMMDTest
from .encoder_kernel import EncoderKernelMMDTest
from .view import ViewMMDTest

Members = dict[str, tuple[BaseMMDTest, float]]  # each test with its weight, by name

_TABLE_VIEWS = {
    "ranks": 6.0,
    "gaussian": 2.5,
    "means": 1.5,
    "columns": 1.5,
    "rows": 1.5,
    "neighbourhoods": 1.0,
    "shapes": 0.5,
    "correlations": 1.25,
    "values": 3.0,
    "relations": 2.0,
    "waves": 2.0,
    "trees": 1.0,
    "codes": 6.0,
}
_IMAGE_VIEWS = {
    "gaussian": 1.5,
    "codes": 1.5,
    "edges": 1.5,
    "neighbourhoods": 3.0,
    "summaries": 2.0,
    "pixels": 0.5,
}
_MAX_JACOBIAN_VALUES = 2**16


def default_members(
    reference: Reference, shared: FittedEncoder | None, jacobians: bool = True
) -> Members:
    """List the thesis's two kernels, whitened and at several scales, and the views."""
    width, encoder = reference.rows.shape[1], None if shared else "standardize"
    first = EncoderKernelMMDTest(
        encoder, bandwidth="multiscale", n_references=160, spectral_filter="ridge"
    )
    if shared is not None:
        latent = shared.engine.codes(reference.head(2)).shape[1]
        jacobians &= latent * width <= _MAX_JACOBIAN_VALUES
    jacobians &= shared is not None
    second = AnisotropicMMDTest(
        encoder,
        bandwidth="multiscale",
        n_references=64 if jacobians else 128,
        spectral_filter="ridge",
        covariance="jacobian" if jacobians else "local_pca",
    )
    members: Members = {"encoder": (first, 1.5), "anisotropic": (second, 0.5)}
    possible = {"correlations": width > 1, "codes": shared is not None, "waves": width <= 10}
    for view, weight in (_IMAGE_VIEWS if reference.layout else _TABLE_VIEWS).items():
        if possible.get(view, True):
            members[view] = ViewMMDTest(view), weight
    return members
