"""The Gaussian test, the baseline."""

import torch

from .._backend.encoders import Encoder
from .._backend.parameters import RandomStateLike
from .._backend.pool import Chunk, Pool
from .._kernels.euclidean import EuclideanKernel, Kernel
from .._representations.encoding import fit_encoder
from .._representations.reference import EncoderLike, Reference
from .._statistics.comparison import Plan
from .._statistics.gaussian import gaussian_statistics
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
        The map f from rows to codes. A module is copied, and run in eval mode without
        training. A scikit-learn transformer is cloned and fitted on the reference,
        unless it is in a ``FrozenEstimator``. "passthrough" takes the rows as they are,
        "standardize" scales each column, and None trains an :class:`Autoencoder`. A
        :class:`PretrainedEncoder` takes images or text, and a function takes a batch.
    bandwidth : float, sequence of float, "median" or "multiscale", default="median"
        σ. "median" is the median distance within the reference. A sequence is combined
        into one p-value; "multiscale" is up to six, from near neighbours' distances to
        the median.
    spectral_filter : {None, "ridge", "truncate"}, default=None
        Whiten the features with their pooled covariance, so that directions of small
        variance count too. "ridge" regularises it, and "truncate" keeps its leading
        eigenvectors. Each combines a few strengths into one p-value.
        The features are the kernel's projection on up to 512 rows of the pool.
    calibration : {"auto", "permutation", "binned", "asymptotic"}, default="auto"
        How to get the null distribution. "permutation" permutes rows. "binned" permutes
        about 512 bins of rows, which is as exact and far cheaper on large samples.
        "auto" uses bins above 4,096 rows. "asymptotic" is approximate, but reaches
        p-values far below ``1 / n_permutations``; it needs one bandwidth and no filter.
    n_permutations : int, default=999
        How many splits to draw. If there are no more than that, all are evaluated.
    alpha : float, default=0.05
        The level at which to reject.
    device : str, torch.device or None, default=None
        Where to compute: "cpu" (None), "cuda" or "mps". Fitted state is kept on the CPU.
    n_jobs : int or None, default=None
        How many joblib workers share the permutations, and the encoding of large
        samples. It does not change the result.
    random_state : int, RandomState, Generator or None, default=None
        Seeds `fit` and `test`.
    verbose : int, default=0
        Show progress.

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

    def __init__(
        self,
        encoder: EncoderLike = "passthrough",
        *,
        bandwidth: Bandwidth = "median",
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
        self.spectral_filter = spectral_filter
        self.calibration = calibration
        self.n_permutations = n_permutations
        self.alpha = alpha
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit_kernel(
        self, reference: Reference, points: Chunk
    ) -> tuple[Encoder, Kernel]:
        self.encoder_, encoder = fit_encoder(self.encoder, reference)
        return encoder, EuclideanKernel.at(encoder.codes(points))

    def _plan(self, pool: Pool) -> Plan:
        n_landmarks = None if self.spectral_filter is None else _LANDMARKS
        return Plan(
            gaussian_statistics(
                self._distances.encoder,
                self._bandwidths,
                pool,
                self.spectral_filter,
                n_landmarks,
            )
        )

    def _nearby(self, pool: Pool) -> torch.Tensor:
        # This kernel joins the tested rows to each other, not to the reference.
        codes = self._distances.encoder.codes(pool.pilot)
        kernel = EuclideanKernel.at(codes[:32])
        squares = kernel(codes[:512], min(self._bandwidths) / kernel.unit)
        return squares.double() * (kernel.unit / self._distances.kernel.unit) ** 2

    def _rows_wanted(self, available: int) -> int:
        return _POINTS
