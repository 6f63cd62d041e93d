"""The members of `AggregatedMMDTest` when none are given."""

from .._representations.reference import FittedEncoder, Reference
from .._representations.views.plans import MAX_SCANNED_COLUMNS
from .anisotropic import AnisotropicMMDTest
from .base import BaseMMDTest
from .encoder_kernel import EncoderKernelMMDTest
from .view import ViewMMDTest

Members = dict[str, tuple[BaseMMDTest, float]]  # each test with its weight, by name

# Each member costs the others power, so it gets a weight that suits the kind of data. The
# columns are for: one or two numbers, more numbers, a table with categories or text, images,
# and text alone.
_WEIGHTS = {
    "encoder": (2.5, 1.5, 0.5, 1.5, 1.0),
    "anisotropic": (1.25, 0.5, 0.25, 0.5, 0.25),
    "ranks": (1.0, 5.0, 2.5, 0.0, 1.5),
    "gaussian": (0.5, 2.5, 0.5, 1.5, 1.0),
    "means": (0.1, 1.5, 0.75, 0.0, 1.5),
    "columns": (0.3, 1.5, 2.0, 0.0, 1.0),
    "rows": (0.3, 1.5, 0.5, 0.0, 0.0),
    "codes": (6.0, 6.0, 6.0, 1.5, 6.0),
    "edges": (0.0, 0.0, 0.0, 1.5, 0.0),
    "neighbourhoods": (0.1, 1.0, 0.5, 3.0, 1.5),
    "summaries": (0.0, 0.0, 0.0, 2.0, 0.0),
    "pixels": (0.0, 0.0, 0.0, 0.5, 0.0),
    "defects": (0.0, 0.0, 0.0, 2.0, 0.0),
    "shapes": (0.1, 0.5, 0.25, 0.0, 0.0),
    "correlations": (0.1, 1.25, 1.5, 0.0, 0.0),
    "waves": (5.0, 1.0, 0.0, 0.0, 0.0),
    "missing": (1.5, 2.0, 2.0, 0.0, 1.0),
    "levels": (0.0, 0.0, 5.0, 0.0, 0.0),
    "repeats": (1.0, 1.25, 2.0, 0.0, 0.25),
    "tails": (0.25, 0.4, 1.5, 0.0, 0.5),
    "relations": (0.1, 0.5, 2.0, 0.0, 0.0),
    "terms": (0.0, 0.0, 4.0, 0.0, 8.0),
    "trees": (0.5, 1.0, 1.5, 0.0, 0.0),
}
_MAX_WAVE_COLUMNS = 10
_MAX_RELATED_COLUMNS = 128
_MAX_JACOBIAN_VALUES = 2**16


def default_members(
    reference: Reference, shared: FittedEncoder | None, jacobians: bool = True
) -> Members:
    """List the thesis's two kernels, whitened and at several scales, and the views."""
    width, encoder = reference.rows.shape[1], None if shared else "standardize"
    first = EncoderKernelMMDTest(
        encoder,
        bandwidth="multiscale",
        n_references=160 if shared else min(160, max(32, 2**20 // width)),
        spectral_filter="ridge",
    )
    if shared is not None:
        latent = shared.engine.codes(reference.head(2)).shape[1]
        jacobians &= latent * width <= _MAX_JACOBIAN_VALUES
    jacobians &= shared is not None
    second = AnisotropicMMDTest(
        encoder,
        bandwidth="multiscale",
        # Local PCA keeps 16 directions in every column for each point.
        n_references=64
        if jacobians
        else min(128, max(8, 2**18 // (latent if shared else width))),
        spectral_filter="ridge",
        covariance="jacobian" if jacobians else "local_pca",
    )
    n_columns = len(reference.categorical)
    possible = {
        "codes": shared is not None,
        "correlations": width > 1,
        "waves": width <= _MAX_WAVE_COLUMNS,
        "missing": reference.chunk.table is not None,
        "terms": bool(reference.chunk.texts),
        "relations": 1 < n_columns <= _MAX_RELATED_COLUMNS,
        **dict.fromkeys(
            ("repeats", "tails", "trees"), n_columns <= MAX_SCANNED_COLUMNS
        ),
    }
    kind = _kind(reference)
    kernels = {"encoder": first, "anisotropic": second}
    return {
        name: (kernels.get(name) or ViewMMDTest(name), weights[kind])
        for name, weights in _WEIGHTS.items()
        if weights[kind] and possible.get(name, True)
    }


def _kind(reference: Reference) -> int:
    """Return the column of `_WEIGHTS` that suits the rows."""
    n_columns, n_texts = len(reference.categorical), len(reference.chunk.texts)
    if reference.layout:
        return 3
    if n_texts == n_columns:
        return 4
    return 2 if n_texts or reference.categorical.any() else int(n_columns > 2)
