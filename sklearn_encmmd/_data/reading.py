"""From whatever users pass to datasets whose columns match."""

import sys
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import GeneratorType
from typing import Any, cast

import narwhals as nw
import numpy as np

from .._checks import check_option, is_integer
from .._notes import note
from .._seeds import Seed, make_seed
from .arrays import as_array, first_cell, require_row_shape, require_rows
from .batches import read_arrow
from .columns import Kind
from .datasets import Array, Dataset, Labels, RawTable, Text
from .images import Pictures, is_picture, refuse_mixed_pictures
from .partitioned import Blocks, Partitioned

Ignored = Hashable | Iterable[Hashable] | None
Kinds = Mapping[Hashable, Kind] | None

_KINDS = "category", "identifier", "number", "text"  # that a user may ask for


def sample_names(count: int) -> list[str]:
    return ["X", "Y", *(f"sample {i + 1}" for i in range(2, count))][:count]


def read(
    value: object,
    name: str,
    labels: Labels | None = None,
    *,
    min_rows: int = 2,
    allow_1d: bool = True,
    ignore: Sequence[Hashable] = (),
    seed: Seed | None = None,
) -> Dataset:
    """Check the type and shape of one sample, and put its columns in the order `labels`.

    Its numbers are checked later, as they are used. `seed` is for a loader's draws.
    """
    data = _wrap(value, name, labels, seed)
    require_rows(data.shape, name, min_rows)
    if ignore:
        data = _without(data, ignore)
    data = data.opened()
    if type(data) is Array and len(data.shape) < 2:
        if not allow_1d:
            raise ValueError(
                f"{name} must have a row for each observation, but its shape is "
                f"{data.shape}. Reshape your data with array.reshape(-1, 1) if it is a "
                "single column."
            )
        data = Array(name, data.data.reshape(-1, 1))  # type: ignore[attr-defined]
    return _align(data, labels, "the data given to fit")


def wrap_samples(
    values: Sequence[object],
    names: Sequence[str] | None,
    labels: Labels | None,
    seed: Seed | None,
) -> list[Dataset]:
    """Put each sample behind one interface, with all its columns and no checks of them."""
    pairs = zip(values, names or sample_names(len(values)), strict=True)
    return [_wrap(value, name, labels, seed) for value, name in pairs]


def read_samples(
    values: Sequence[object],
    labels: Labels | None = None,
    *,
    ignore: Sequence[Hashable] = (),
    min_rows: int = 2,
    seed: Seed | None = None,
) -> list[Dataset]:
    """Read the samples of one test, less the columns in `ignore`."""
    datasets = wrap_samples(values, None, labels, seed)
    if ignore:
        labels = labels and [label for label in labels if label not in ignore]
    datasets = [
        read(data, data.name, labels, min_rows=min_rows, ignore=ignore)
        for data in datasets
    ]
    if first := next((data for data in datasets if data.labels), None):
        datasets = [_align(data, first.labels, first.name) for data in datasets]
    refuse_mixed_pictures(datasets)
    richest = max(datasets, key=lambda data: len(data.row_shape))
    for data in datasets:
        require_row_shape(data, richest.row_shape, f"a comparison with {richest.name}")
    # A Dask frame of numbers has to be typed with the other samples, if those need it.
    is_remote = any(isinstance(data, Blocks) and data.labels for data in datasets)
    if is_remote and not all(data.is_numeric for data in datasets):
        return [data.fetched() for data in datasets]
    return datasets


def with_kinds(
    datasets: list[Dataset], kinds: Kinds, but: Sequence[Hashable] = ()
) -> list[Dataset]:
    """Have columns read as the user has asked. Those in `but` were already left out."""
    if not kinds:
        return datasets
    fetched = [data.fetched() for data in datasets]
    tables = [data for data in fetched if isinstance(data, RawTable)]
    if len(tables) < len(datasets) or not isinstance(kinds, Mapping):
        raise ValueError(
            "kinds takes a dict such as {'zip': 'category'}, and needs all the samples to be "
            f"data frames; got {kinds!r}."
        )
    if unknown := [label for label in kinds if label not in [*tables[0].labels, *but]]:
        raise ValueError(
            f"kinds has {unknown}, but the columns are {tables[0].labels}."
        )
    for label, kind in kinds.items():
        check_option(f"kinds[{label!r}]", kind, _KINDS)
    return [replace(table, kinds=kinds) for table in tables]


def as_labels(ignore: Ignored) -> Labels:
    """Check the `ignore` parameter, which may also be a single label."""
    if ignore is None:
        return []
    if isinstance(ignore, Iterable) and not isinstance(ignore, str):
        return list(ignore)
    return [ignore]


def _wrap(value: Any, name: str, labels: Labels | None, seed: Seed | None) -> Dataset:
    if isinstance(value, Dataset):
        return value
    if type(value) is np.ndarray and value.dtype.kind in "biuf":  # the usual case
        return Array(name, value)
    loading = sys.modules.get("torch.utils.data")
    if loading and isinstance(value, loading.Dataset | loading.DataLoader):
        from .streams import read_stream

        rows = read_stream(value, name, seed or make_seed(None))
        return _wrap(rows, name, None, seed)
    if hasattr(type(value), "to_dask_array"):
        frame = value.to_frame("value") if value.ndim == 1 else value
        if not frame.columns.is_unique:
            return _wrap(frame.compute(), name, labels, seed)
        return Partitioned.read(frame, name)
    if isinstance(value, Path):
        return Pictures.in_folder(value, name)
    if isinstance(value, str):
        raise ValueError(
            f"{name} is a single string, {value[:60]!r}. Pass a list of strings for text, "
            "or a pathlib.Path for a folder of images."
        )
    if isinstance(value, GeneratorType | map):  # as Path.glob gives
        value = list(value)
    if is_picture(first_cell(value)):
        return Pictures.of(list(value), name)
    if nw.dependencies.is_pandas_dataframe(value) and not value.columns.is_unique:
        value = value.set_axis(numbered(value.columns), axis=1)
    wrapped = nw.from_native(
        value, eager_only=True, allow_series=True, pass_through=True
    )
    if isinstance(wrapped, nw.DataFrame):
        return RawTable(name, wrapped)
    if isinstance(wrapped, nw.Series):
        first = next(iter(wrapped.drop_nulls()[:1].to_list()), None)
        if is_picture(first):
            return Pictures.of(wrapped.to_list(), name)
        if not isinstance(first, str):
            label = cast(str, labels[0]) if labels else "value"
            return RawTable(name, wrapped.alias(label).to_frame())
        missing = wrapped.is_null().to_numpy()
        return Text(name, np.where(missing, np.array(None), wrapped.to_numpy()))
    if (streamed := read_arrow(value, name)) is not None:
        return streamed
    if _starts_with_text(value):
        cells = np.asarray(value, None if np.ndim(value) > 1 else object)
        return (Array if cells.ndim > 1 else Text)(name, cells)
    array = as_array(value, name)
    is_blocks = hasattr(array, "dask") and len(array.shape) == 2
    return Blocks(name, array) if is_blocks else Array(name, array)


def _starts_with_text(value: object) -> bool:
    """Recognise documents, and arrays with text in their first row."""
    if isinstance(first_cell(value), str):
        return True
    if isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in "OUT":
        return any(isinstance(cell, str) for cell in value[:1].ravel())
    return False


def numbered(labels: Iterable[Hashable]) -> Labels:
    """Tell repeated labels apart by their order, as pandas does when it reads a file."""
    counts: Counter[Hashable] = Counter()
    names: Labels = []
    for label in labels:
        names.append(f"{label}.{counts[label]}" if counts[label] else label)
        counts[label] += 1
    if repeated := [label for label, count in counts.items() if count > 1]:
        said = "Columns that share a name were matched in the order in which they come."
        note("repeated_names", said, repeated)
    return names


def _align(data: Dataset, labels: Labels | None, owner: str) -> Dataset:
    if labels is None or data.labels is None or data.labels == labels:
        return data
    places = {label: place for place, label in enumerate(data.labels)}
    missing = [label for label in labels if label not in places]
    if missing or len(places) > len(labels):
        extra = [label for label in data.labels if label not in set(labels)]
        raise ValueError(
            f"The columns of {data.name} differ from those of {owner}: it lacks {missing} "
            f"and adds {extra}. Select the same columns in both."
        )
    return data.select([places[label] for label in labels])


def _without(data: Dataset, ignore: Sequence[Hashable]) -> Dataset:
    """Drop columns by their labels, or those of a plain array by their places."""
    are_places = len(data.shape) == 2 and all(map(is_integer, ignore))
    if data.labels is None and not are_places:
        raise ValueError(
            f"ignore takes the labels of a data frame's columns, or the places of a 2-D "
            f"array's; got {list(ignore)} for {data.name}, an array of shape {data.shape}."
        )
    labels = data.labels or range(data.width)
    kept = [place for place, label in enumerate(labels) if label not in ignore]
    if not kept:
        raise ValueError(
            "No column is left to compare, once those in ignore or given are out."
        )
    return data.select(kept)


def check_ignored(
    datasets: list[Dataset], ignore: Sequence[Hashable], fitted: Labels | None
) -> None:
    if not ignore:
        return
    owned = [data.labels or range(data.width) for data in datasets]
    known = {label for labels in [*owned, fitted or ()] for label in labels}
    if unknown := [label for label in ignore if label not in known]:
        choices = datasets[0].labels or f"numbered from 0 to {datasets[0].width - 1}"
        raise ValueError(f"ignore has {unknown}, but the columns are {choices}.")
    note("ignored", "These columns were left out, as asked.", ignore)
