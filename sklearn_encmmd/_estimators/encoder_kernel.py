"""The encoder-kernel test."""

import torch

from .._backend.encoders import Encoder
from .._backend.parameters import RandomStateLike
from .._backend.pool import Chunk
from .._kernels.euclidean import EuclideanKernel, Kernel
from .._representations.encoding import fit_encoder
from .._representations.reference import EncoderLike, Reference
from .single_kernel import Bandwidth, ReferenceKernelTest


class EncoderKernelMMDTest(ReferenceKernelTest):
    """Two-sample test on the distances between an encoder's codes.

    Each row x gets an affinity φ(r, x) = exp(−‖f(x) − f(r)‖² / 2σ²) to each reference
    point r. The statistic is the mean over r of the squared difference between the
    samples' mean affinities (Yu, 2023, Algorithm 1). It is sensitive to what the encoder
    keeps and blind to what it discards, and takes time linear in the rows.

    Parameters
    ----------
    encoder : torch.nn.Module, transformer, callable, str or None, default=None
        The map f from rows to codes. A module is copied, and run in eval mode without
        training. A scikit-learn transformer is cloned and fitted on the reference,
        unless it is in a ``FrozenEstimator``. "passthrough" takes the rows as they are,
        "standardize" scales each column, and None trains an :class:`Autoencoder`. A
        :class:`PretrainedEncoder` takes images or text, and a function takes a batch.
    bandwidth : float, sequence, "median", "multiscale" or "local", default="median"
        σ. "median" is the median distance within the reference. A sequence is combined
        into one p-value; "multiscale" is up to six, from near neighbours' distances to
        the median. "local" is the most powerful: each reference point takes its distances
        to its 4th, 16th and 64th neighbours among the tested rows, and the affinities are
        whitened. See :ref:`local-bandwidths`.
    mollifier : float or "auto", default="auto"
        Add this multiple of the squared distance between the rows themselves, so that
        affinities also decay along what the encoder discards (the thesis's Remark 16). At
        1, both squared distances have the same median. "auto" is 2 if `bandwidth` is
        "local", and else 0.
    n_references : int or None, default=256
        How many rows of the reference become reference points. None means all.
    spectral_filter : {None, "ridge", "truncate"}, default=None
        Whiten the features with their pooled covariance, so that directions of small
        variance count too. "ridge" regularises it, and "truncate" keeps its leading
        eigenvectors. Each combines a few strengths into one p-value.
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
        The reference points.
    bandwidth_ : float or ndarray
        σ, or each σ. For "local", the shape is (3, n_references) and the neighbours are those
        in the reference; `transform` uses these.
    n_features_in_ : int
        The number of values in a row.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if `fit` saw any.

    See Also
    --------
    AnisotropicMMDTest : The same, with the encoder linearised at each reference point.
    AggregatedMMDTest : Several tests at once, for when the kind of change is unknown.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.decomposition import PCA
    >>> from sklearn_encmmd import EncoderKernelMMDTest
    >>> images, digits = load_digits(return_X_y=True)
    >>> test = EncoderKernelMMDTest(PCA(8), random_state=0).fit(images[:900])
    >>> images, digits = images[900:], digits[900:]
    >>> test.test(images[digits == 3], images[digits == 8]).pvalue
    0.001
    """

    def __init__(
        self,
        encoder: EncoderLike = None,
        *,
        bandwidth: Bandwidth = "median",
        mollifier: float | str = "auto",
        n_references: int | None = 256,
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
        self.mollifier = mollifier
        self.n_references = n_references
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
