"""An autoencoder as a scikit-learn transformer."""

import copy
import math
from collections.abc import Callable
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from .._checks import check_between, check_count, check_flag, is_integer
from .._data.arrays import require_row_shape
from .._data.reading import read
from .._data.sample import Sample
from .._data.schema import ImageLayout, Schema
from .._engine.devices import CPU, make_resources, resolve_device, with_float64
from .._seeds import RandomStateLike, Seed, make_seed
from .._torch_modes import full_precision
from .fingerprints import Fingerprints
from .networks import ScaledEncoder, build_networks, train
from .transformers import all_or_nothing, read_like_fit, record_input

_AUTO_STEPS = 2000


class Autoencoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Learn low-dimensional codes by reconstructing the data.

    Images get the thesis's network: three convolutions of stride 2 with 8, 16 and 32
    channels (more for larger images), then a dense layer of 128 units. Tables get dense
    layers of 128 and 64 units. All activations are ELUs, so the Jacobians are
    continuous. Pixels are scaled to 0–1 and columns standardised inside the network:
    pass the data in its own units.

    Parameters
    ----------
    n_components : int or None, default=None
        The number of latent dimensions. None means 16, or the number of features if
        that is fewer.
    image_shape : tuple of int or None, default=None
        The shape of one image, (H, W), (C, H, W) or (H, W, C), if the rows are flat
        images. None uses the rows' own shape, and takes flat rows for a table.
    downscale : int, default=1
        For images, average blocks of this many pixels a side before the network. It then
        trains far faster, and is blind to finer detail.
    max_epochs : int or None, default=None
        The most passes over the data. None means about 2,000 batches, and from 1 to
        100 passes.
    batch_size : int, default=64
        Rows in each step of Adam.
    learning_rate : float, default=0.003
        Adam's step size.
    early_stopping : bool, default=True
        Hold some rows out, stop when the loss on them stops falling, and keep the best
        weights.
    validation_fraction : float, default=0.1
        The share of rows to hold out. If that is less than one row, none is.
    n_iter_no_change : int, default=10
        How many epochs to wait for a better held-out loss.
    device : str, torch.device or None, default=None
        Where to compute: "cpu" (None), "cuda" or "mps". The weights are kept on the CPU.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the weights, the held-out rows and the batches.
    verbose : int, default=0
        Show the progress of training.

    Attributes
    ----------
    encoder_ : torch.nn.Module
        Maps rows, in the data's units, to codes.
    decoder_ : torch.nn.Module
        Maps codes to scaled rows.
    n_components_ : int
        The number of latent dimensions.
    loss_curve_ : list of float
        The mean squared error on the scaled training rows in each epoch.
    validation_loss_curve_ : list of float
        The same on the held-out rows; empty if there are none.
    n_iter_ : int
        The epochs run.
    n_features_in_ : int
        The number of values in a row.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if `fit` saw any.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_encmmd import Autoencoder
    >>> images = load_digits().images
    >>> autoencoder = Autoencoder(6, max_epochs=3, random_state=0).fit(images)
    >>> codes = autoencoder.transform(images)
    >>> codes.shape, autoencoder.inverse_transform(codes).shape
    ((1797, 6), (1797, 8, 8))
    """

    uses_labels = False
    _schema: Schema

    def __init__(
        self,
        n_components: int | None = None,
        *,
        image_shape: tuple[int, ...] | None = None,
        downscale: int = 1,
        max_epochs: int | None = None,
        batch_size: int = 64,
        learning_rate: float = 0.003,
        early_stopping: bool = True,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        device: str | torch.device | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
    ):
        self.n_components = n_components
        self.image_shape = image_shape
        self.downscale = downscale
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Train the network.

        Parameters
        ----------
        X : array-like of shape (n_rows, ...)
            The training rows, which are held in memory.
        y : ignored
            Accepted for pipelines.

        Returns
        -------
        self
        """
        self._check_parameters()
        device = make_resources(self.device, None, self.verbose).networks
        seed = make_seed(self.random_state)
        with all_or_nothing(self), full_precision(device):
            data = read(X, "X", allow_1d=False, seed=seed)
            record_input(self, data)
            self._schema, sample = Schema.of([data]), data.numbers()
            self.n_components_ = self.n_components or min(16, sample.width)
            self._train(sample, self._layout(sample), device, seed)
            rows = sample.read()
            self._fingerprints = Fingerprints.of(rows, sample.data.dtype, len(rows))
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Encode rows.

        Parameters
        ----------
        X : array-like of shape (n_rows, ...)
            Rows like those given to `fit`, with their own shape or flat.

        Returns
        -------
        ndarray of shape (n_rows, n_components)
            The codes, in float64 if `X` needs it and otherwise in float32.
        """
        return self._apply(self._read(X), lambda encoder, _, rows: encoder(rows))

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Decode codes.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_components)
            The codes.

        Returns
        -------
        ndarray of shape (n_rows, ...)
            Rows with the shape and units of those given to `fit`.
        """
        check_is_fitted(self)
        codes = read(X, "X", min_rows=1, allow_1d=False).numbers()
        require_row_shape(codes, (self.n_components_,), "the decoder")
        rows = self._apply(
            codes, lambda encoder, decoder, z: encoder.denormalise(decoder(z))
        )
        return rows.reshape(-1, *self._schema.row_shape)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Return minus the mean squared reconstruction error, in the data's units.

        Parameters
        ----------
        X : array-like of shape (n_rows, ...)
            The rows to reconstruct.
        y : ignored
            Accepted for pipelines.

        Returns
        -------
        float
            Higher is better.
        """

        def error(encoder: ScaledEncoder, decoder: nn.Module, rows: Tensor) -> Tensor:
            return (encoder.denormalise(decoder(encoder(rows))) - rows).square().mean(1)

        return -float(self._apply(self._read(X), error).mean(dtype=float))

    @torch.inference_mode(False)
    @torch.enable_grad()
    def _train(
        self,
        sample: Sample,
        layout: ImageLayout | None,
        device: torch.device,
        seed: Seed,
    ) -> None:
        if layout is None and self.downscale > 1:
            raise ValueError(
                "downscale needs images. If X holds flat ones, pass image_shape."
            )
        generator = torch.Generator().manual_seed(seed.integer("training"))
        rows = torch.from_numpy(sample.read(seed.rng("order").permutation(len(sample))))
        encoder, decoder = build_networks(
            rows, layout, self.n_components_, generator, self.downscale
        )
        scaled = torch.cat([encoder.normalise(batch) for batch in rows.split(1024)])
        n_held = int(self.validation_fraction * len(rows)) if self.early_stopping else 0
        n_batches = math.ceil((len(rows) - n_held) / self.batch_size)
        self.loss_curve_, self.validation_loss_curve_ = train(
            nn.Sequential(encoder.layers, decoder).to(device),
            scaled[n_held:].to(device),
            scaled[:n_held].to(device),
            n_epochs=self.max_epochs or min(100, max(1, _AUTO_STEPS // n_batches)),
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            patience=self.n_iter_no_change,
            generator=generator,
            verbose=self.verbose,
        )
        self.encoder_, self.decoder_ = encoder.to(CPU).eval(), decoder.to(CPU).eval()
        self.n_iter_ = len(self.loss_curve_)

    def _read(self, X: ArrayLike) -> Sample:
        check_is_fitted(self)
        return read_like_fit(self, X, self._schema).numbers()

    @torch.no_grad()
    def _apply(self, sample: Sample, function: Callable[..., Tensor]) -> np.ndarray:
        """Map `function(encoder, decoder, rows)` over a sample, in its own precision."""
        device = with_float64(resolve_device(self.device))
        networks = nn.ModuleList([self.encoder_, self.decoder_])
        if sample.dtype == np.float64:
            networks = copy.deepcopy(networks).to(device, torch.float64)
        elif device != CPU:
            networks = copy.deepcopy(networks).to(device)
        with full_precision(device):
            outputs = [
                function(*networks, rows.to(device)).cpu().numpy().astype(sample.dtype)
                for index in sample.slices()
                for rows in torch.from_numpy(sample.read(index)).split(256)
            ]
        return np.concatenate(outputs)

    def _check_parameters(self) -> None:
        check_count("n_components", self.n_components, or_none=True)
        check_count("max_epochs", self.max_epochs, or_none=True)
        check_count("downscale", self.downscale)
        check_count("batch_size", self.batch_size)
        check_count("n_iter_no_change", self.n_iter_no_change)
        check_between("learning_rate", self.learning_rate, 0)
        check_between("validation_fraction", self.validation_fraction, 0, 1)
        check_flag("early_stopping", self.early_stopping)

    def _layout(self, sample: Sample) -> ImageLayout | None:
        shape = self.image_shape
        if shape is None:
            return ImageLayout.from_shape(sample.row_shape)
        sides = tuple(shape) if isinstance(shape, tuple | list) else ()
        if len(sides) not in (2, 3) or not all(is_integer(s) and s > 0 for s in sides):
            raise ValueError(
                f"image_shape must be (H, W), (C, H, W), (H, W, C) or None; got {shape!r}."
            )
        require_row_shape(sample, sides, f"image_shape={shape}")
        return ImageLayout.from_shape(tuple(map(int, sides)))

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
