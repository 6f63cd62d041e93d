"""The members of `AggregatedMMDTest` when none are given."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from sklearn.frozen import FrozenEstimator

from .._backend.encoders import Encoder, NoJacobiansError
from .._backend.images import ImageLayout
from .._backend.pool import Pool
from .._representations.autoencoder import Autoencoder
from .._representations.encoding import Fitted, Reference, fit_encoder
from .._representations.views import plans as portfolio
from .._representations.views.columns import Standardised
from .._representations.views.pictures import ReconstructionError
from .anisotropic import AnisotropicMMDTest
from .base import BaseMMDTest
from .encoder_kernel import EncoderKernelMMDTest

_TRAINING_ROWS = 5000
_EPOCHS = 8
_MAX_JACOBIAN_VALUES = 2**16
_MIN_SIDE = 4


@dataclass(frozen=True)
class DefaultMembers:
    """What kind of data this is, and the encoder that the members share."""

    layout: ImageLayout | None
    encoder: Fitted | None

    @classmethod
    def learn(cls, encoder: Any, reference: Reference) -> "DefaultMembers":
        layout = ImageLayout.from_shape(reference.row_shape)
        if len(reference.row_shape) == 1:
            layout = ImageLayout.guess(torch.from_numpy(reference.rows[:128]))
        if layout is not None and min(layout.height, layout.width) < _MIN_SIDE:
            layout = None
        if encoder is None and layout is None:
            return cls(None, None)
        if encoder is None:
            assert layout is not None
            # Brief training is enough here, as other members cover what it misses.
            encoder = Autoencoder(
                image_shape=layout.shape if len(reference.row_shape) == 1 else None,
                max_epochs=_EPOCHS,
                early_stopping=False,
                device=str(reference.resources.device),
                verbose=reference.resources.verbose,
            )
            reference = reference.first(_TRAINING_ROWS)
        return cls(layout, Fitted(*fit_encoder(encoder, reference)))

    @property
    def weights(self) -> list[float]:
        """The weights of `fit_tests`, on the scale of the portfolio's."""
        return [1.5, 0.5]

    def fit_tests(self, reference: Reference) -> dict[str, BaseMMDTest]:
        """Fit the thesis's two kernels, whitened and at several scales."""
        shared = self.encoder or Fitted(
            "passthrough", Standardised.learn(reference.head(2048))
        )
        options: dict[str, Any] = {
            "bandwidth": "multiscale",
            "spectral_filter": "ridge",
        }
        encoder = EncoderKernelMMDTest(n_references=160, **options)
        encoder._fit_as_member("encoder", reference, shared)

        latent = shared.core.codes(reference.head(2)).shape[1]
        size = latent * math.prod(reference.row_shape)
        if self.encoder is not None and size <= _MAX_JACOBIAN_VALUES:
            test = AnisotropicMMDTest(n_references=64, **options)
            try:
                test._fit_as_member("anisotropic", reference, shared)
                return {"encoder": encoder, "anisotropic": test}
            except NoJacobiansError:
                pass  # local PCA needs only the codes
        test = AnisotropicMMDTest(n_references=128, covariance="local_pca", **options)
        test._fit_as_member("anisotropic", reference, shared)
        return {"encoder": encoder, "anisotropic": test}

    def from_pool(self, pool: Pool) -> portfolio.Members:
        """Prepare the members that learn only from the samples."""
        if self.layout is None or self.encoder is None:
            return portfolio.table_members(
                pool, self.encoder.core if self.encoder else None
            )
        return portfolio.image_members(
            pool, self.layout, self.encoder.core, self.error()
        )

    def error(self) -> Encoder | None:
        """Return the reconstruction error, if the encoder is an autoencoder."""
        assert self.encoder is not None
        public = self.encoder.public
        trained = public.estimator if isinstance(public, FrozenEstimator) else public
        if not isinstance(trained, Autoencoder):
            return None
        return ReconstructionError(
            self.encoder.core, trained.encoder_, trained.decoder_
        )
