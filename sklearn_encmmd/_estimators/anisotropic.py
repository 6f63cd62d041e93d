"""The anisotropic test."""

import numpy as np
import torch

from .._checks import check_option
from .._encoders.pretrained import ModelCodes
from .._encoders.reference import EncoderLike, Reference, fit_encoder
from .._engine.anisotropic import JacobianKernel, local_whitening
from .._engine.codes import Encoder
from .._engine.references import Distances
from .._run.diagnostics import warn_if_flat
from .._run.learning import Needs
from .._seeds import RandomStateLike
from .reference_kernel import ReferenceKernelTest
from .single_kernel import Bandwidth

_LOCAL_PCA_ROWS = 2048
_LOCAL_PCA_VALUES = 2**23


class AnisotropicMMDTest(ReferenceKernelTest):
    """Two-sample test on distances through an encoder's Jacobians.

    Each row x gets an affinity a(r, x) = exp(−‖J(r)(x − r)‖² / 2σ²) to each reference
    point r, where J(r) is the encoder's Jacobian there. The statistic is the mean over r
    of the squared difference between the samples' mean affinities (Yu, 2023, Algorithm
    1). By default, it is combined with statistics of narrower affinities, which also see
    along the Jacobians' null spaces. The Jacobians are computed in `fit`, after which the
    encoder is never run.

    Parameters
    ----------
    encoder : torch.nn.Module, transformer, callable, str or None, default=None
        The map f from rows to codes, as for :class:`EncoderKernelMMDTest`. For Jacobians, a
        transformer must be an :class:`Autoencoder` or linear, as PCA is, or a
        :class:`PretrainedEncoder` of images. The last one's Jacobians are kept within 256 MB,
        by projecting its codes and by using fewer reference points.
    bandwidth, bandwidth_scale, mollifier, n_references, spectral_filter : optional
        As for :class:`EncoderKernelMMDTest`. A number or "median" as the bandwidth gives
        Algorithm 1 alone.
    covariance : {"jacobian", "local_pca"}, default="jacobian"
        "local_pca" replaces J(r) with a map that whitens the neighbours of r, within at
        most 16 principal components (Cheng, Cloninger and Coifman, 2020). It works on
        the codes of an encoder that you give, which is then run by `test` too, and on
        the rows themselves if `encoder` is None.
    calibration, n_permutations, alpha, device, n_jobs, random_state, verbose : optional
        As for :class:`EncoderKernelMMDTest`.

    Attributes
    ----------
    encoder_ : torch.nn.Module, transformer or str
        The fitted encoder, or the copy of a module.
    references_ : ndarray of shape (n_references, ...)
        The reference points.
    bandwidth_ : float or ndarray
        σ, or each σ. For "auto", it is the median kernel's. For "local", the shape is
        (3, n_references) and the neighbours are those in the reference.
    jacobians_ : ndarray of shape (n_references, n_latent, n_features)
        J(r) for each reference point, or with "local_pca" the map that replaces it,
        which acts on the codes if there is an encoder.
    n_features_in_ : int
        The number of values in a row.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if `fit` saw any.

    See Also
    --------
    EncoderKernelMMDTest : The test that this one approximates at small bandwidths.

    Examples
    --------
    >>> import numpy as np, torch
    >>> from sklearn_encmmd import AnisotropicMMDTest
    >>> module = torch.nn.Sequential(torch.nn.Linear(10, 3), torch.nn.Tanh())
    >>> reference, X, Y = np.random.default_rng(0).normal(size=(3, 300, 10))
    >>> test = AnisotropicMMDTest(module, n_references=50).fit(reference)
    >>> test.jacobians_.shape
    (50, 3, 10)
    >>> test.test(X, 2 * Y).reject
    True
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
        covariance: str = "jacobian",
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
        self.covariance = covariance
        self.calibration = calibration
        self.n_permutations = n_permutations
        self.alpha = alpha
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, reference: Reference) -> None:
        if self.covariance == "local_pca":
            is_unset = self.encoder is None and reference.shared is None
            given = "passthrough" if is_unset else self.encoder
            self.encoder_, encoder = fit_encoder(given, reference)
            points = reference.points(self.n_references)
            affordable = max(256, _LOCAL_PCA_VALUES // encoder.codes(points).shape[1])
            neighbours = encoder.codes(reference.head(min(_LOCAL_PCA_ROWS, affordable)))
            maps = local_whitening(encoder.codes(points), neighbours)
        else:
            self.encoder_, linearised = fit_encoder(self.encoder, reference)
            count = len(reference.index[: self.n_references])
            if isinstance(linearised, ModelCodes):
                linearised, count = linearised.affordable(reference.chunk, count)
            points = reference.points(count)
            # This refuses a code that is not finite, which may still have a gradient.
            linearised.codes(points)
            maps = linearised.jacobians(points, reference.resources.verbose)
            warn_if_flat(maps)
            self._linearised, encoder = linearised, Encoder()
        kernel = JacobianKernel.at(encoder.codes(points), maps)
        self._keep_kernel(Distances(encoder, kernel, 0.0), points, reference)

    @property
    def _needs(self) -> Needs:
        return super()._needs._replace(jacobians=self.covariance == "jacobian")

    def _takes_encoder(self, offered: EncoderLike, reference: Reference) -> bool:
        is_wanted = self.covariance == "jacobian" or offered is not None
        return self.encoder is None and is_wanted

    @property
    def jacobians_(self) -> np.ndarray:
        kernel = self._distances.kernel
        assert isinstance(kernel, JacobianKernel)
        maps = kernel.jacobians.numpy()
        return np.broadcast_to(maps, (len(self.references_), *maps.shape[1:]))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_option("covariance", self.covariance, ("jacobian", "local_pca"))
