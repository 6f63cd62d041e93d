"""Torch datasets and loaders, read once and kept on disk if they are large."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeGuard

import numpy as np
from torch.utils.data import (
    DataLoader,
    Dataset,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

from .._backend.notes import note

Stream = Dataset | DataLoader

_IN_MEMORY_BYTES = 2**25
_INPUT_KEYS = (
    *("pixel_values", "image", "images", "img", "text", "sentence"),
    *("input", "inputs", "input_ids", "features", "data", "x"),
)


def is_stream(value: object) -> TypeGuard[Stream]:
    return isinstance(value, Dataset | DataLoader)


def is_batched(stream: Stream) -> bool:
    return isinstance(stream, DataLoader) and stream.batch_sampler is not None


def is_shuffled(value: object) -> bool:
    """Tell whether a loader draws at random in a way that cannot be undone."""
    random = RandomSampler | SubsetRandomSampler | WeightedRandomSampler
    return (
        isinstance(value, DataLoader)
        and isinstance(_sampler(value), random)
        and not _only_reorders(value)
    )


def inputs(stream: Stream, name: str) -> Iterator[object]:
    """Yield each item or batch without its label. A shuffled loader is read in order."""
    if isinstance(stream, DataLoader) and _only_reorders(stream):
        stream = DataLoader(
            stream.dataset,
            stream.batch_size,
            sampler=SequentialSampler(stream.dataset),  # type: ignore[arg-type]
            num_workers=stream.num_workers,
            collate_fn=stream.collate_fn,
            worker_init_fn=stream.worker_init_fn,
        )
    items: Iterable[object] = stream  # type: ignore[assignment]
    if not isinstance(stream, DataLoader | IterableDataset):
        items = (stream[index] for index in range(len(stream)))  # type: ignore[arg-type]
    return (_input_of(item, name, is_batched(stream)) for item in items)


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
            if batch.shape[1:] != first.shape[1:] or not np.can_cast(
                batch.dtype, first.dtype
            ):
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


def _sampler(loader: DataLoader) -> object:
    return getattr(loader.batch_sampler, "sampler", loader.sampler)


def _only_reorders(loader: DataLoader) -> bool:
    """Tell whether a loader is one with shuffle=True, which visits each row once."""
    sampler = _sampler(loader)
    return (
        type(sampler) is RandomSampler
        and sampler is loader.sampler
        and not sampler.replacement
        and len(sampler) == len(loader.dataset)  # type: ignore[arg-type]
    )


def _input_of(item: object, name: str, batched: bool) -> object:
    if isinstance(item, Mapping):
        return item[_input_key(item, name, batched)]
    if not isinstance(item, tuple | list):
        return item
    if isinstance(item[0], str):
        return item if batched else item[0]
    if np.isscalar(item[0]):
        return item
    if len(item) > 1 and getattr(item[0], "ndim", None) == int(batched):
        raise ValueError(
            f"Each item of {name} is {len(item)} separate numbers. Return a row as one "
            "array or tensor, with any label after it."
        )
    return (
        _input_of(item[0], name, batched) if isinstance(item[0], Mapping) else item[0]
    )


def _input_key(item: Mapping[object, object], name: str, batched: bool) -> object:
    """Take the entry with an input's usual name, or else the only array of rows."""
    names = {str(key).lower(): key for key in item}
    keys = [names[usual] for usual in _INPUT_KEYS if usual in names][:1]
    keys = keys or [k for k in item if getattr(item[k], "ndim", 0) > batched]
    if len(keys) != 1 and len(item) != 1:
        raise ValueError(
            f"The items of {name} are dicts with the keys {list(item)}, and it is not clear "
            "which holds the row. Name it 'image', 'text' or 'input'."
        )
    key = (keys or list(item))[0]
    if len(item) > 1:
        note("item_key", f"Of each item, only the entry {key!r} was compared.")
    return key
