"""From the `encoder` parameter to a fitted encoder."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from .._backend.encoders import Encoder, FunctionEncoder
from .._backend.notes import note
from .._backend.sample import Sample
from .._data.arrays import require_row_shape
from .._data.datasets import Labels, as_frame
from .autoencoder import Autoencoder
from .declarations import is_function, is_transformer
from .fitting import fit_transformer
from .modules import Function, ModuleEncoder, UnusableModuleError
from .reference import EncoderLike, FittedEncoder, Reference
from .views.columns import Standardised


def fit_encoder(encoder: EncoderLike, reference: Reference) -> FittedEncoder:
    """Fit what needs fitting. The reference's shared encoder takes precedence."""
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
        return FittedEncoder(
            encoder, head.once(encoder, lambda: Standardised.learn(head))
        )
    if encoder is None:
        encoder = default_autoencoder(reference)
    if not is_transformer(encoder):
        raise ValueError(
            "encoder must be a torch.nn.Module, a scikit-learn transformer, a function, "
            f"'passthrough', 'standardize' or None; got {encoder!r}. For a model of the "
            "hub, pass PretrainedEncoder(name)."
        )
    shape = shape_for(unfrozen(encoder), reference.row_shape)
    rows, labels = reference.rows.reshape(-1, *shape), reference.labels
    if isinstance(encoder, FrozenEstimator):
        _require_same_columns(encoder.estimator, labels)
    elif not isinstance(encoder, Autoencoder) or labels:  # others may work in place
        named = labels is not None and all(isinstance(name, str) for name in labels)
        rows = as_frame(rows.copy(), labels) if named else rows.copy()  # type: ignore[arg-type, assignment]
    fitted = fit_transformer(encoder, rows, reference.seed)
    if isinstance(inner := unfrozen(fitted), Autoencoder):
        sample = Sample("reference", reference.rows.reshape(-1, *shape))
        require_row_shape(sample, inner._schema.row_shape, "the Autoencoder")
        engine = ModuleEncoder(inner.encoder_, (sample.width,), torch.float64)
        return FittedEncoder(fitted, engine)
    function = FunctionEncoder(Transform(inner, shape))
    function.check_rows_stand_alone(reference.head(16))
    return FittedEncoder(fitted, function)


def _adopt_function(function: Callable[..., object], reference: Reference) -> Encoder:
    """Offer a function tensors, through which it may have Jacobians, and else arrays."""
    try:
        module = Function(function)
        return ModuleEncoder.adopt(module, reference.head(7), reference.row_shape)
    except UnusableModuleError:
        on_arrays = Transform(FunctionTransformer(function), reference.row_shape)
    engine = FunctionEncoder(on_arrays)
    engine.check_rows_stand_alone(reference.head(16))
    return engine


def default_autoencoder(reference: Reference, **params: object) -> Autoencoder:
    """Return the encoder for a test that was given none."""
    factor = params.get("downscale", 1)
    note(
        "autoencoder",
        f"An autoencoder was trained on {len(reference.rows):,} rows, as no encoder was "
        "given." + f" It sees the means of {factor} × {factor} pixels." * (factor != 1),
    )
    resources = reference.resources
    autoencoder = Autoencoder(device=str(resources.networks), verbose=resources.verbose)
    return autoencoder.set_params(**params)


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
