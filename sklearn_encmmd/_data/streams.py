"""Torch datasets and loaders, read once and kept on disk if they are large."""

import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import TypeGuard

import numpy as np
from numpy.typing import ArrayLike
from torch.utils.data import (
    DataLoader,
    Dataset,
    IterableDataset,
    RandomSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

from .._backend.modes import OwnGenerator

Stream = Dataset | DataLoader
Converter = Callable[[object, str], np.ndarray]

_IN_MEMORY_BYTES = 2**25


def is_stream(value: object) -> TypeGuard[Stream]:
    return isinstance(value, Dataset | DataLoader)


def is_shuffled(value: object) -> bool:
    if not isinstance(value, DataLoader):
        return False
    sampler = getattr(value.batch_sampler, "sampler", value.sampler)
    return isinstance(
        sampler, RandomSampler | SubsetRandomSampler | WeightedRandomSampler
    )


def spool(stream: Stream, name: str, convert: Converter, seed: int) -> np.ndarray:
    """Copy a stream's rows to an array, memory-mapped on a temporary file if large.

    A test reads its rows more than once. Spooling runs the loader's decoding only once,
    and fixes the outcome of its shuffling and augmentation.
    """
    # A DataLoader draws random numbers even if it does not shuffle.
    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as file, OwnGenerator(seed):
        batches = _batches(stream, name, convert)
        first = next(batches, None)
        if first is None or first.dtype.kind not in "biuf":
            return np.empty((0, 1)) if first is None else first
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


def _batches(stream: Stream, name: str, convert: Converter) -> Iterator[np.ndarray]:
    batched = isinstance(stream, DataLoader) and stream.batch_sampler is not None
    items: Iterable[ArrayLike] = stream  # type: ignore[assignment]
    if not isinstance(stream, DataLoader | IterableDataset):
        items = (stream[index] for index in range(len(stream)))  # type: ignore[arg-type]
    for item in items:
        if isinstance(item, tuple | list) and not np.isscalar(item[0]):
            if len(item) > 1 and np.ndim(item[0]) == int(batched):
                raise ValueError(
                    f"Each item of {name} is {len(item)} separate numbers. Return a row "
                    "as one array or tensor, with any label after it."
                )
            item = item[0]  # (input, label)
        rows = convert(item, name)
        yield rows if batched else rows[None]
