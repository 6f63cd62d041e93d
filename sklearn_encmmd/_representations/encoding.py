"""From the `encoder` parameter to a fitted encoder."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from .._backend.device import Resources
from .._backend.encoders import Encoder, FunctionEncoder
from .._backend.pool import Chunk
from .._backend.sample import Sample
from .._backend.seeds import Seed
from .._data.arrays import require_row_shape
from .autoencoder import Autoencoder
from .fitting import seed_unseeded
from .modules import ModuleEncoder


@dataclass(frozen=True)
class Reference:
    """The rows that a test learns from, in random order, and the means to do it."""

    chunk: Chunk
    index: np.ndarray  # each row's place in the data given to fit
    row_shape: tuple[int, ...]
    columns: list[Any] | None
    seed: Seed
    resources: Resources
    shared: "Fitted | None" = None  # stands in for encoder=None

    @property
    def rows(self) -> np.ndarray:
        return self.chunk.rows

    def select(self, places: np.ndarray) -> Chunk:
        """Return a chunk of some of the rows."""

        def locate(rows: np.ndarray) -> str:
            return self.chunk.locate(places[rows])

        return Chunk(self.rows[places], self.chunk.device, locate)

    def head(self, count: int) -> Chunk:
        """Return a random subset, the same for all that ask."""
        count = min(count, len(self.rows))
        return self.chunk.once(count, lambda: self.select(np.arange(count)))

    def first(self, count: int) -> "Reference":
        return replace(self, chunk=self.head(count), index=self.index[:count])

    def for_member(self, name: str) -> "Reference":
        return replace(self, seed=Seed(self.seed.integer(name)))


def fit_encoder(encoder: Any, reference: Reference) -> tuple[Any, Encoder]:
    """Return what users see as `encoder_`, and its form for the core."""
    if encoder is None and reference.shared is not None:
        return reference.shared.public, reference.shared.core
    if isinstance(encoder, str) and encoder == "passthrough":
        return encoder, Encoder()
    if isinstance(encoder, torch.nn.Module):
        adopted = ModuleEncoder.adopt(encoder, reference.head(7), reference.row_shape)
        return adopted.module, adopted
    if encoder is None:
        resources = reference.resources
        encoder = Autoencoder(device=str(resources.device), verbose=resources.verbose)
    if isinstance(encoder, type) or not all(
        hasattr(encoder, method) for method in ("fit", "transform", "get_params")
    ):
        raise ValueError(
            "encoder must be a torch.nn.Module, a scikit-learn transformer, "
            f"'passthrough' or None; got {encoder!r}. Wrap a plain function in "
            "sklearn.preprocessing.FunctionTransformer."
        )
    inner = encoder.estimator if isinstance(encoder, FrozenEstimator) else encoder
    shaped = (
        hasattr(inner, "__sklearn_tags__") and get_tags(inner).input_tags.three_d_array
    )
    shape = reference.row_shape if shaped else reference.rows.shape[1:]
    if isinstance(encoder, FrozenEstimator):
        check_is_fitted(inner)
        _require_same_columns(inner, reference.columns)
    else:
        encoder = inner = seed_unseeded(clone(encoder), reference.seed)
        rows, columns = reference.rows.reshape(-1, *shape).copy(), reference.columns
        named = columns is not None and all(isinstance(name, str) for name in columns)
        inner.fit(_frame(rows, columns) if named else rows)
    if isinstance(inner, Autoencoder):
        sample = Sample("reference", reference.rows.reshape(-1, *shape))
        require_row_shape(sample, inner._row_shape, "the Autoencoder")
        return encoder, ModuleEncoder(inner.encoder_, (sample.width,), torch.float64)
    function = FunctionEncoder(Transform(inner, shape))
    function.check_rows_stand_alone(reference.head(16))
    return encoder, function


def _require_same_columns(fitted: Any, columns: list[Any] | None) -> None:
    names = getattr(fitted, "feature_names_in_", None)
    if columns is not None and names is not None and list(names) != columns:
        raise ValueError(
            f"The frozen encoder was fitted on the columns {list(names)}, but the data has "
            f"{columns}. Select the same columns, in the same order."
        )


@dataclass(frozen=True, eq=False)
class Fitted:
    """An encoder that the members of an aggregated test share, to encode only once."""

    public: Any
    core: Encoder


@dataclass(frozen=True, eq=False)
class Transform:
    """A fitted transformer, as a function from flat rows to a float array."""

    transformer: Any
    shape: tuple[int, ...]

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        batch = rows.reshape(-1, *self.shape)
        names = getattr(self.transformer, "feature_names_in_", None)
        codes = self.transformer.transform(
            batch if names is None else _frame(batch, names)
        )
        codes = codes.toarray() if sparse.issparse(codes) else np.asarray(codes)
        dtype = np.float32 if codes.dtype == np.float32 else np.float64
        return np.array(codes, dtype, order="C").reshape(len(rows), -1)

    def __str__(self) -> str:
        return type(self.transformer).__name__


def _frame(rows: np.ndarray, names: Any) -> Any:
    try:
        import pandas
    except ImportError:
        import polars

        return polars.DataFrame(rows, list(names), orient="row")
    return pandas.DataFrame(rows, columns=names)
