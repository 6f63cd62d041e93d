"""Hold a random part of two large tables for the costly members, and count all their rows.

The held rows are an ordinary run. The rest are dealt at random into bins, of which only the
counts are kept. A split permutes the held rows and the bins apart from each other, so the
level is as exact as if all the rows were held.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np

from .._data.codebook import FIRST, Codebook
from .._data.datasets import Array, Dataset, Labels
from .._data.partitioned import OnWorkers, unrepeatable
from .._engine.comparison import Comparison
from .._engine.dealing import HELD, deal
from .._engine.dependence import Dependence
from .._engine.designs import Design
from .._engine.splits import draw_splits, split_blocks
from .._engine.tallies import Tally, TallyScan
from .._members.member import MAX_SCANNED_COLUMNS
from .._notes import note
from .._seeds import Seed
from .chain import Chain
from .overlap import Overlap


@dataclass(frozen=True, eq=False)
class Counted:
    """Two samples, the part of them that is held, and the counts of the rest."""

    samples: Sequence[Dataset]
    places: list[np.ndarray]  # of the held rows in each sample
    unread: list[Dataset]  # the held rows, with all their columns
    held: list[Dataset]
    dependence: Dependence  # of the held rows
    codebook: Codebook
    design: Design  # whose units are the bins of the rest
    counts: np.ndarray  # of the rest, shape (codes, bins)

    @property
    def is_held(self) -> np.ndarray:
        flags = np.zeros(sum(map(len, self.samples)), bool)
        flags[np.r_[self.places[0], len(self.samples[0]) + self.places[1]]] = True
        return flags

    @property
    def share_held(self) -> float:
        """The variance of a difference of means in all the rows, over that in the held ones."""
        variance = sum(1 / len(data) for data in self.samples)
        return variance / sum(1 / len(data) for data in self.held)

    def scan(self, comparison: Comparison) -> TallyScan:
        """Evaluate the counts of all the rows, on the splits that the other members use."""
        design, pool = comparison.permuted, comparison.pool
        units = np.empty(len(pool), int)
        units[pool.order] = design.unit_of_row
        count = partial(self.codebook.count, range(self.held[0].width), design.n_units)
        held = sum(map(count, self.held, pool.by_sample(units)))
        labels = np.r_[design.labels, self.design.labels]

        def splits() -> Iterator[np.ndarray]:
            blocks = split_blocks(design, comparison.n_permutations, pool.seed)
            for i, first in enumerate(block() for block in blocks):
                second = draw_splits(self.design, len(first), pool.seed.rng("rest", i))
                if i == 0:
                    second[0] = self.design.labels
                yield np.c_[first, second]

        tally = Tally(self.codebook, np.c_[held, self.counts], labels)
        return tally.on_splits(splits())


@dataclass(frozen=True)
class Budget:
    """How many rows of each table to hold."""

    max_rows: int
    seed: Seed
    n_jobs: int | None

    @classmethod
    def of(
        cls,
        chain: Chain,
        samples: Sequence[Dataset],
        seed: Seed,
        options: Mapping[str, object],
    ) -> "Budget | None":
        """Return None unless the test has a budget, and these are tables that exceed it."""
        if chain.steps or chain.searches or not all(map(_is_countable, samples)):
            return None
        max_rows = chain.test._max_rows
        if max_rows is None or max(map(len, samples)) <= max_rows:
            return None
        return cls(max_rows, seed, cast(int, options.get("n_jobs", chain.test.n_jobs)))

    def spend(
        self,
        samples: Sequence[Dataset],
        dependence: Dependence,
        read: Callable[[list[Dataset]], list[Dataset]],
        ignored: Labels,
    ) -> Counted | None:
        """Return None if all the rows are needed. `read` types them, less `ignored`."""
        sizes, rng = list(map(len, samples)), self.seed.rng("budget")
        if not (dealt := deal(sizes, dependence, self.max_rows, rng)):
            return None
        tags, design = dealt
        places = [np.flatnonzero(own == HELD) for own in tags]
        unread = [
            data.take(index).fetched()
            for data, index in zip(samples, places, strict=True)
        ]
        held, is_free = read(unread), dependence.is_free and dependence.edits is None
        # Rows that both samples hold can be matched only among all the rows.
        if is_free and Overlap.find(held, [], self.seed.rng("overlap")):
            return None
        columns = map(partial(_columns, ignored), samples, held)
        codebook = Codebook.learn(held, list(columns))
        n_tags = (1 + np.bincount(design.labels)).tolist()
        parts = zip(samples, unread, codebook.places, tags, n_tags, strict=True)
        counts = [self._count(codebook, *part, held[0].table is None) for part in parts]
        totals = np.column_stack([found.sum(1) for found in counts])
        # Random parts of a table and of its copy differ by chance, so copies are held whole.
        is_paired = dependence.paired or dependence.edits is not None
        if not is_paired and Tally(codebook, totals, np.arange(2)).is_too_alike:
            return None
        n, m = map(len, held)
        note(
            "counted",
            f"Every cell was counted. All else is from a random {n:,} and {m:,} rows.",
        )
        if not is_free:
            dependence = dependence.subset(np.concatenate(tags) == HELD)
        rest = np.empty((len(totals), design.n_units), np.int64)
        for label, found in enumerate(counts):
            rest[:, design.labels == label] = np.delete(found, HELD, 1)
        return Counted(
            samples, places, unread, held, dependence, codebook, design, rest
        )

    def _count(
        self,
        codebook: Codebook,
        data: Dataset,
        held: Dataset,
        columns: Sequence[int],
        tags: np.ndarray,
        n_tags: int,
        is_array: bool,
    ) -> np.ndarray:
        """Count a sample's codes by their tags. An array may not have missing cells."""
        count = partial(codebook.count, columns, n_tags)
        counts = data.fold(count, operator.add, tags, self.n_jobs)
        if is_array and counts[codebook.starts[:-1, None] + range(FIRST)].any():
            data.select(columns).opened().numbers().require_finite()
        # A row that has moved since the held ones were read could be counted twice.
        if isinstance(data, OnWorkers):
            again = count(held, np.full(len(held), HELD))
            if (again[:, HELD] != counts[:, HELD]).any():
                raise unrepeatable(data.name)
        return counts


def _is_countable(data: Dataset) -> bool:
    if isinstance(data, Array):
        is_dense = isinstance(data.data, np.ndarray) or hasattr(data.data, "dask")
        if not (is_dense and len(data.shape) == 2 and data.data.dtype.kind in "biuf"):
            return False
    elif data.labels is None:
        return False
    return 0 < data.width <= MAX_SCANNED_COLUMNS


def _columns(ignored: Labels, data: Dataset, held: Dataset) -> list[int]:
    """Return the place in a whole sample of each column of its held rows."""
    if data.labels and held.labels:
        return list(map(data.labels.index, held.labels))
    labels = data.labels or range(data.width)
    return [place for place, label in enumerate(labels) if label not in ignored]
