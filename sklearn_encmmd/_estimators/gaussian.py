"""The Gaussian test, the baseline."""

import torch

from .._encoders.reference import EncoderLike, Reference, fit_encoder
from .._engine.comparison import Plan
from .._engine.kernels import EuclideanKernel
from .._engine.pool import Pool
from .._engine.references import Distances, gaussian_statistics
from .._run.learning import Needs
from .._seeds import RandomStateLike
from .single_kernel import Bandwidth, SingleKernelTest

_POINTS = 128
_LANDMARKS = 512


class GaussianMMDTest(SingleKernelTest):
    """The classical kernel two-sample test.

    The statistic is the biased MMD² of k(x, y) = exp(−‖f(x) − f(y)‖² / 2σ²) (Gretton et
    al., 2012). It takes time quadratic in the rows.

    Parameters
    ----------
    encoder : torch.nn.Module, transformer, callable, str or None, default="passthrough"
        The map f from rows to codes, as for :class:`EncoderKernelMMDTest`. "passthrough"
        takes the rows as they are, and "standardize" scales each column.
    bandwidth : float, sequence of float, "median" or "multiscale", default="median"
        σ. "median" is the median distance within the reference. A sequence is combined
        into one p-value; "multiscale" is up to six, from near neighbours' distances to
        the median.
    bandwidth_scale, spectral_filter : optional
        As for :class:`EncoderKernelMMDTest`. A filter's features are the kernel's projection
        on up to 512 rows of the pool.
    calibration, n_permutations, alpha, device, n_jobs, random_state, verbose : optional
        As for :class:`EncoderKernelMMDTest`.

    Attributes
    ----------
    encoder_ : torch.nn.Module, transformer or str
        The fitted encoder, or the copy of a module.
    references_ : ndarray of shape (n_references, ...)
        Up to 128 rows that set the bandwidth, and locate differences in `explain`.
    bandwidth_ : float or ndarray
        σ, or each σ.
    n_features_in_ : int
        The number of values in a row.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if `fit` saw any.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import GaussianMMDTest
    >>> reference, X, Y = np.random.default_rng(0).normal(size=(3, 200, 5))
    >>> test = GaussianMMDTest(random_state=0).fit(reference)
    >>> test.test(X, Y).reject, test.test(X, Y + 0.5).reject
    (False, True)
    """

    _PAIRWISE = True

    def __init__(
        self,
        encoder: EncoderLike = "passthrough",
        *,
        bandwidth: Bandwidth = "median",
        bandwidth_scale: float = 1.0,
        spectral_filter: str | None = None,
        calibration: str = "auto",
        n_permutations: int = 999,
        alpha: float = 0.05,
        device: str | torch.device | None = None,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
    ):
        self.encoder = encoder
        self.bandwidth = bandwidth
        self.bandwidth_scale = bandwidth_scale
        self.spectral_filter = spectral_filter
        self.calibration = calibration
        self.n_permutations = n_permutations
        self.alpha = alpha
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, reference: Reference) -> None:
        self.encoder_, encoder = fit_encoder(self.encoder, reference)
        points = reference.points(_POINTS)
        kernel = EuclideanKernel.at(encoder.codes(points))
        self._keep_kernel(Distances(encoder, kernel, 0.0), points, reference)

    @property
    def _needs(self) -> Needs:
        return Needs(_POINTS)

    def _plan(self, pool: Pool) -> Plan:
        encoder, whitening = self._distances.encoder, self.spectral_filter
        n_landmarks = _LANDMARKS if whitening else None
        return Plan(
            gaussian_statistics(encoder, self._bandwidths, pool, whitening, n_landmarks)
        )
