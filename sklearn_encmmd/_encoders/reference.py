"""The rows that a test learns from, and the fitting of its `encoder` on them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from .._data.arrays import require_row_shape
from .._data.datasets import Labels, as_frame
from .._data.sample import Sample
from .._data.schema import ImageLayout
from .._engine.codes import Encoder, FunctionEncoder
from .._engine.devices import Resources
from .._engine.pool import Chunk
from .._notes import note
from .._seeds import Seed
from .autoencoder import Autoencoder
from .modules import ModuleEncoder, UnusableModuleError
from .scores import Standardised
from .transformers import fit_transformer, is_function, is_transformer

EncoderLike: TypeAlias = torch.nn.Module | BaseEstimator | Callable | str | None

_TRAINING_ROWS = 5000


class FittedEncoder(NamedTuple):
    """An encoder as users see it in `encoder_`, and as the kernels run it."""

    public: EncoderLike
    engine: Encoder


@dataclass(frozen=True)
class Reference:
    """Rows as floats, in random order, and the means to learn from them."""

    chunk: Chunk
    index: np.ndarray  # each row's place in the data given to fit
    row_shape: tuple[int, ...]
    labels: Labels | None
    seed: Seed
    resources: Resources
    is_raw: bool  # whether the floats are the user's own numbers or pixels
    image_layout: ImageLayout | None  # as the schema has it
    categorical: np.ndarray  # flags each of the user's columns that holds levels
    shared: FittedEncoder | None = None  # is used in place of the test's own encoder

    @property
    def rows(self) -> np.ndarray:
        return self.chunk.rows

    @property
    def layout(self) -> ImageLayout | None:
        """How the rows are laid out as images, with a note for whatever depends on that."""
        layout = self.image_layout
        if layout:
            how = ""
            if len(self.row_shape) == 1:
                how = ", although they are flat, as neighbouring pixels are alike"
            note(
                "images",
                f"The rows were taken for images of {layout.height} × {layout.width} pixels "
                f"with {layout.channels} channel(s){how}.",
            )
        return layout

    @property
    def n_columns(self) -> int:
        """The user's own columns, of which a table's floats are an expansion."""
        return len(self.categorical)

    def points(self, count: int | None) -> Chunk:
        """Draw reference points, in the order in which they were given. None takes all."""
        return self.select(np.argsort(self.index[:count]))

    def select(self, places: np.ndarray) -> Chunk:
        """Return a chunk of some of the rows."""
        # A link to the chunk itself would keep it in memory.
        locate, codes = self.chunk.locate, self.chunk.codes
        return Chunk(
            self.rows[places],
            self.chunk.device,
            lambda rows: locate(places[rows]),
            codes=None if codes is None else codes[places],
        )

    def head(self, count: int) -> Chunk:
        """Return a random subset of the rows, which is made only once for each count."""
        if count >= len(self.rows):
            return self.chunk
        return self.chunk.once(count, lambda: self.select(np.arange(count)))

    def first(self, count: int) -> "Reference":
        return replace(self, chunk=self.head(count), index=self.index[:count])

    def for_member(self, name: str, shared: FittedEncoder | None) -> "Reference":
        return replace(self, seed=Seed(self.seed.integer(name)), shared=shared)


def fit_encoder(
    encoder: EncoderLike, reference: Reference, epochs: int = 4, batch_size: int = 32
) -> FittedEncoder:
    """Fit what needs fitting. The reference's shared encoder takes precedence.

    With no encoder, an autoencoder is trained for `epochs`. A few are enough, as the
    mollifier and the views cover what its codes miss.
    """
    if reference.shared is not None:
        return reference.shared
    if isinstance(encoder, torch.nn.Module):
        adopted = ModuleEncoder.adopt(encoder, reference.head(7), reference.row_shape)
        return FittedEncoder(adopted.module, adopted)
    if is_function(encoder):
        return FittedEncoder(encoder, _adopt_function(encoder, reference))
    if encoder == "passthrough":
        return FittedEncoder(encoder, Encoder())
    if encoder == "standardize":
        head = reference.head(2048)
        standardised = head.once(encoder, lambda: Standardised.learn(head))
        return FittedEncoder(encoder, standardised)
    if encoder is None:
        reference = reference.first(_TRAINING_ROWS)
        encoder = _default_autoencoder(reference, epochs, batch_size)
    if not is_transformer(encoder):
        raise ValueError(
            "encoder must be a torch.nn.Module, a scikit-learn transformer, a function, "
            f"'passthrough', 'standardize' or None; got {encoder!r}. For a model of the "
            "hub, pass PretrainedEncoder(name)."
        )
    return _fit_transformer(encoder, reference)


def _fit_transformer(encoder: BaseEstimator, reference: Reference) -> FittedEncoder:
    shape, labels = shape_for(unfrozen(encoder), reference.row_shape), reference.labels
    rows: Any = reference.rows.reshape(-1, *shape)
    if isinstance(encoder, FrozenEstimator):
        _require_same_columns(encoder.estimator, labels)
    elif labels and all(isinstance(label, str) for label in labels):
        rows = as_frame(rows.copy(), list(map(str, labels)))
    elif not isinstance(encoder, Autoencoder):
        rows = rows.copy()  # Other transformers may work in place.
    fitted = fit_transformer(encoder, rows, reference.seed)
    inner = unfrozen(fitted)
    if not isinstance(inner, Autoencoder):
        return FittedEncoder(fitted, _on_arrays(inner, shape, reference))
    sample = Sample("reference", reference.rows.reshape(-1, *shape))
    require_row_shape(sample, inner._schema.row_shape, "the Autoencoder")
    engine = ModuleEncoder(inner.encoder_, (sample.width,), torch.float64)
    return FittedEncoder(fitted, engine)


def _adopt_function(function: Callable, reference: Reference) -> Encoder:
    """Offer a function tensors, through which it may have Jacobians, and else arrays."""
    shape = reference.row_shape
    with suppress(UnusableModuleError):
        return ModuleEncoder.adopt_function(function, reference.head(7), shape)
    return _on_arrays(FunctionTransformer(function), shape, reference)


def _on_arrays(
    fitted: BaseEstimator, shape: tuple[int, ...], reference: Reference
) -> Encoder:
    engine = FunctionEncoder(Transform(fitted, shape))
    engine.check_rows_stand_alone(reference.head(16))
    return engine


def _default_autoencoder(
    reference: Reference, epochs: int, batch_size: int
) -> Autoencoder:
    """Return the encoder for a test that was given none."""
    layout, flat = reference.layout, len(reference.row_shape) == 1
    factor = layout.coarsening if layout else 1
    trained = f"An autoencoder was trained on {len(reference.rows):,} rows"
    detail = f" It sees the means of {factor} × {factor} pixels." if factor > 1 else ""
    note("autoencoder", f"{trained}, as no encoder was given.{detail}")
    return Autoencoder(
        image_shape=layout.shape if layout and flat else None,
        downscale=factor,
        max_epochs=epochs,
        batch_size=batch_size,
        early_stopping=False,
        device=str(reference.resources.networks),
        verbose=reference.resources.verbose,
    )


def unfrozen(estimator: EncoderLike) -> EncoderLike:
    return estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator


def shape_for(
    transformer: BaseEstimator, row_shape: tuple[int, ...]
) -> tuple[int, ...]:
    """Return the shape in which a transformer takes rows: their own, or flat."""
    tagged = hasattr(transformer, "__sklearn_tags__")
    shaped = tagged and get_tags(transformer).input_tags.three_d_array
    return row_shape if shaped else (int(np.prod(row_shape)),)


def _require_same_columns(fitted: BaseEstimator, labels: Labels | None) -> None:
    names = getattr(fitted, "feature_names_in_", None)
    if labels is not None and names is not None and list(names) != labels:
        raise ValueError(
            f"The frozen encoder was fitted on the columns {list(names)}, but the data has "
            f"{labels}. Select the same columns, in the same order."
        )


@dataclass(frozen=True, eq=False)
class Transform:
    """A fitted transformer, as a function from flat rows to a float array."""

    transformer: BaseEstimator
    shape: tuple[int, ...]

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        batch = rows.reshape(-1, *self.shape)
        names = getattr(self.transformer, "feature_names_in_", None)
        codes = self.transformer.transform(
            batch if names is None else as_frame(batch, names)
        )
        codes = codes.toarray() if sparse.issparse(codes) else np.asarray(codes)
        dtype = np.float32 if codes.dtype == np.float32 else np.float64
        return np.array(codes, dtype, order="C").reshape(len(rows), -1)

    def __str__(self) -> str:
        return type(self.transformer).__name__
