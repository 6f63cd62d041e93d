"""Arrays from tensors, lists and streams, and checks of their shapes."""

import itertools
import math
import sys
import tempfile
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeGuard, cast

import numpy as np
from scipy import sparse

from .sample import Rows, Shaped

if TYPE_CHECKING:
    from torch import Tensor

_IN_MEMORY_BYTES = 2**25


def require_rows(shape: tuple[int, ...], name: str, min_rows: int = 2) -> None:
    if not shape:
        raise ValueError(f"{name} must be an array of rows; got a single value.")
    if shape[0] < min_rows:
        raise ValueError(
            f"{name} has {shape[0]} sample(s) (shape={shape}), but needs at least "
            f"{min_rows} row(s)."
        )
    if not math.prod(shape[1:]):
        raise ValueError(
            f"{name} has 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )


def as_array(value: Any, name: str) -> Rows:
    """Return a real NumPy, CSR or Dask array, without copying a large one."""
    if sparse.issparse(value):
        data = sparse.csr_array(value)
    elif hasattr(value, "dask"):
        is_unknown = any(map(math.isnan, value.shape))
        data = value.copy().compute_chunk_sizes() if is_unknown else value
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
    found, width = sample.row_shape, math.prod(sample.row_shape)
    squeezed = [tuple(side for side in s if side != 1) for s in (found, shape)]
    flat = min(map(len, squeezed)) <= 1
    if width != math.prod(shape) or not (flat or squeezed[0] == squeezed[1]):
        raise ValueError(
            f"{sample.name} has {width} features, but {owner} is expecting "
            f"{math.prod(shape)} features as input: its rows have shape {found}, and "
            f"should have shape {shape}."
        )


def in_memory(value: object, name: str) -> np.ndarray:
    """Turn a tensor, an array or nested lists into a NumPy array."""
    if is_tensor(value):
        value = value.detach().cpu().to_dense()
        is_bfloat = value.dtype == sys.modules["torch"].bfloat16  # NumPy lacks it
        return (value.float() if is_bfloat else value).numpy(force=True)
    if isinstance(value, np.ma.MaskedArray) and value.dtype.kind in "biuf":
        return np.ma.filled(value.astype(float), np.nan)
    first = first_cell(value)
    if is_tensor(first):
        value = [in_memory(row, name) for row in cast(Iterable[object], value)]
    elif isinstance(value, np.ndarray) and isinstance(first, list | np.ndarray):
        value = value.tolist()  # each cell is a whole row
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
            "a list of rows, a data frame or a source of Arrow batches."
        )
    if pandas := sys.modules.get("pandas"):
        data = np.where(pandas.isna(data), np.nan, data)
    try:
        return data.astype(float)
    except (TypeError, ValueError) as error:
        message = f"{name} must hold numbers, in rows of one shape: {error}"
        raise type(error)(message) from error


def is_tensor(value: object) -> TypeGuard["Tensor"]:
    """Recognise a tensor without importing torch, which its owner must have done."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def first_cell(value: object) -> object:
    """Return the first entry of a plain sequence that is not missing, if there is one."""
    is_line = isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype == "O"
    if is_line or isinstance(value, list | tuple):
        for cell in cast(Iterable[object], value):
            if cell is not None and not (isinstance(cell, float) and math.isnan(cell)):
                return cell
    return None


def spool(batches: Iterator[np.ndarray], name: str) -> np.ndarray:
    """Copy batches of rows to an array, memory-mapped on a temporary file if large.

    A test reads its rows more than once. Spooling decodes them only once, and fixes the
    outcome of a loader's augmentation.
    """
    first = next(batches, None)
    if first is None or first.dtype.kind not in "biuf":
        return np.empty((0, 1)) if first is None else first
    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
        n_rows = 0
        for batch in itertools.chain([first], batches):
            fits = np.can_cast(batch.dtype, first.dtype)
            if not fits or batch.shape[1:] != first.shape[1:]:
                raise ValueError(
                    f"{name} is ragged: row {n_rows} is {batch.dtype} of shape "
                    f"{batch.shape[1:]}, and row 0 is {first.dtype} of shape "
                    f"{first.shape[1:]}. Resize and convert all rows alike."
                )
            file.write(batch.astype(first.dtype, copy=False).tobytes())
            n_rows += len(batch)
        shape = (n_rows, *first.shape[1:])
        if file.tell() > _IN_MEMORY_BYTES:
            file.flush()
            return np.memmap(file, first.dtype, "r", shape=shape)  # outlives the file
        file.seek(0)
        return np.frombuffer(file.read(), first.dtype).reshape(shape)
