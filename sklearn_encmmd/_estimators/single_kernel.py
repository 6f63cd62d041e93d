"""What the three tests of a single kernel share."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from .._checks import check_bandwidth, check_between, check_option
from .._encoders.reference import Reference
from .._engine.kernels import median_bandwidth, multiscale_bandwidths
from .._engine.pool import Chunk
from .._engine.readouts import SPECTRAL_FILTERS
from .._engine.references import Distances, FittedKernel
from .._run import diagnostics
from .._run.learning import Test
from .base import BaseMMDTest
from .local import LocalScales

Bandwidth = float | str | Sequence[float]

BANDWIDTH_ROWS = 512
_WIDEST = 1e152  # in the kernel's unit; the square of a wider bandwidth would overflow


class SingleKernelTest(BaseMMDTest):
    """A test of distances to reference points, at one or more bandwidths."""

    bandwidth: Bandwidth
    bandwidth_scale: float
    spectral_filter: str | None
    _RULES: ClassVar[tuple[str, ...]] = ("median", "multiscale")
    _PAIRWISE: ClassVar[bool] = False

    def _keep_kernel(
        self, exact: Distances, points: Chunk, reference: Reference
    ) -> None:
        """Choose the bandwidths for some distances to the points, and store all three."""
        self.references_ = points.rows.reshape(-1, *reference.row_shape)
        rows = reference.head(BANDWIDTH_ROWS)
        diagnostics.warn_if_collapsed(exact.encoder, rows, "the reference")
        bandwidths, resolution = _choose_bandwidths(
            self.bandwidth, self.bandwidth_scale, exact, rows
        )
        self.bandwidth_ = bandwidths if bandwidths.ndim else float(bandwidths)
        self._distances = exact.resolving(resolution)

    @property
    def _rule(self) -> str | None:
        """The name of the rule for the bandwidth, or None if numbers were given."""
        return self.bandwidth if isinstance(self.bandwidth, str) else None

    @property
    def _bandwidths(self) -> list[float]:
        """Each σ; of local ones, the median over the points."""
        sigmas = np.atleast_1d(self.bandwidth_)
        return np.median(sigmas.reshape(len(sigmas), -1), axis=1).tolist()

    @property
    def _is_adaptive(self) -> bool:
        """Whether `test` takes bandwidths from the samples, so that none is too narrow."""
        return self._rule in ("auto", "local") and self.calibration != "asymptotic"

    @property
    def _kernel(self) -> FittedKernel:
        parts = self._distances, self._bandwidths, self.references_
        return FittedKernel(*parts, self._PAIRWISE, self._is_adaptive)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_bandwidth(self.bandwidth, self._RULES)
        check_between("bandwidth_scale", self.bandwidth_scale, 1e-12, 1e12)
        check_option("spectral_filter", self.spectral_filter, SPECTRAL_FILTERS)
        if self.calibration == "asymptotic" and not self._has_one_kernel():
            raise ValueError(
                "calibration='asymptotic' needs a single bandwidth and "
                "spectral_filter=None. Use calibration='auto' to combine statistics."
            )

    def _has_one_kernel(self) -> bool:
        """Tell whether one plain MMD² can stand for the test."""
        is_one = self._rule in ("auto", "median", None) and np.size(self.bandwidth) == 1
        return is_one and self.spectral_filter is None


def single_kernel(test: Test, purpose: str) -> dict[str, object]:
    """Return the options under which a test is one plain MMD², or refuse it."""
    if not (isinstance(test, SingleKernelTest) and test._has_one_kernel()):
        raise ValueError(
            f"{purpose} needs a single kernel: a GaussianMMDTest, EncoderKernelMMDTest or "
            f"AnisotropicMMDTest with one bandwidth and spectral_filter=None. Got {test!r}."
        )
    return {"bandwidth": "median"} if test._rule == "auto" else {}


def _choose_bandwidths(
    bandwidth: Bandwidth, scale: float, distances: Distances, rows: Chunk
) -> tuple[np.ndarray, float]:
    """Return each σ, and in the kernel's unit the narrowest that a test will use."""
    unit = distances.kernel.unit
    if not isinstance(bandwidth, str):
        sigmas = np.array(bandwidth, dtype=float)
    elif bandwidth == "local":
        sigmas = unit * LocalScales.learn(distances, rows).scales.sqrt().cpu().numpy()
    else:
        rule = multiscale_bandwidths if bandwidth == "multiscale" else median_bandwidth
        sigmas = unit * np.asarray(rule(distances(rows)))
    sigmas = np.asarray(scale * sigmas)
    if sigmas.max() / _WIDEST > unit:
        raise ValueError(
            f"bandwidth={sigmas.max():g} is too large to compute with, as the rows are "
            f"about {unit:.3g} apart. Use bandwidth='median', or a number of that order."
        )
    if isinstance(bandwidth, str) and bandwidth == "auto":
        local = LocalScales.learn(distances, rows, scale)
        return sigmas, float(local.scales.min().sqrt())
    return sigmas, float(sigmas.min()) / unit
