"""Turn whatever users pass as a sample into a `Sample`, or say what is wrong."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy import sparse

from .._backend.sample import Sample
from . import frames
from .streams import is_stream, spool


def sample_names(count: int) -> list[str]:
    return ["X", "Y", *(f"sample {i + 1}" for i in range(2, count))][:count]


def as_sample(value: Any, name: str, min_rows: int = 2) -> Sample:
    """Check the type and shape of `value`. Its numbers are checked as they are read."""
    data = value.data if isinstance(value, Sample) else as_array(value, name)
    shape = tuple(data.shape)
    require_rows(shape, name, min_rows)
    if len(shape) < 2:
        raise ValueError(
            f"{name} must have a row for each observation, but its shape is {shape}. "
            "Reshape your data with array.reshape(-1, 1) if it is a single column."
        )
    return Sample(name, data)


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


def as_array(value: Any, name: str) -> Any:
    """Return a real NumPy, CSR or Dask array, without copying a large one."""
    if frames.is_frame(value):
        data = _from_frame(value, name)
    elif sparse.issparse(value):
        data = sparse.csr_array(value)
    elif hasattr(value, "dask"):
        data = _from_dask(value)
    elif is_stream(value):
        data = spool(value, name, _from_anything)
    else:
        data = _from_anything(value, name)
    if data.dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported, and {name} is complex. Put its real and "
            "imaginary parts in separate columns."
        )
    if data.dtype.kind not in "biuf":
        kind = "text" if data.dtype.kind in "SUT" else f"values of type {data.dtype}"
        raise ValueError(
            f"{name} must hold numbers, not {kind}. Encode it first, or pass data "
            "frames to two_sample_test, which handles categories and dates."
        )
    return data


def require_row_shape(sample: Sample, shape: tuple[int, ...], owner: str) -> None:
    """Accept rows of `shape`, or the same rows flat or with an axis of length 1."""
    own = sample.row_shape
    squeezed = [tuple(side for side in s if side != 1) for s in (own, shape)]
    flat = min(map(len, squeezed)) <= 1
    if sample.width != math.prod(shape) or not (flat or squeezed[0] == squeezed[1]):
        raise ValueError(
            f"{sample.name} has {sample.width} features, but {owner} is expecting "
            f"{math.prod(shape)} features as input: its rows have shape {own}, and "
            f"should have shape {shape}."
        )


def as_samples(
    values: Sequence[Any],
    fitted_columns: Sequence[Any] | None = None,
    min_rows: int = 2,
) -> list[Sample]:
    """Convert the samples of one test, matching any columns by name."""
    names = sample_names(len(values))
    values = frames.align_columns(values, names, fitted_columns)
    samples = [as_sample(v, n, min_rows) for v, n in zip(values, names, strict=True)]
    shape = richest_shape(samples)
    for sample in samples:
        owner = next(s.name for s in samples if s.row_shape == shape)
        require_row_shape(sample, shape, f"a comparison with {owner}")
    return samples


def richest_shape(samples: Sequence[Sample]) -> tuple[int, ...]:
    """Return the row shape with the most axes: images may also come flat."""
    return max((sample.row_shape for sample in samples), key=len)


def _from_frame(frame: Any, name: str) -> np.ndarray:
    columns = frames.columns(frame)
    values = [frames.numbers(series) for series in columns]
    if text := [s.name for s, v in zip(columns, values, strict=True) if v is None]:
        raise ValueError(
            f"{name} has columns that are not real numbers: {text}. Encode them first, "
            "or use two_sample_test, which handles categories and dates."
        )
    if not values:
        return np.empty(frame.shape)
    return np.stack([column for column in values if column is not None]).T


def _from_dask(value: Any) -> Any:
    if hasattr(value, "to_dask_array"):
        raise ValueError(
            "Dask frames are not supported. Select the same numeric columns in each "
            "sample, and pass frame.to_dask_array(lengths=True)."
        )
    unknown = any(math.isnan(side) for side in value.shape)
    return value.copy().compute_chunk_sizes() if unknown else value


def _from_anything(value: Any, name: str) -> np.ndarray:
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu().to_dense()
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(
            force=True
        )
    if isinstance(value, np.ma.MaskedArray) and value.dtype.kind in "biuf":
        return np.ma.filled(value.astype(float), np.nan)
    if isinstance(value, list | tuple) and value and isinstance(value[0], torch.Tensor):
        value = [_from_anything(row, name) for row in value]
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
            f"{name} must be an array of rows; got {type(value).__name__}."
        )
    if pandas := sys.modules.get("pandas"):
        data = np.where(pandas.isna(data), np.nan, data)
    try:
        return data.astype(float)
    except (TypeError, ValueError) as error:
        message = f"{name} must hold numbers, in rows of one shape: {error}"
        raise type(error)(message) from error
