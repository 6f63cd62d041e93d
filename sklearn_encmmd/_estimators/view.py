"""A test of one view of the rows. The default test is mostly made of these."""

import torch

from .._checks import check_option
from .._data.schema import ImageLayout
from .._encoders.autoencoder import Autoencoder
from .._encoders.reference import (
    EncoderLike,
    FittedEncoder,
    Reference,
    fit_encoder,
    unfrozen,
)
from .._engine.codes import Encoder
from .._engine.comparison import Plan
from .._engine.pool import Pool
from .._members.member import MEMBERS, Sources, has_images
from .._members.summaries import ReconstructionError
from .._seeds import RandomStateLike
from .base import BaseMMDTest


class ViewMMDTest(BaseMMDTest):
    """Two-sample test that looks for one kind of change.

    A view is a set of features, such as the columns' ranks or an image's edges, with a
    statistic that suits them. It is learned from the pooled samples, without their labels,
    when `test` is called; only "trees" trains on some of them with their labels. Views are
    made to be members of an :class:`AggregatedMMDTest`.

    Parameters
    ----------
    view : str, default="ranks"
        What to compare; :ref:`default-members` lists and describes the views. Most take any
        rows. "missing" and "levels" need a data frame, "terms" needs text, "sizes" needs
        image files, and "edges", "summaries", "measures", "pixels" and "defects" need
        images.
    encoder : torch.nn.Module, transformer, callable, str or None, default=None
        As for :class:`EncoderKernelMMDTest`. It is used by "codes", "rows",
        "neighbourhoods" and "summaries". None trains an :class:`Autoencoder` briefly for
        "codes", and on images for the last two.
    calibration : {"auto", "permutation", "binned"}, default="auto"
        "permutation" permutes rows. "binned" permutes about 512 bins of rows, which is
        as exact and far cheaper on large samples. "auto" uses bins above 4,096 rows.
    n_permutations, alpha, device, n_jobs, random_state, verbose : optional
        As for :class:`EncoderKernelMMDTest`.

    Attributes
    ----------
    encoder_ : torch.nn.Module, transformer, str or None
        The fitted encoder, if there is one.
    n_features_in_ : int
        The number of values in a row.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if `fit` saw any.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import ViewMMDTest, two_sample_test
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 200, 5))
    >>> Y[:, 0] = (Y[:, 0] + Y[:, 1]) / np.sqrt(2)
    >>> two_sample_test(X, Y, ViewMMDTest("correlations"), random_state=0).reject
    True
    >>> two_sample_test(X, Y, ViewMMDTest("means"), random_state=0).reject
    False
    """

    def __init__(
        self,
        view: str = "ranks",
        *,
        encoder: EncoderLike = None,
        calibration: str = "auto",
        n_permutations: int = 999,
        alpha: float = 0.05,
        device: str | torch.device | None = None,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
    ):
        self.view = view
        self.encoder = encoder
        self.calibration = calibration
        self.n_permutations = n_permutations
        self.alpha = alpha
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, reference: Reference) -> None:
        member = MEMBERS[self.view]
        if member.applies is has_images and not has_images(reference):
            raise ValueError(
                f"view={self.view!r} needs images of at least 4 × 4 pixels, but the rows "
                f"have shape {reference.row_shape}. Reshape flat images, or choose "
                "another view."
            )
        needed = member.needs_encoder(reference)
        fitted = fit_view_encoder(self.encoder, reference, needed)
        self.encoder_: EncoderLike = fitted and fitted.public
        self._keep_sources(reference.layout, fitted.engine if fitted else None)

    def _keep_sources(self, layout: ImageLayout | None, engine: Encoder | None) -> None:
        error = None
        if engine and isinstance(trained := unfrozen(self.encoder_), Autoencoder):
            error = ReconstructionError(engine, trained.encoder_, trained.decoder_)
        self._sources = Sources(layout, engine, error)

    def _plan(self, pool: Pool) -> Plan:
        plan = MEMBERS[self.view].plan
        assert plan is not None
        assert self._sources is not None
        return plan(pool, self._sources)

    def _takes_encoder(self, offered: EncoderLike, reference: Reference) -> bool:
        return self.encoder is None and (
            offered is not None or MEMBERS[self.view].needs_encoder(reference)
        )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_option("view", self.view, sorted(n for n, m in MEMBERS.items() if m.plan))
        check_option("calibration", self.calibration, ("auto", "permutation", "binned"))


def fit_view_encoder(
    encoder: EncoderLike, reference: Reference, needed: bool
) -> FittedEncoder | None:
    """Fit the encoder that was given, or else an autoencoder if one is `needed`."""
    if encoder is None and reference.shared is None and not needed:
        return None
    return fit_encoder(encoder, reference, epochs=8, batch_size=64)
