"""A pretrained model of images or text, as a scikit-learn transformer."""

import copy
import os
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._backend.device import Resources, resolve_device
from .._backend.extras import import_extra
from .._backend.images import ImageLayout
from .._backend.modes import full_precision
from .._backend.parameters import check_count
from .._backend.progress import progress
from .._backend.reuse import encode_once, row_keys
from .._data.datasets import Dataset, Table, Text
from .._data.pictures import Pictures
from .._data.reading import read
from .fitting import all_or_nothing
from .hub import Model, load_model, resolve_revision

if TYPE_CHECKING:
    from PIL.Image import Image


class PretrainedEncoder(TransformerMixin, BaseEstimator):
    """Encode images or text with a pretrained model of the transformers library.

    Pass it as a test's `encoder`. It applies the model's own preprocessing and pooling, and
    never trains the model or runs a repository's own code. It needs the extra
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
    >>> test = EncoderKernelMMDTest(encoder, bandwidth="local")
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
            For images, the model's pooled output, or else its class token. For text, the
            pooling that the model states, or else the mean over the tokens.
        """
        check_is_fitted(self)
        data, model = self._read(X), self._model

        def encode(places: np.ndarray | slice) -> np.ndarray:
            return self._encode(data.take(np.arange(len(data))[places]))

        return encode_once((model, self.white_), _keys(data), encode)

    @property
    def _model(self) -> Model:
        return load_model(os.fspath(self.name), self.revision_)

    def _within(self, resources: Resources) -> Self:
        """Return a copy that falls back on a test's device and verbosity."""
        return copy.copy(self).set_params(
            device=self.device or resources.networks,
            verbose=self.verbose or resources.verbose,
        )

    def _pixels(self, data: Dataset) -> Iterator[torch.Tensor]:
        """Yield batches of images as the model takes them."""
        for places in self._batches(np.arange(len(data)), data.name):
            # One at a time, as a batch of large photographs would fill the memory.
            parts = [self._model.preprocess([self._image(data, i)]) for i in places]
            if len({part.shape for part in parts}) > 1:
                raise ValueError(
                    f"{self.name} does not bring images to one size. Resize them first."
                )
            yield torch.cat(parts)

    @torch.no_grad()
    def _encode(self, data: Dataset) -> np.ndarray:
        device, model = resolve_device(self.device), self._model
        order = np.arange(len(data))
        with full_precision(device):
            if isinstance(data, Text):
                texts = data.items
                # Texts of like lengths need the least padding.
                order = np.argsort(list(map(len, texts)), kind="stable")
                batches = (
                    [texts[i] for i in own] for own in self._batches(order, "text")
                )
                parts = [model.embed_texts(batch, device).cpu() for batch in batches]
            else:
                parts = [
                    model.embed_pixels(p.to(device)).cpu() for p in self._pixels(data)
                ]
        return torch.cat(parts).numpy()[order.argsort()]

    def _batches(self, order: np.ndarray, what: str) -> Iterator[np.ndarray]:
        batches = np.split(order, range(self.batch_size, len(order), self.batch_size))
        return progress(batches, len(batches), f"Encoding {what}", self.verbose)

    def _read(self, X: object) -> Dataset:
        data, model = read(X, "X", min_rows=1), self._model
        if isinstance(data, Table) and data.width == 1:
            data = read(data.frame[:, 0].to_native(), "X", min_rows=1)
        layout = ImageLayout.from_shape(data.row_shape) if data.is_numeric else None
        is_images = isinstance(data, Pictures) or (layout and layout.channels in (1, 3))
        if (is_images and model.takes_images) or (
            isinstance(data, Text) and model.takes_text
        ):
            return data
        kinds = {
            "strings": model.takes_text,
            "a folder as a pathlib.Path, a list of such paths, PIL images, or an array of "
            "grey or RGB images": model.takes_images,
        }
        wanted = "; or ".join(kind for kind, taken in kinds.items() if taken)
        given = "text" if isinstance(data, Text) else f"rows of shape {data.row_shape}"
        raise ValueError(
            f"{self.name} takes {wanted or 'neither images nor text'}; got "
            f"{'images' if is_images else given}. Pass those, or choose another model."
        )

    def _image(self, data: Dataset, place: int) -> "Image":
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
        picture = (
            layout.unflatten(torch.from_numpy(row))[0]
            .permute(1, 2, 0)
            .expand(-1, -1, 3)
        )
        values = np.rint(255 * picture.numpy()).astype(np.uint8)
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
    elif isinstance(data, Pictures):  # the caller's images outlive the call
        yield from (row if isinstance(row, Path) else id(row) for row in data.rows)
    else:
        sample = data.numbers()
        for index in sample.slices():
            yield from row_keys(sample.read(index))
