"""The rows of all samples together, handed out in chunks."""

import operator
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from .device import CPU, Resources, with_float64
from .modes import full_precision
from .parallel import spread, tree_reduce
from .sample import NonFiniteError, Sample, at_common_precision
from .seeds import Seed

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
    table: np.ndarray | None = None  # the cells that the rows were made from, if any
    texts: Mapping[int, np.ndarray] = field(default_factory=dict)  # as `Cells` has them
    _memo: dict[Hashable, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.networks, self.device = self.device, with_float64(self.device)

    @classmethod
    def read(
        cls, sample: Sample, index: slice | np.ndarray, device: torch.device
    ) -> "Chunk":
        def locate(rows: np.ndarray) -> str:
            row = sample.first_row + np.arange(len(sample))[index][rows].min()
            return f"row {row} of {sample.name}"

        cells = sample.cells and sample.cells.part(index)
        return cls(
            sample.read(index),
            device,
            locate,
            cells.values if cells else None,
            cells.texts if cells else {},
        )

    @property
    def cells(self) -> np.ndarray:
        """One float for each of the user's own cells."""
        return self.rows if self.table is None else self.table

    @property
    def is_constant(self) -> bool:
        """Whether all rows are the same."""
        cells = self.cells
        return all(
            np.array_equal(row, cells[0], equal_nan=True) for row in cells
        ) and all((own == own[0]).all() for own in self.texts.values())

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
        self.samples = at_common_precision(samples)
        self.sizes = [len(sample) for sample in samples]
        self.starts = np.cumsum([0, *self.sizes])
        self.seed = seed
        self.resources = resources
        most = max(64, _WHOLE_VALUES // samples[0].width)
        self.whole = len(self) <= min(WHOLE_ROWS, most)
        self.pilot_index = self.choose(
            len(self) if self.whole else min(_PILOT_ROWS, most), "pilot"
        )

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
            start
            + np.sort(rng.choice(stop - start, min(count, stop - start), replace=False))
            for start, stop in pairwise(self.starts)
        ]

    def take(self, index: np.ndarray) -> Chunk:
        """Read the given rows into one chunk."""
        dtype = np.result_type(*(sample.dtype for sample in self.samples))
        rows = np.empty((len(index), self.samples[0].width), dtype)
        order = np.argsort(index)
        bounds = pairwise(np.searchsorted(index[order], self.starts))
        for sample, start, (a, b) in zip(
            self.samples, self.starts, bounds, strict=False
        ):
            # In pieces that stay in cache, unless each read would rerun a Dask graph.
            step = len(index) if sample.is_dask else max(1, 2**16 // sample.width)
            for places in np.split(order[a:b], range(step, b - a, step)):
                rows[places] = sample.read(index[places] - start)

        def locate(positions: np.ndarray) -> str:
            row = index[positions].min()
            label = self.labels[row]
            return f"row {row - self.starts[label]} of {self.samples[label].name}"

        return Chunk(
            rows, self.resources.networks, locate, self._cells(index), self.texts(index)
        )

    @cached_property
    def categorical(self) -> np.ndarray:
        """Flag each column of the cells that holds levels."""
        first = self.samples[0]
        return first.cells.categorical if first.cells else np.zeros(first.width, bool)

    @cached_property
    def census(self) -> np.ndarray:
        """The cells of far more rows than the pilot's, in which rare values show."""
        count = _CENSUS_VALUES // len(self.categorical)
        if self.whole or count <= len(self.pilot_index):
            return self.pilot.cells
        return self.cells(self.choose(count, "census"))

    def cells(self, index: np.ndarray) -> np.ndarray:
        """Read the cells of the given rows."""
        cells = self._cells(index)
        return self.take(index).rows if cells is None else cells

    def texts(self, index: np.ndarray) -> dict[int, np.ndarray]:
        """Read the strings of the given rows, for each column of free text."""
        return {place: own[index] for place, own in self._texts.items()}

    @cached_property
    def _texts(self) -> dict[int, np.ndarray]:
        parts = [sample.cells.texts if sample.cells else {} for sample in self.samples]
        return {i: np.concatenate([own[i] for own in parts]) for i in parts[0]}

    def _cells(self, index: np.ndarray) -> np.ndarray | None:
        if self.samples[0].cells is None:
            return None
        cells, labels = (
            np.empty((len(index), len(self.categorical))),
            self.labels[index],
        )
        for label, sample in enumerate(self.samples):
            assert sample.cells is not None
            own = labels == label
            cells[own] = sample.cells.values[index[own] - self.starts[label]]
        return cells

    def keep(self, flags: np.ndarray) -> "Pool":
        """Return a pool of the flagged rows."""
        parts = zip(self.samples, np.split(flags, self.starts[1:-1]), strict=True)
        samples = [s.part(np.flatnonzero(own)) for s, own in parts]
        return Pool(samples, self.seed, self.resources)

    def arrange(self, values: np.ndarray) -> np.ndarray:
        """Put one value for each row in the order in which `fold` visits them."""
        return values[self.pilot_index] if self.whole else values

    def fold(
        self,
        summarise: Callable[[Chunk, np.ndarray], T],
        merge: Callable[[T, T], T],
        tags: np.ndarray,
        label: str,
    ) -> T:
        """Summarise each chunk with its share of the arranged `tags`, and merge.

        Rows are visited in their own order only if the tags never fall.
        """
        if self.whole:
            return summarise(self.pilot, tags)
        work = partial(_fold_segment, summarise, merge, self.resources.networks)
        totals = []
        for sample, (start, stop) in zip(
            self.samples, pairwise(self.starts), strict=True
        ):
            fold = _fold_dask if sample.is_dask else _fold_local
            try:
                totals.append(
                    fold(sample, work, merge, tags[start:stop], self.resources, label)
                )
            except NonFiniteError:
                sample.require_finite()  # the task that failed first may hold a later row
                raise
        return tree_reduce(merge, totals)

    def collect(self, function: Callable[[Chunk], Tensor]) -> list[Tensor]:
        """Apply a function to every row; return each sample's values in its own order."""
        parts = self.fold(
            partial(_as_list, function), operator.add, self.labels, "Scoring"
        )
        values = torch.cat(parts)
        if self.whole:
            values = values[torch.from_numpy(np.argsort(self.pilot_index))]
        return list(values.split(self.sizes))


def _as_list(
    function: Callable[[Chunk], Tensor], chunk: Chunk, _: np.ndarray
) -> list[Tensor]:
    return [function(chunk)]


def _fold_segment(
    summarise: Callable[[Chunk, np.ndarray], T],
    merge: Callable[[T, T], T],
    device: torch.device,
    segment: Sample,
    tags: np.ndarray,
) -> T:
    chunks: Iterator[slice | np.ndarray] = segment.slices()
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


def _fold_local(
    sample: Sample,
    work: Callable[[Sample, np.ndarray], T],
    merge: Callable[[T, T], T],
    tags: np.ndarray,
    resources: Resources,
    label: str,
) -> T:
    # Short segments of wide rows keep the progress bar and Ctrl-C responsive.
    step = min(_SEGMENT_ROWS, max(1, 2**22 // sample.width))

    def fold(start: int) -> T:
        index = slice(start, start + step)
        return work(sample.part(index, start), tags[index])

    tasks = [(start,) for start in range(0, len(sample), step)]
    label = f"{label} {sample.name}"
    return tree_reduce(merge, spread(fold, tasks, resources, label, shared_memory=True))


def _fold_dask(
    sample: Sample,
    work: Callable[[Sample, np.ndarray], T],
    merge: Callable[[T, T], T],
    tags: np.ndarray,
    resources: Resources,
    label: str,
) -> T:
    """Summarise each block where it lives; only the summaries travel."""
    from dask import delayed

    data = sample.data[:].rechunk(dict.fromkeys(range(1, len(sample.data.shape)), -1))
    bounds = pairwise(np.cumsum([0, *data.chunks[0]]))
    shared = delayed(work, traverse=False)  # one copy of the kernel in the graph
    parts = (
        delayed(_call)(
            shared,
            delayed(Sample)(sample.name, block, start, sample.bits),
            tags[start:stop],
        )
        for block, (start, stop) in zip(data.to_delayed().ravel(), bounds, strict=True)
        if stop > start
    )
    return tree_reduce(delayed(merge), parts).compute()


def _call(function: Callable[..., T], *args: Any) -> T:
    return function(*args)
