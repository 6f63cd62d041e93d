"""What is kept of each period: its size, a random part of its rows, and its extreme rows.

Nothing in a digest depends on other periods, so it is made once and can be stored.
"""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._data.codebook import Intervals
from .._data.datasets import Dataset, by_column, stack
from .._data.reading import Kinds, with_kinds
from .._data.table import read_tables
from .._seeds import Seed

MAX_COLUMNS = 1000
_MIN_ROWS, _MAX_ROWS = 256, 4096  # of a period
_MAX_CELLS = 2**24  # of 200 periods, or of all if there are more


@dataclass(frozen=True)
class Digest:
    """Some periods of a table."""

    sizes: Sequence[int]  # how many rows each period had
    rows: Dataset
    periods: np.ndarray  # of each row, as a place in `sizes`
    n_random: int  # The rows after these were kept for an extreme cell.

    @classmethod
    def of(
        cls, data: Dataset, periods: np.ndarray, kinds: Kinds, *, is_alone: bool = False
    ) -> "Digest":
        """Take the number of each row's period, from 0 up, or a negative one to skip the row.

        Unless it `is_alone`, a period keeps as many rows as it would in any other digest.
        """
        if data.width > MAX_COLUMNS:
            raise ValueError(
                f"{data.name} has more than {MAX_COLUMNS:,} columns, which is the limit for a "
                "history. Keep those that matter."
            )
        sizes = np.bincount(periods[periods >= 0], minlength=1)
        most = _MAX_CELLS // (max(200, len(sizes) if is_alone else 0) * data.width)
        most = min(max(2 ** (most.bit_length() - 1), _MIN_ROWS), _MAX_ROWS)
        if sizes.max() <= most and periods.min() >= 0:
            return cls(sizes.tolist(), data.fetched(), periods, len(data))
        order = periods.argsort(kind="stable")[-sizes.sum() :]
        # The draw is the same for every period of one size, so a repeated file shows.
        drawn = np.concatenate(
            [
                rows[
                    Seed(0).rng("digest").choice(len(rows), min(len(rows), most), False)
                ]
                for rows in np.split(order, sizes.cumsum()[:-1])
            ]
        )
        random = data.take(drawn := np.sort(drawn))
        extreme, theirs = _extreme_rows(data, periods.clip(-1) + 1, random, kinds)
        kept = np.flatnonzero(theirs)
        rows, theirs = stack([random, extreme.take(kept)]), theirs[kept] - 1
        return cls(sizes.tolist(), rows, np.r_[periods[drawn], theirs], len(drawn))

    def without(self, labels: Collection[Hashable]) -> "Digest":
        kept = [
            i for i, label in enumerate(self.rows.labels or ()) if label not in labels
        ]
        if not kept:
            raise ValueError(
                "No column is left to compare, once those in ignore= are out."
            )
        return replace(self, rows=self.rows.select(kept))


def _extreme_rows(
    data: Dataset, periods: np.ndarray, random: Dataset, kinds: Kinds
) -> tuple[Dataset, np.ndarray]:
    """Find the rows that hold a period's least or greatest number in some column."""
    kinds = {k: v for k, v in (kinds or {}).items() if k in (data.labels or ())}
    columns = by_column(with_kinds([random], kinds))
    (table,) = read_tables(columns)
    readers = {
        place: Intervals.learn(type_, columns[place])
        for place, type_ in enumerate(table.types)
        if type_.kind in ("number", "date", "duration") and place not in table.errors
    }

    def keep(batch: Dataset, tags: np.ndarray) -> tuple[Dataset, np.ndarray]:
        flags, columns = np.zeros(len(tags), bool), by_column([batch])
        for place, reader in readers.items():
            numbers = reader.numbers(columns[place][0]).astype(float)
            numbers[np.isinf(numbers)] = np.nan
            for signed in numbers, -numbers:
                greatest = np.full(tags.max() + 1, -np.inf)
                np.fmax.at(greatest, tags, signed)
                rows = np.flatnonzero(signed == greatest[tags])
                flags[rows[np.unique(tags[rows], return_index=True)[1]]] = True
        flags[0] = True  # No library's frame need then be empty.
        return batch.take(np.flatnonzero(flags)), tags[flags]

    return data.fold(
        keep, lambda a, b: keep(stack([a[0], b[0]]), np.r_[a[1], b[1]]), periods
    )
