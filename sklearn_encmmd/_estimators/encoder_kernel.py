"""The encoder-kernel test."""

import torch

from .._encoders.reference import EncoderLike, Reference, fit_encoder
from .._engine.kernels import EuclideanKernel
from .._engine.references import Distances
from .._seeds import RandomStateLike
from .reference_kernel import ReferenceKernelTest
from .single_kernel import Bandwidth


class EncoderKernelMMDTest(ReferenceKernelTest):
    """Two-sample test on the distances between an encoder's codes.

    Each row x gets an affinity φ(r, x) = exp(−‖f(x) − f(r)‖² / 2σ²) to each reference
    point r. The statistic is the mean over r of the squared difference between the
    samples' mean affinities (Yu, 2023, Algorithm 1). By default, it is combined with
    statistics of narrower affinities, which also see what the encoder discards. The time is
    linear in the rows.

    Parameters
    ----------
    encoder : torch.nn.Module, transformer, callable, str or None, default=None
        The map f from rows to codes. A module is copied, and run in eval mode without
        training. A scikit-learn transformer is cloned and fitted on the reference,
        unless it is in a ``FrozenEstimator``. "passthrough" takes the rows as they are,
        "standardize" scales each column, and None briefly trains an :class:`Autoencoder`. A
        :class:`PretrainedEncoder` takes images or text, and a function takes a batch.
    bandwidth : {"auto", "median", "multiscale", "local"}, float or sequence, default="auto"
        σ. A number is Algorithm 1, and so is "median", at the median distance within the
        reference. A sequence is combined into one p-value; "multiscale" is up to six, from
        near neighbours' distances to the median. With "local", each reference point takes
        its own from its neighbours among the tested rows. "auto" combines the median kernel
        with local ones, and is the most powerful: see :ref:`automatic-bandwidths`. Whatever
        needs a single kernel, such as `transform`, then uses the median one.
    bandwidth_scale : float, default=1.0
        Multiplies every bandwidth. A search over it suits any encoder, whatever the scale
        of its codes.
    mollifier : float or "auto", default="auto"
        Add this multiple of the squared distance between the rows themselves, so that
        affinities also decay along what the encoder discards (the thesis's Remark 16). At
        1, both squared distances have the same median. "auto" is 2 for local bandwidths, and
        else 0. Pass 0 to compare the codes alone.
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
        p-values far below ``1 / n_permutations``; it needs one kernel and no filter.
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
        σ, or each σ. For "auto", it is the median kernel's. For "local", the shape is
        (3, n_references) and the neighbours are those in the reference.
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
        bandwidth: Bandwidth = "auto",
        bandwidth_scale: float = 1.0,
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
        self.bandwidth_scale = bandwidth_scale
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

    def _fit(self, reference: Reference) -> None:
        self.encoder_, encoder = fit_encoder(self.encoder, reference)
        points = reference.points(self.n_references)
        kernel = EuclideanKernel.at(encoder.codes(points))
        self._keep_kernel(Distances(encoder, kernel, 0.0), points, reference)
