"""A pretrained model of images or text, as a scikit-learn transformer."""

import copy
import math
import os
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from .._checks import check_count
from .._data.datasets import Dataset, RawTable, Text
from .._data.images import Pictures
from .._data.reading import read
from .._data.schema import ImageLayout
from .._engine.anisotropic import leading_axes
from .._engine.codes import Encoder, encode_once, row_keys
from .._engine.devices import Resources, resolve_device
from .._engine.pool import Chunk
from .._extras import import_extra
from .._notes import note
from .._progress import progress
from .._torch_modes import full_precision
from .hub import ImageModel, Model, load_model, resolve_revision
from .modules import batched_jacobians
from .transformers import all_or_nothing

_MAX_JACOBIAN_VALUES = 2**26
_MIN_CODES = 8
_PROJECTION_ROWS = 128


class PretrainedEncoder(TransformerMixin, BaseEstimator):
    """Encode images or text with a pretrained model from the Hugging Face hub.

    Pass it as a test's `encoder`. It applies the model's own preprocessing and pooling, and
    never trains the model or runs a repository's own code. A model of sentence-transformers
    is loaded and run by that library, and any other by transformers. It needs the extra
    ``pretrained``.

    Parameters
    ----------
    name : str or path-like
        The name of a model on the Hugging Face hub, such as "facebook/dinov2-small" or
        "sentence-transformers/all-MiniLM-L6-v2", or a folder that holds one.
    revision : str or None, default=None
        A branch, tag or commit on the hub. None is the main branch.
    batch_size : int, default=16
        How many rows go through the model at once.
    device : str, torch.device or None, default=None
        Where to run the model. None is the device of the test, or else the CPU.
    verbose : int, default=0
        Show progress. It is also shown if the test is verbose.

    Attributes
    ----------
    revision_ : str or None
        The commit that `fit` found, and that is used from then on; None for a folder.
        :func:`save` stores it with the name, and not the weights.
    white_ : int
        The value of a white pixel in arrays of images: 1 if none of those given to `fit`
        is larger, and else 255.

    Examples
    --------
    >>> from sklearn_encmmd import EncoderKernelMMDTest, PretrainedEncoder
    >>> encoder = PretrainedEncoder("facebook/dinov2-small")
    >>> test = EncoderKernelMMDTest(encoder)
    >>> test.get_params()["encoder__name"]
    'facebook/dinov2-small'

    Nothing is downloaded until the test is fitted, as by
    ``two_sample_test(Path("old"), Path("new"), test)``.
    """

    uses_labels = False

    def __init__(
        self,
        name: str | os.PathLike[str],
        *,
        revision: str | None = None,
        batch_size: int = 16,
        device: str | torch.device | None = None,
        verbose: int = 0,
    ):
        self.name = name
        self.revision = revision
        self.batch_size = batch_size
        self.device = device
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Load the model, and check that it takes such rows. Nothing is trained.

        Parameters
        ----------
        X : array-like of shape (n_rows, ...)
            Strings; or images as a folder, paths, PIL images or an array.
        y : ignored
            Accepted for scikit-learn's sake.

        Returns
        -------
        self
        """
        check_count("batch_size", self.batch_size)
        resolve_device(self.device)
        if not isinstance(self.name, str | os.PathLike):
            raise ValueError(
                f"name must be a model's name or folder; got {self.name!r}. A torch module "
                "can be a test's encoder as it is."
            )
        with all_or_nothing(self):
            self.revision_ = resolve_revision(os.fspath(self.name), self.revision)
            data, self.white_ = self._read(X), 1
            self._model(isinstance(data, Text))
            if data.is_numeric:
                sample = data.numbers()
                largest = max(sample.read(index).max() for index in sample.slices())
                self.white_ = 1 if largest <= 1 else 255
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Encode rows.

        Parameters
        ----------
        X : array-like of shape (n_rows, ...)
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_rows, n_codes), float32
            For images, the model's pooled output, or else its class token, or else the mean
            over its patches. For text, the model's own embedding if it has one, or else the
            mean over the tokens.
        """
        check_is_fitted(self)
        data = self._read(X)
        model = self._model(isinstance(data, Text))

        def encode(places: np.ndarray | slice) -> np.ndarray:
            return self._encode(data.take(np.arange(len(data))[places]))

        return encode_once((model, self.white_), _keys(data), encode)

    def _model(self, text: bool) -> Model:
        return load_model(os.fspath(self.name), self.revision_, text)

    def _within(self, resources: Resources) -> Self:
        """Return a copy that falls back on a test's device and verbosity."""
        return copy.copy(self).set_params(
            device=self.device or resources.networks,
            verbose=self.verbose or resources.verbose,
        )

    def _pixels(self, data: Dataset) -> Iterator[Tensor]:
        """Yield batches of images as the model takes them."""
        model = self._model(text=False)
        assert isinstance(model, ImageModel)
        for places in self._batches(np.arange(len(data)), data.name):
            # One at a time, as a batch of large photographs would fill the memory.
            parts = [model.preprocess([self._image(data, i)]) for i in places]
            if len({part.shape for part in parts}) > 1:
                raise ValueError(
                    f"{self.name} does not bring images to one size. Resize them first."
                )
            yield torch.cat(parts)

    @torch.no_grad()
    def _encode(self, data: Dataset) -> np.ndarray:
        device, model = resolve_device(self.device), self._model(isinstance(data, Text))
        batches: Iterator[list[str] | Tensor]
        if isinstance(data, Text):
            texts = np.array(data.items, object)
            # Texts of like lengths need the least padding.
            order = np.argsort(list(map(len, texts)), kind="stable")
            batches = (texts[part].tolist() for part in self._batches(order, "text"))
        else:
            order, batches = np.arange(len(data)), self._pixels(data)
        with full_precision(device):
            parts = [model.embed(batch, device).cpu() for batch in batches]
        return torch.cat(parts).numpy()[order.argsort()]

    def _batches(self, order: np.ndarray, what: str) -> Iterator[np.ndarray]:
        batches = np.split(order, range(self.batch_size, len(order), self.batch_size))
        return progress(batches, len(batches), f"Encoding {what}", self.verbose)

    def _read(self, X: object) -> Dataset:
        data = read(X, "X", min_rows=1)
        if isinstance(data, RawTable) and data.width == 1:
            data = read(data.frame[:, 0].to_native(), "X", min_rows=1)
        layout = ImageLayout.from_shape(data.row_shape) if data.is_numeric else None
        if isinstance(data, Text | Pictures) or (layout and layout.channels in (1, 3)):
            return data
        raise ValueError(
            "PretrainedEncoder takes strings, a folder as a pathlib.Path, a list of such "
            "paths, PIL images, or an array of grey or RGB images; got rows of shape "
            f"{data.row_shape}."
        )

    def _image(self, data: Dataset, place: int) -> object:
        """Return one row as a PIL image, which every model's processor takes."""
        if isinstance(data, Pictures):
            return data.decode(place)
        row = data.numbers().read(slice(place, place + 1)) / self.white_
        layout = ImageLayout.from_shape(data.row_shape)
        if layout is None or not 0 <= row.min() <= row.max() <= 1:
            raise ValueError(
                f"Arrays of images must have pixels from 0 to {self.white_}, as in fit; got "
                f"{row.min() * self.white_:g} to {row.max() * self.white_:g}. Do not "
                "normalise them, as the model's own preprocessing does that."
            )
        picture = layout.unflatten(torch.from_numpy(row))[0].expand(3, -1, -1)
        values = np.rint(255 * picture.permute(1, 2, 0).numpy()).astype(np.uint8)
        return import_extra("PIL.Image", "pretrained").fromarray(values)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _keys(data: Dataset) -> Iterator[Hashable]:
    """Name each row, so that the same one is recognised later in the call."""
    if isinstance(data, Text):
        yield from data.items
    elif isinstance(data, Pictures):  # The caller's images outlive the call.
        yield from (row if isinstance(row, Path) else id(row) for row in data.rows)
    else:
        sample = data.numbers()
        for index in sample.slices():
            yield from row_keys(sample.read(index))


@dataclass(eq=False)
class ModelCodes(Encoder):
    """The model on preprocessed images, where it has Jacobians, projected on any `axes`."""

    encoder: PretrainedEncoder
    shape: tuple[int, ...]
    axes: Tensor | None = None

    def affordable(self, rows: Chunk, n_points: int) -> tuple["ModelCodes", int]:
        """Cut the codes, and then the points, until the Jacobians fit in 256 MB."""
        budget = _MAX_JACOBIAN_VALUES // math.prod(self.shape)
        codes = self.codes(Chunk(rows.rows[:_PROJECTION_ROWS], rows.networks))
        if n_points * codes.shape[1] <= budget:
            return self, n_points
        axes = leading_axes(codes - codes.mean(0), max(_MIN_CODES, budget // n_points))
        n_points = min(n_points, max(2, budget // axes.shape[1]))
        note(
            "projected",
            f"To keep the Jacobians small, they were taken at {n_points} reference points, "
            f"of the leading {axes.shape[1]} principal components of the {len(axes)} codes.",
        )
        return replace(self, axes=axes.cpu()), n_points

    def jacobians(self, points: Chunk, verbose: int) -> Tensor:
        device, verbose = self._device(points), verbose or self.encoder.verbose
        return batched_jacobians(self._forward, points, device, None, verbose)

    @torch.no_grad()
    def _encode(self, chunk: Chunk) -> Tensor:
        batches = torch.from_numpy(chunk.rows).split(self.encoder.batch_size)
        parts = [self._forward(batch.to(self._device(chunk))) for batch in batches]
        return torch.cat(parts).to(chunk.device)

    def _forward(self, rows: Tensor) -> Tensor:
        pixels = rows.reshape(-1, *self.shape)
        codes = self.encoder._model(text=False).embed(pixels, pixels.device)
        return codes if self.axes is None else codes @ self.axes.to(codes).clone()

    def _device(self, chunk: Chunk) -> torch.device:
        return torch.device(self.encoder.device or chunk.networks)
