"""Arrays from tensors, lists and streams, and checks of their shapes."""

import math
import sys
from typing import Any, Protocol

import numpy as np
import torch
from scipy import sparse

from .._backend.sample import Rows


class Shaped(Protocol):
    """A named sample, before or after its rows are numbers."""

    @property
    def name(self) -> str: ...

    @property
    def row_shape(self) -> tuple[int, ...]: ...


def require_rows(shape: tuple[int, ...], name: str, min_rows: int = 2) -> None:
    if shape and shape[0] < min_rows:
        raise ValueError(
            f"{name} has {shape[0]} sample(s) (shape={shape}), but needs at least "
            f"{min_rows} row(s)."
        )
    if not math.prod(shape[1:]):
        raise ValueError(
            f"{name} has 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )


def as_array(value: object, name: str) -> Rows:
    """Return a real NumPy, CSR or Dask array, without copying a large one."""
    if sparse.issparse(value):
        data = sparse.csr_array(value)
    elif hasattr(value, "dask"):
        data = _from_dask(value)
    else:
        data = in_memory(value, name)
    require_numbers(data.dtype, name)
    return data


def require_numbers(dtype: np.dtype, name: str) -> None:
    if dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported, and {name} is complex. Put its real and "
            "imaginary parts in separate columns."
        )
    if dtype.kind not in "biuf":
        kind = "text" if dtype.kind in "OSUT" else f"values of type {dtype}"
        raise ValueError(
            f"{name} must hold numbers, not {kind}. Encode it first, or pass data "
            "frames, which may hold categories and dates."
        )


def require_row_shape(sample: Shaped, shape: tuple[int, ...], owner: str) -> None:
    """Accept rows of `shape`, or the same rows flat or with an axis of length 1."""
    own, width = sample.row_shape, math.prod(sample.row_shape)
    squeezed = [tuple(side for side in s if side != 1) for s in (own, shape)]
    flat = min(map(len, squeezed)) <= 1
    if width != math.prod(shape) or not (flat or squeezed[0] == squeezed[1]):
        raise ValueError(
            f"{sample.name} has {width} features, but {owner} is expecting "
            f"{math.prod(shape)} features as input: its rows have shape {own}, and "
            f"should have shape {shape}."
        )


def _from_dask(value: Any) -> Any:
    unknown = any(math.isnan(side) for side in value.shape)
    return value.copy().compute_chunk_sizes() if unknown else value


def in_memory(value: object, name: str) -> np.ndarray:
    """Turn a tensor, an array or nested lists into a NumPy array."""
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu().to_dense()
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(
            force=True
        )
    if isinstance(value, np.ma.MaskedArray) and value.dtype.kind in "biuf":
        return np.ma.filled(value.astype(float), np.nan)
    if (
        isinstance(value, np.ndarray)
        and value.ndim == 1
        and isinstance(next(iter(value), None), list | np.ndarray | torch.Tensor)
    ):
        value = value.tolist()  # each cell is a whole row
    if isinstance(value, list | tuple) and value and isinstance(value[0], torch.Tensor):
        value = [in_memory(row, name) for row in value]
    try:
        data = np.asarray(value)
    except ValueError as error:
        raise ValueError(
            f"{name} is ragged: its rows differ in shape. Pad or resize them."
        ) from error
    if data.dtype != object:
        return data
    if not data.ndim:
        raise ValueError(
            f"{name} must be an array of rows; got {type(value).__name__}. Pass an array, "
            "a list of rows or a data frame, and collect a lazy frame first."
        )
    if pandas := sys.modules.get("pandas"):
        data = np.where(pandas.isna(data), np.nan, data)
    try:
        return data.astype(float)
    except (TypeError, ValueError) as error:
        message = f"{name} must hold numbers, in rows of one shape: {error}"
        raise type(error)(message) from error
