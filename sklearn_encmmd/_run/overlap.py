"""Rows that both samples hold, which must neither invent a change nor hide one.

Such a row adds the same to both means, but a permutation would part its two copies. So the
test is of the other rows. If the samples differ in size, a shared row weighs more in the
smaller one, which then keeps just enough of them for the gap between the tested rows to be
proportional to that between the whole samples. No row is tested twice, so the level is exact.

A row that was edited in one cell is still nearly its original, and so is paired with that.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import stats

from .._data.datasets import Dataset, typed
from .._data.images import Picture, Pictures
from .._data.kinds import key
from .._engine.dependence import Dependence
from .._engine.pool import cell_hashes, row_hashes
from .._members.member import MAX_SCANNED_COLUMNS
from .._notes import note

_UNLIKELY = 1e-3
_MIN_EDITS = 12  # Fewer pairs allow too few splits, and do better unpaired.
_MAX_MATCHED_CELLS = 2**23
_MAX_COPIED = 2**15
_MAX_SURVEYED = 2**18  # rows, in which to look for an overlap before counting it


@dataclass(frozen=True)
class Overlap:
    """The rows that two samples share. Each array has a flag for every pooled row."""

    n_shared: int
    distinct: np.ndarray  # leaves out one copy of each shared row
    tested: np.ndarray
    # The gap between the samples is this multiple of that between their tested rows.
    weight: float
    ids: np.ndarray  # a number for each row, which only equal rows share
    has_twins: bool = False  # whether both copies of some shared rows are tested

    @classmethod
    def find(
        cls, datasets: list[Dataset], given: list[Dataset], rng: np.random.Generator
    ) -> "Overlap | None":
        """Return None unless the samples have more rows in common than chance would give."""
        n, m = map(len, datasets)
        if (hashes := _hashes(datasets)) is None:
            return None
        # Rows that differ only in what is given are not the same rows.
        if given and (contexts := _hashes(typed(given))) is not None:
            hashes = hashes + 1_000_003 * contexts
        # A first look is at some of the rows. Choosing by hash keeps equal rows together.
        in_slice = (hashes >> 32) % (len(hashes) // _MAX_SURVEYED + 1) == 0
        if not _are_shared(hashes[in_slice], int(in_slice[:n].sum())):
            return None
        in_x, in_y, rows = _count(hashes, n)
        # Some of the pairs of equal rows are due to chance, and those have to stay.
        is_pair = in_x + in_y == 2
        twins = np.flatnonzero(is_pair & (in_x == 1))
        by_chance = round((is_pair.sum() - len(twins)) * 2 * n * m / (n**2 + m**2))
        twins = rng.permutation(twins)[by_chance:]
        n_shared = int(np.minimum(in_x, in_y).sum())

        in_smaller = (np.arange(n + m) < n) == (n < m)
        n_kept = round(len(twins) * abs(n - m) / max(n, m))
        tested = ~np.isin(rows, twins) | (in_smaller & np.isin(rows, twins[:n_kept]))
        distinct = in_smaller | ~np.isin(rows, twins)
        return cls(n_shared, distinct, tested, 1 - len(twins) / max(n, m), rows)

    def with_enough_rows(
        self, sizes: Sequence[int], dependence: Dependence, alpha: float
    ) -> "Overlap":
        """Test shared rows after all, if the others are too few ever to show a change."""
        labels = np.repeat([0, 1], sizes)[self.tested]
        if np.bincount(labels, minlength=2).min() > 1:
            design = dependence.subset(self.tested).design(labels)
            if design.n_splits() >= 10 / alpha:
                return self
        # The samples are then all but copies, and more of their shared rows would add nothing.
        step = sum(sizes) // _MAX_COPIED + 1
        tested = self.tested | (self.ids % step == 0)
        weight = float(tested.mean())
        return Overlap(self.n_shared, tested, tested, weight, self.ids, has_twins=True)

    def dependence(self, declared: Dependence, datasets: list[Dataset]) -> Dependence:
        """Return how the tested rows depend on each other."""
        tested = declared.subset(self.tested)
        n_cells = self.tested.sum() * datasets[0].width
        if self.has_twins or self.tested.all() or n_cells > _MAX_MATCHED_CELLS:
            return tested
        x, y = map(_as_cells, flagged_rows(datasets, self.tested))
        if x is None or y is None:
            return tested
        return replace(tested, edits=_match_edits(x, y))

    def keeping(self, flags: np.ndarray) -> "Overlap":
        """Test only the flagged ones of the tested rows."""
        tested = self.tested.copy()
        tested[tested] = flags
        return replace(self, tested=tested)

    def describe(self, sizes: Sequence[int]) -> None:
        n, m = (int(flags.sum()) for flags in np.split(self.tested, sizes[:1]))
        rest = f" So {n:,} and {m:,} rows were tested."
        note(
            "shared_rows",
            f"{self.n_shared:,} rows are in both samples: {self.n_shared / sizes[0]:.0%} of "
            f"the first and {self.n_shared / sizes[1]:.0%} of the second."
            + ("" if self.tested.all() else rest),
        )


def flagged_rows(datasets: list[Dataset], flags: np.ndarray | None) -> list[Dataset]:
    """Keep the flagged ones of the pooled rows, or all of them."""
    if flags is None:
        return datasets
    parts = np.split(flags, np.cumsum(list(map(len, datasets)))[:-1])
    return [
        d.take(np.flatnonzero(part)) for d, part in zip(datasets, parts, strict=True)
    ]


def _count(hashes: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Count each distinct row among the first `n` and among the others, and number the rows."""
    distinct, rows = np.unique(hashes, return_inverse=True)
    in_x = np.bincount(rows[:n], minlength=len(distinct))
    return in_x, np.bincount(rows) - in_x, rows


def _are_shared(hashes: np.ndarray, n: int) -> bool:
    """Tell whether equal rows are in both samples more often than independent ones would be.

    Independent rows of discrete data are often equal too. But then some of the repeated rows
    are in one sample only, so we count those.
    """
    in_x, in_y, _ = _count(hashes, n)
    is_repeated, share = in_x + in_y > 1, n / max(1, len(hashes))
    counts = (in_x + in_y)[is_repeated]
    if not len(counts):
        return False
    chance = np.mean(share**counts + (1 - share) ** counts)
    n_confined = np.sum(np.minimum(in_x, in_y)[is_repeated] == 0)
    return stats.binom.cdf(n_confined, len(counts), chance) <= _UNLIKELY


def row_ids(datasets: Sequence[Dataset]) -> np.ndarray | None:
    """Number the pooled rows so that only equal ones share a number, if they can be read."""
    hashes = _hashes(datasets)
    return None if hashes is None else np.unique(hashes, return_inverse=True)[1]


def _hashes(datasets: Sequence[Dataset]) -> np.ndarray | None:
    if all(data.table for data in datasets):
        tables = [data.table for data in datasets if data.table]
        if tables[0].errors:
            return None
        step = max(1, 2**18 // len(tables[0].types))
        blocks = (
            table.take(slice(start, start + step))
            for table in tables
            for start in range(0, len(table.cells), step)
        )
        hashes = [row_hashes(block.cells, block.texts) for block in blocks]
    elif pictures := [data.rows for data in datasets if isinstance(data, Pictures)]:
        hashes = [np.array(list(map(_picture_hash, rows))) for rows in pictures]
    elif all(data.is_numeric and not data.numbers().is_dask for data in datasets):
        samples = [data.numbers() for data in datasets]
        # A copy in another dtype is the same only at the narrower one's precision.
        is_narrow = any(sample.data.dtype == np.float32 for sample in samples)
        rows = (s.load(index) for s in samples for index in s.slices())
        with np.errstate(over="ignore"):
            hashes = [row_hashes(r.astype("f4") if is_narrow else r, {}) for r in rows]
    else:
        return None
    return np.concatenate(hashes)


def _picture_hash(picture: Picture) -> int:
    if isinstance(picture, Path) and not picture.is_file():
        return hash(picture)  # Decoding it will say what is wrong.
    data = picture.read_bytes() if isinstance(picture, Path) else picture.tobytes()
    return zlib.crc32(data) * 2**31 + zlib.adler32(data) % 2**31


def _as_cells(data: Dataset) -> np.ndarray | None:
    """Return a table's rows with a number for each cell, which changes if its text does."""
    if data.table is None:
        is_table = data.is_numeric and len(data.row_shape) == 1
        return data.numbers().load().astype(float) if is_table else None
    cells = data.table.cells.copy()
    for place, texts in data.table.texts.items():
        cells[:, place] = np.nan_to_num(cells[:, place]) + list(map(key, texts))
    return cells


def _match_edits(x: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """Number the pooled rows, with one number for two that agree in all cells but one."""
    cells, n = np.concatenate([x, y]), len(x)
    if cells.shape[1] > MAX_SCANNED_COLUMNS:
        return None
    # A row's hash is the sum of its cells', so any one of those can be taken out.
    terms = cell_hashes(cells).T
    ids, is_free = np.arange(len(cells)), np.ones(len(cells), bool)
    for hashes in terms.sum(0) - terms:
        in_x, in_y, rows = _count(hashes, n)
        is_matched = ((in_x == 1) & (in_y == 1))[rows]
        # Where the other columns are coarse, unrelated rows agree in them as well.
        if np.sum(is_matched) < 10 * np.sum((in_x + in_y > 1)[rows] & ~is_matched):
            continue
        is_matched &= (np.bincount(rows, is_free) == 2)[rows]
        ids[is_matched] = ids.max() + 1 + rows[is_matched]
        is_free &= ~is_matched
    is_enough = np.sum(~is_free) >= 2 * _MIN_EDITS
    return np.unique(ids, return_inverse=True)[1] if is_enough else None
