"""Samples kept in their own containers, for pipelines that need frames or text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from .._backend.sample import Sample
from . import frames
from .arrays import as_array, as_samples, require_rows, sample_names


def as_containers(
    values: Sequence[Any],
    fitted_columns: Any = None,
    min_rows: int = 2,
    documents: bool = True,
) -> list[Any]:
    """Return frames with aligned columns, or arrays with rows of one shape.

    A series of strings is `documents` for a vectoriser, or else a column of categories.
    """
    names = sample_names(len(values))
    column = "value" if fitted_columns is None else fitted_columns[0]
    values = [
        value
        if documents and _is_documents(value)
        else frames.series_to_frame(value, column)
        for value in values
    ]
    values = frames.align_columns(values, names, fitted_columns)
    if all(map(_is_documents, values)):
        values = [np.array(value, object) for value in values]
    if all(frames.is_frame(value) or _is_documents(value) for value in values):
        for value, name in zip(values, names, strict=True):
            require_rows(value.shape, name, min_rows)
        return values
    arrays = [
        value if _is_mixed_table(value) else as_array(value, name)
        for value, name in zip(values, names, strict=True)
    ]
    arrays = [array.reshape(-1, 1) if array.ndim == 1 else array for array in arrays]
    samples = [Sample(name, array) for name, array in zip(names, arrays, strict=True)]
    return [sample.data for sample in as_samples(samples, min_rows=min_rows)]


def n_rows(container: Any) -> int:
    return container.shape[0]


def take(container: Any, index: np.ndarray) -> Any:
    return container.iloc[index] if frames.is_pandas(container) else container[index]


def stack(containers: Sequence[Any]) -> Any:
    """Lay samples end to end, in memory."""
    if frames.is_frame(containers[0]):
        return frames.concatenate(containers)
    if any(map(sparse.issparse, containers)):
        return sparse.vstack([sparse.csr_array(part) for part in containers], "csr")
    shape = max((part.shape[1:] for part in containers), key=len)
    return np.concatenate([np.asarray(part).reshape(-1, *shape) for part in containers])


def _is_documents(value: Any) -> bool:
    flat = isinstance(value, list | tuple) or len(getattr(value, "shape", ())) == 1
    return (
        flat and not hasattr(value, "dask") and isinstance(next(iter(value), None), str)
    )


def _is_mixed_table(value: Any) -> bool:
    table = (
        isinstance(value, np.ndarray) and value.ndim == 2 and value.dtype.kind in "OU"
    )
    return table and value.size > 0 and any(isinstance(cell, str) for cell in value[0])
