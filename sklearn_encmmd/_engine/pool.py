"""The rows of all samples together, handed out in chunks."""

import operator
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from .._data.kinds import key
from .._data.precision import Precision, float_size
from .._data.sample import Index, NonFiniteError, Sample, rows_at
from .._data.table import Table
from .._seeds import Seed
from .._torch_modes import full_precision
from .devices import CPU, Resources, with_float64
from .parallel import spread, tree_reduce

T = TypeVar("T")

WHOLE_ROWS = 4096  # a pool of up to this many rows is handled as a single chunk
_WHOLE_VALUES = 2**26
_PILOT_ROWS = 2048
_CENSUS_VALUES = 2**22
_SEGMENT_ROWS = 2**15


@dataclass(eq=False)
class Chunk:
    """Flat rows, and whatever has been computed from them so far."""

    rows: np.ndarray
    device: torch.device = CPU
    locate: Callable[[np.ndarray], str] = lambda rows: f"row {rows.min()}"
    # These three go with the rows, as they do in a `Sample`.
    table: Table | None = None
    codes: np.ndarray | None = None
    image_sizes: np.ndarray | None = None
    _memo: dict[Hashable, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # As in `Resources`, networks and statistics may have to use different devices.
        self.networks, self.device = self.device, with_float64(self.device)

    @classmethod
    def read(cls, sample: Sample, index: Index, device: torch.device) -> "Chunk":
        def locate(rows: np.ndarray) -> str:
            row = np.asarray(sample.places_at(index))[rows].min()
            return f"row {row} of {sample.name}"

        table = sample.table and sample.table.take(index)
        codes, sizes = rows_at(sample.codes, index), rows_at(sample.image_sizes, index)
        return cls(sample.read(index), device, locate, table, codes, sizes)

    @property
    def cells(self) -> np.ndarray:
        """One float for each of the user's own cells."""
        return self.table.cells if self.table else self.rows

    @property
    def texts(self) -> Mapping[int, np.ndarray]:
        """The strings of each column of free text, by its place."""
        return self.table.texts if self.table else {}

    @property
    def is_constant(self) -> bool:
        """Whether all rows are the same."""
        cells, others = self.cells, [*self.texts.values(), self.codes, self.image_sizes]
        if not all(np.array_equal(row, cells[0], equal_nan=True) for row in cells):
            return False
        return all(part is None or (part == part[0]).all() for part in others)

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Share a result, such as the codes, among the statistics that need it."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]

    def recall(self, key: Hashable) -> Any:
        """Return what `once` has stored under `key`, or None."""
        return self._memo.get(key)


class Pool:
    """Samples laid end to end, with a label-blind `pilot` to learn from.

    A small pool is its own pilot. It is shuffled before anything is computed, so that
    even rounding, which can depend on a row's place in a batch, is blind to the labels.
    A large one is never loaded: its pilot is a random subset.
    """

    def __init__(self, samples: Sequence[Sample], seed: Seed, resources: Resources):
        self.samples = list(samples)
        self.sizes = [len(sample) for sample in samples]
        self.starts = np.cumsum([0, *self.sizes])
        self.seed = seed
        self.resources = resources
        most = max(64, _WHOLE_VALUES // samples[0].width)
        self.whole = len(self) <= min(WHOLE_ROWS, most)
        n_pilot_rows = len(self) if self.whole else min(_PILOT_ROWS, most)
        self.pilot_index = self.choose(n_pilot_rows, "pilot")
        # A table's cells were brought to one precision before they were encoded.
        if len(samples) > 1 and not (samples[0].table or samples[0].precision):
            self._share_precision()

    def _share_precision(self) -> None:
        dtypes = [sample.data.dtype for sample in self.samples]
        sizes, width = np.array(list(map(float_size, dtypes))), self.samples[0].width
        has_float64 = any(dtype.kind == "f" and dtype.itemsize >= 8 for dtype in dtypes)
        if has_float64 or np.ptp(sizes):
            census = self.take(self.choose(max(64, _CENSUS_VALUES // width), "census"))
            shared = Precision.learn(census.rows, np.repeat(sizes[:, None], width, 1))
            self.samples = [replace(s, precision=shared) for s in self.samples]

    def __len__(self) -> int:
        return int(self.starts[-1])

    @property
    def tolerance(self) -> float:
        """How far apart computed values of order one must be to count as different.

        Rounding depends on a batch's size. A large pool is read sample by sample, so
        whatever magnifies rounding, as ranking tied values does, could see the labels.
        """
        return 0.0 if self.whole else 1e-4

    @cached_property
    def labels(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sizes), dtype=np.int16), self.sizes)

    def by_sample(self, values: np.ndarray) -> list[np.ndarray]:
        """Cut an array with a value for each row into one for each sample."""
        return np.split(values, self.starts[1:-1])

    @cached_property
    def pilot(self) -> Chunk:
        return self.take(self.pilot_index)

    def choose(self, count: int, purpose: str) -> np.ndarray:
        """Draw up to `count` row numbers, in random order."""
        rng = self.seed.rng(purpose)
        return rng.choice(len(self), min(count, len(self)), replace=False)

    def choose_from_each(self, count: int, purpose: str) -> list[np.ndarray]:
        """Draw up to `count` row numbers from each sample. This is not label-blind."""
        rng = self.seed.rng(purpose)
        return [
            start + np.sort(rng.choice(size, min(count, size), replace=False))
            for start, size in zip(self.starts[:-1], self.sizes, strict=True)
        ]

    def take(self, index: np.ndarray) -> Chunk:
        """Read the given rows into one chunk."""
        dtype = np.result_type(*(sample.dtype for sample in self.samples))
        rows = np.empty((len(index), self.samples[0].width), dtype)
        order = np.argsort(index)
        bounds = pairwise(np.searchsorted(index[order], self.starts))
        for label, (a, b) in enumerate(bounds):
            sample, start = self.samples[label], self.starts[label]
            # In pieces that stay in cache, unless each read would rerun a Dask graph.
            step = len(index) if sample.is_dask else max(1, 2**16 // sample.width)
            for places in np.split(order[a:b], range(step, b - a, step)):
                rows[places] = sample.read(index[places] - start)

        # A link from the pilot back to the pool would keep both in memory after the call.
        starts, samples = self.starts, self.samples

        def locate(positions: np.ndarray) -> str:
            row = index[positions].min()
            label = starts.searchsorted(row, "right") - 1
            (place,) = samples[label].places_at(np.array([row - starts[label]]))
            return f"row {place} of {samples[label].name}"

        codes, sizes = (rows_at(each, index) for each in self._codes_and_image_sizes)
        table = self.table(index)
        return Chunk(rows, self.resources.networks, locate, table, codes, sizes)

    @cached_property
    def categorical(self) -> np.ndarray:
        """Flag each column of the cells that holds levels."""
        first = self.samples[0]
        return first.table.categorical if first.table else np.zeros(first.width, bool)

    @cached_property
    def census(self) -> np.ndarray:
        """The cells of far more rows than the pilot's, in which rare values show."""
        count = _CENSUS_VALUES // len(self.categorical)
        if self.whole or count <= len(self.pilot_index):
            return self.pilot.cells
        return self.cells(self.choose(count, "census"))

    def cells(self, index: np.ndarray) -> np.ndarray:
        """Read the cells of the given rows."""
        table = self.table(index)
        return table.cells if table else self.take(index).rows

    def table(self, index: np.ndarray) -> Table | None:
        """Read the given rows of the samples' tables, if they have any."""
        labels = self.labels[index]
        parts = [
            sample.table.take(index[labels == label] - self.starts[label])
            for label, sample in enumerate(self.samples)
            if sample.table
        ]
        places = labels.argsort(kind="stable").argsort()
        return parts[0].followed_by(parts[1:]).take(places) if parts else None

    @cached_property
    def _codes_and_image_sizes(self) -> list[np.ndarray | None]:
        both = zip(*((s.codes, s.image_sizes) for s in self.samples), strict=True)
        return [None if parts[0] is None else np.concatenate(parts) for parts in both]

    @cached_property
    def unshared(self) -> float:
        """The least share of a sample's rows to replace for it to be a copy of another."""
        hashes = torch.cat(self.collect(_hashes)).numpy()
        values, places = np.unique(hashes, return_inverse=True)
        parts = self.by_sample(places)
        shares = [np.bincount(own, minlength=len(values)) / len(own) for own in parts]
        return float(np.ptp(shares, axis=0).sum() / 2)

    def keep(self, flags: np.ndarray) -> "Pool":
        """Return a pool of the flagged rows."""
        parts = zip(self.samples, self.by_sample(flags), strict=True)
        samples = [s.part(np.flatnonzero(kept)) for s, kept in parts]
        return Pool(samples, self.seed, self.resources)

    @property
    def order(self) -> np.ndarray | slice:
        """The order in which `fold` visits the rows."""
        return self.pilot_index if self.whole else slice(None)

    def arrange(self, values: np.ndarray) -> np.ndarray:
        """Put one value for each row in that order."""
        return values[self.order]

    def fold(
        self,
        summarise: Callable[[Chunk, np.ndarray], T],
        merge: Callable[[T, T], T],
        tags: np.ndarray,
        label: str,
    ) -> T:
        """Summarise each chunk with its rows' `tags`, which follow `order`, and merge.

        Unless the tags are ascending, rows with the same tag are brought together first.
        """
        if self.whole:
            return summarise(self.pilot, tags)
        work = partial(_fold_segment, summarise, merge, self.resources.networks)
        totals = []
        for sample, own in zip(self.samples, self.by_sample(tags), strict=True):
            try:
                if sample.is_dask:
                    totals.append(_fold_dask(sample, own, work, merge))
                else:
                    parts = _map_segments(sample, own, work, self.resources, label)
                    totals.append(tree_reduce(merge, parts))
            except NonFiniteError:
                sample.require_finite()  # This names the first such row.
                raise
        return tree_reduce(merge, totals)

    def collect(self, function: Callable[[Chunk], Tensor]) -> list[Tensor]:
        """Apply a function to every row; return each sample's values in its own order."""
        parts = self.fold(
            lambda chunk, _: [function(chunk)], operator.add, self.labels, "Scoring"
        )
        values = torch.cat(parts)
        if self.whole:
            values = values[torch.from_numpy(np.argsort(self.pilot_index))]
        return list(values.split(self.sizes))


def cell_hashes(cells: np.ndarray) -> np.ndarray:
    """Return 64 bits for each cell, which depend on its value and on its column."""
    # The bits of 0 and -0 differ, and so do those of the many NaNs.
    numbers = np.add(cells, 0.0, dtype=float)
    numbers[np.isnan(numbers)] = np.nan
    bits = numbers.view(np.int64)
    bits ^= (bits >> 32) & 0xFFFFFFFF  # A round number has only its highest bits set.
    bits *= _odd_factors(bits.shape[1])
    return bits


def row_hashes(cells: np.ndarray, texts: Mapping[int, np.ndarray]) -> np.ndarray:
    """Return 64 bits for each row, which only equal rows share."""
    keys = [list(map(key, column)) for column in texts.values()]
    return cell_hashes(np.column_stack([cells, *keys]) if keys else cells).sum(1)


@lru_cache(maxsize=8)
def _odd_factors(count: int) -> np.ndarray:
    return 2 * np.random.default_rng(0).integers(2**62, size=count) + 1


def _hashes(chunk: Chunk) -> Tensor:
    cells, sizes = chunk.cells, chunk.image_sizes
    cells = cells if sizes is None else np.hstack([cells, sizes])
    return torch.from_numpy(row_hashes(cells, chunk.texts))


def _fold_segment(
    summarise: Callable[[Chunk, np.ndarray], T],
    merge: Callable[[T, T], T],
    device: torch.device,
    segment: Sample,
    tags: np.ndarray,
) -> T:
    chunks: Iterator[Index] = segment.slices()
    if (np.diff(tags) < 0).any():
        # A chunk then holds a few whole bins, and not a few rows of every bin.
        order = tags.argsort(kind="stable")
        chunks = (order[index] for index in segment.slices())
    with full_precision(with_float64(device)):
        parts = (
            summarise(Chunk.read(segment, index, device), tags[index])
            for index in chunks
        )
        return tree_reduce(merge, parts)


def _map_segments(
    sample: Sample,
    tags: np.ndarray,
    work: Callable[[Sample, np.ndarray], T],
    resources: Resources,
    label: str,
) -> Iterator[T]:
    # Short segments of wide rows keep the progress bar and Ctrl-C responsive.
    step = min(_SEGMENT_ROWS, max(1, 2**22 // sample.width))

    def fold(start: int) -> T:
        index = slice(start, start + step)
        return work(sample.part(index), tags[index])

    starts, label = range(0, len(sample), step), f"{label} {sample.name}"
    return spread(fold, starts, resources, label, shared_memory=True)


def _fold_dask(
    sample: Sample,
    tags: np.ndarray,
    work: Callable[[Sample, np.ndarray], T],
    merge: Callable[[T, T], T],
) -> T:
    """Summarise each block where it lives; only the summaries travel."""
    from dask import delayed

    data = sample.data[:].rechunk(dict.fromkeys(range(1, len(sample.data.shape)), -1))
    bounds = pairwise(np.cumsum([0, *data.chunks[0]]))
    shared = delayed(work, traverse=False)  # one copy of the kernel in the graph
    make, parts = delayed(Sample), []
    for block, (start, stop) in zip(data.to_delayed().ravel(), bounds, strict=True):
        if stop > start:
            index = slice(start, stop)
            places, codes = sample.places_at(index), rows_at(sample.codes, index)
            segment = make(sample.name, block, places, sample.precision, codes=codes)
            parts.append(delayed(operator.call)(shared, segment, tags[index]))
    return tree_reduce(delayed(merge), parts).compute()
