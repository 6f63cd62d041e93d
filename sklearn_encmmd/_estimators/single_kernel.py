"""What the three tests of a single kernel share."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._backend.encoders import Encoder
from .._backend.modes import full_precision
from .._backend.parameters import check_bandwidth, check_count, check_option, is_real
from .._backend.pool import Chunk, Pool
from .._backend.seeds import Seed
from .._kernels.bandwidth import median_bandwidth, multiscale_bandwidths
from .._kernels.euclidean import Kernel
from .._representations.fitting import read_like_fit
from .._representations.reference import Reference
from .._representations.views.local import LocalScales, local_statistics
from .._run import diagnostics
from .._run.test import Test
from .._statistics.comparison import Plan
from .._statistics.fitted import FittedKernel
from .._statistics.readouts import SPECTRAL_FILTERS
from .._statistics.references import Distances, Mollified, reference_statistics
from .base import BaseMMDTest

Bandwidth = float | str | Sequence[float]

_BANDWIDTH_ROWS = 512
_LOCAL_MOLLIFIER = 2.0
_WIDEST = 1e152  # in the kernel's unit; the square of a wider bandwidth would overflow


class SingleKernelTest(BaseMMDTest):
    """A test of distances to reference points, at one or more bandwidths."""

    bandwidth: Bandwidth
    spectral_filter: str | None
    _RULES: ClassVar[tuple[str, ...]] = ("median", "multiscale")

    @abstractmethod
    def _fit_kernel(
        self, reference: Reference, points: Chunk
    ) -> tuple[Encoder, Kernel]:
        """Set `encoder_`; return the kernel, and the encoder whose codes it takes."""

    def _fit(self, reference: Reference) -> None:
        count = min(self._rows_wanted(len(reference.rows)), len(reference.rows))
        reference, count = self._afford(reference, count)
        points = reference.select(np.argsort(reference.index[:count]))
        self.references_ = points.rows.reshape(-1, *reference.row_shape)
        encoder, kernel = self._fit_kernel(reference, points)

        rows = reference.head(_BANDWIDTH_ROWS)
        diagnostics.warn_if_collapsed(encoder, rows, "the reference")
        exact = self._mollify(Distances(encoder, kernel, 0.0), points, rows)
        if not isinstance(self.bandwidth, str):
            bandwidths = np.array(self.bandwidth, dtype=float)
            if bandwidths.max() / _WIDEST > kernel.unit:
                raise ValueError(
                    f"bandwidth={bandwidths.max():g} is too large to compute with, as the "
                    f"rows are about {kernel.unit:.3g} apart. Use bandwidth='median', or a "
                    "number of that order."
                )
        elif self.bandwidth == "local":
            scales = LocalScales.learn(exact, rows).scales
            bandwidths = kernel.unit * scales.sqrt().cpu().numpy()
        else:
            is_median = self.bandwidth == "median"
            rule = median_bandwidth if is_median else multiscale_bandwidths
            bandwidths = kernel.unit * np.asarray(rule(exact(rows)))
        self.bandwidth_ = bandwidths if bandwidths.ndim else float(bandwidths)
        self._distances = exact.resolving(bandwidths.min() / kernel.unit)

    def _afford(self, reference: Reference, count: int) -> tuple[Reference, int]:
        """Return what to learn from, and how many reference points fit in memory."""
        return reference, count

    def _mollify(self, distances: Distances, points: Chunk, rows: Chunk) -> Distances:
        return distances

    @property
    def _is_local(self) -> bool:
        return np.ndim(self.bandwidth_) == 2

    @property
    def _bandwidths(self) -> list[float]:
        """Each σ; of local ones, the median over the points."""
        if self._is_local:
            return np.median(self.bandwidth_, axis=1).tolist()
        return np.atleast_1d(self.bandwidth_).tolist()

    def _kernels(self) -> dict[str, FittedKernel]:
        pairwise = not isinstance(self, ReferenceKernelTest)
        return {
            "": FittedKernel(
                self._distances, self._bandwidths, self.references_, pairwise
            )
        }

    def _diagnose(self, pool: Pool) -> None:
        encoder = self._distances.encoder
        collapsed = diagnostics.warn_if_collapsed(encoder, pool.pilot, "the rows")
        if not (collapsed or self._is_local):
            unit, widest = self._distances.kernel.unit, max(self._bandwidths)
            diagnostics.warn_if_too_narrow(self._nearby(pool), unit, widest)

    def _nearby(self, pool: Pool) -> torch.Tensor:
        """Return the squared distances over which the kernel has to reach."""
        return self._distances(pool.pilot)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_bandwidth(self.bandwidth, self._RULES)
        check_option("spectral_filter", self.spectral_filter, SPECTRAL_FILTERS)
        if self.calibration == "asymptotic" and not self._is_single():
            raise ValueError(
                "calibration='asymptotic' needs a single bandwidth and "
                "spectral_filter=None. Use calibration='auto' to combine statistics."
            )

    def _is_single(self) -> bool:
        """Tell whether the test has one statistic, and that a plain MMD²."""
        if isinstance(self.bandwidth, str):
            return self.spectral_filter is None and self.bandwidth == "median"
        return self.spectral_filter is None and np.size(self.bandwidth) == 1


class ReferenceKernelTest(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, SingleKernelTest
):
    """A test whose kernel is the dot product of affinities to reference points."""

    n_references: int | None
    mollifier: float | str
    _RULES = ("median", "multiscale", "local")

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Map rows to features whose dot products are the kernel.

        Parameters
        ----------
        X : array-like of shape (n_rows, ...)
            Rows like those of the reference.

        Returns
        -------
        ndarray of shape (n_rows, n_references × n_bandwidths), float32
            The affinities to the reference points, over the square root of their
            number. Several bandwidths lie side by side, and give the mean of their
            kernels. `spectral_filter` is not applied, as it depends on the samples.
        """
        check_is_fitted(self)
        data, device = (
            read_like_fit(self, X, self._memory.schema),
            self._resources().device,
        )
        (sample,) = self._encode([data], Seed(0))
        features = np.empty((len(sample), self._n_features_out), np.float32)
        sigmas = torch.tensor(np.atleast_1d(self.bandwidth_), device=device)
        sigmas /= self._distances.kernel.unit
        with full_precision(device):
            for index in sample.slices():
                squares = self._distances(Chunk.read(sample, index, device)).double()
                exponents = torch.cat(
                    [squares / sigma / (-2 * sigma) for sigma in sigmas], 1
                )
                # Subnormal features would slow whatever comes next in a pipeline.
                affinities = exponents.exp().masked_fill_(exponents < -70, 0)
                features[index] = affinities.cpu().numpy() / np.sqrt(features.shape[1])
        return features

    def _plan(self, pool: Pool) -> Plan:
        readout = SPECTRAL_FILTERS[self.spectral_filter]
        whitened = self.spectral_filter is not None
        if self._is_local:
            return Plan(
                local_statistics(self._distances, readout if whitened else None, pool)
            )
        return Plan(
            reference_statistics(
                self._distances, self._bandwidths, readout, pool, whitened
            )
        )

    def _mollify(self, distances: Distances, points: Chunk, rows: Chunk) -> Distances:
        is_local = isinstance(self.bandwidth, str) and self.bandwidth == "local"
        strength = self.mollifier
        if isinstance(strength, str):
            strength = _LOCAL_MOLLIFIER * is_local
        return (
            Mollified.of(distances, points, rows, strength) if strength else distances
        )

    def _rows_wanted(self, available: int) -> int:
        return self.n_references or available

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count("n_references", self.n_references, or_none=True)
        strength = self.mollifier
        if not (0 <= strength < 1e12 if is_real(strength) else str(strength) == "auto"):
            raise ValueError(
                f"mollifier must be 'auto' or a number from 0 to 1e12; got {strength!r}."
            )

    @property
    def _n_features_out(self) -> int:
        return len(self.references_) * len(self._bandwidths)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def require_single_kernel(test: Test, purpose: str) -> None:
    """Refuse a test whose statistic is not one plain MMD²."""
    if not (isinstance(test, SingleKernelTest) and test._is_single()):
        raise ValueError(
            f"{purpose} needs a single kernel: a GaussianMMDTest, EncoderKernelMMDTest or "
            f"AnisotropicMMDTest with one bandwidth and spectral_filter=None. Got {test!r}."
        )
