"""The rows of torch's datasets and loaders. This is imported only to read one of those."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import cast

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

from .._notes import note
from .._seeds import Seed
from .._torch_modes import OwnGenerator
from .arrays import first_cell, in_memory, spool
from .images import is_picture

Stream = Dataset | DataLoader

_INPUT_KEYS = (
    *("pixel_values", "image", "images", "img", "text", "sentence"),
    *("input", "inputs", "input_ids", "features", "data", "x"),
)


def _is_batched(stream: Stream) -> bool:
    return isinstance(stream, DataLoader) and stream.batch_sampler is not None


def is_shuffled(value: object) -> bool:
    """Tell whether a loader draws at random in a way that cannot be undone."""
    random = RandomSampler | SubsetRandomSampler | WeightedRandomSampler
    return (
        isinstance(value, DataLoader)
        and isinstance(_sampler(value), random)
        and not _only_reorders(value)
    )


def read_stream(stream: Stream, name: str, seed: Seed) -> np.ndarray | list[object]:
    """Read every row once, as an array or else as a list of texts or images."""
    # A DataLoader draws random numbers even if it does not shuffle.
    with OwnGenerator(seed.integer(f"stream {name}")):
        items = _inputs(stream, name)
        if not _is_batched(stream):
            items = ([item] for item in items)
        head = list(itertools.islice(items, 1))
        batches = itertools.chain(head, items)
        first = first_cell(head[0]) if head else None
        if isinstance(first, str) or is_picture(first):
            return [row for batch in batches for row in cast(Iterable[object], batch)]
        return spool((in_memory(batch, name) for batch in batches), name)


def _inputs(stream: Stream, name: str) -> Iterator[object]:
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
    return (_input_of(item, name, _is_batched(stream)) for item in items)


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
    first = item[0]
    return _input_of(first, name, batched) if isinstance(first, Mapping) else first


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
