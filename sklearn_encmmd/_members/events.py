"""Events in single columns: a value, a tail, a round number.

They are chosen from a census of the pool's cells, so that rare ones are among them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from .._data.kinds import find_keys
from .._engine.codes import Encoder
from .._engine.counts import CountStatistic
from .._engine.features import Summing
from .._engine.pool import Chunk, Pool
from .._engine.readouts import Readout
from .shared import once_a_pool

MISSING = -np.inf
LOWEST = float(np.finfo(float).min)  # Only a missing cell is below this.
MIN_EVENT_ROWS = 6  # An event of fewer rows could not stand out.
_FEW_EDGES = 64  # With fewer edges, comparing with each is quicker than searching.

Interval = tuple[float, float]
Rule = Callable[[int, np.ndarray], Sequence[Interval]]  # from a column and its values


@dataclass(eq=False)
class Ordered(Encoder):
    """The cells, with each level replaced by its rank in frequency, and NaN by `MISSING`.

    Levels that the census met once or never share the last rank.
    """

    keys: dict[int, np.ndarray]  # for each column of levels, the commonest first
    gains: np.ndarray  # the power of ten that brings each column's numbers to 13 digits

    @classmethod
    def learn(cls, pool: Pool) -> "Ordered":
        keys = {}
        for column in np.flatnonzero(pool.categorical).tolist():
            cells = pool.census[:, column]
            levels, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
            commonest_first = levels[np.argsort(-counts, kind="stable")]
            keys[column] = commonest_first[: np.sum(counts > 1)]
        sizes = np.nan_to_num(np.abs(pool.pilot.cells[:256].astype(float)))
        # A fill value such as 1e300 must not round all the other numbers away.
        medians = np.ma.median(np.ma.masked_equal(sizes, 0), axis=0).filled(1.0)
        typical = np.sort(sizes, axis=0)[-1 - len(sizes) // 20]
        typical = np.where(typical / 1e4 > medians, medians, typical)
        digits = np.floor(np.log10(np.where(typical > 0, typical, 1.0)))
        return cls(keys, 10.0 ** (12 - digits).clip(-280, 280))

    def rounded_column(self, cells: np.ndarray, column: int) -> np.ndarray:
        return cells if column in self.keys else _round(cells, self.gains[column])

    def apply(self, cells: np.ndarray) -> np.ndarray:
        values = _round(cells, self.gains)
        for column, keys in self.keys.items():
            values[:, column] = find_keys(keys, cells[:, column])
        values[np.isnan(cells)] = MISSING
        return values

    def codes(self, chunk: Chunk) -> Tensor:
        return chunk.once(
            self, lambda: torch.from_numpy(self.apply(chunk.cells)).to(chunk.device)
        )


def _round(cells: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Drop the last digits of each number, so that 3 * 0.1 and 3 / 10 are one value."""
    with np.errstate(over="ignore"):
        values = np.multiply(cells, gains, dtype=float)
        np.divide(np.rint(values, out=values), gains, out=values)
    np.copyto(values, cells, where=np.isinf(values))
    return values


@once_a_pool
def ordered_cells(pool: Pool) -> Ordered:
    return Ordered.learn(pool)


@dataclass(frozen=True, eq=False)
class Conditions(Summing):
    """The events low ≤ value ≤ high, each in one column of a view."""

    source: Encoder
    columns: np.ndarray
    low: np.ndarray
    high: np.ndarray
    rates: np.ndarray  # in the census, and kept away from 0 and 1

    @classmethod
    def choose(cls, source: Encoder, ordered: np.ndarray, rule: Rule) -> "Conditions":
        """Apply a rule to each column's number, and to its sorted values in `ordered`."""
        found = []
        for column, values in enumerate(ordered):
            low, high = np.reshape(rule(column, values), (-1, 2)).T
            starts, stops = values.searchsorted(low), values.searchsorted(high, "right")
            # Conditions that pick the same rows are one.
            spans = starts * (len(values) + 1) + stops
            kept = np.sort(np.unique(spans, return_index=True)[1])
            rates = (stops - starts + 0.5) / (len(values) + 1)
            table = np.array([np.full(len(low), column), low, high, rates])
            found.append(table[:, kept])
        columns, low, high, rates = np.concatenate(found, axis=1)
        return cls(source, columns.astype(int), low, high, rates)

    def subset(self, kept: np.ndarray) -> "Conditions":
        parts = self.columns, self.low, self.high, self.rates
        return Conditions(self.source, *(part[kept] for part in parts))

    def __call__(self, chunk: Chunk) -> Tensor:
        """Flag the conditions that each row meets."""
        parts = self.columns, self.low[:, None], self.high[:, None]
        columns, low, high = (torch.from_numpy(a).to(chunk.device) for a in parts)
        values = self._by_column(chunk)[columns]
        return (values >= low).logical_and_(values <= high).T.float()

    def sums(self, chunk: Chunk, places: np.ndarray) -> Tensor:
        """Count from a histogram of each column, whose edges are its conditions' ends."""
        values, n_units = self._by_column(chunk).cpu().numpy(), places.max() + 1
        counts = np.empty((len(self.columns), n_units), np.float32)
        for column, conditions, edges, (start, stop) in self._histograms:
            if len(edges) < _FEW_EDGES:
                bins = (values[column] >= edges[:, None]).sum(0, dtype=np.uint8)
            else:
                bins = edges.searchsorted(values[column], "right")
            cells = bins.astype(np.intp) * n_units + places
            histogram = np.bincount(cells, minlength=(len(edges) + 1) * n_units)
            n_below = histogram.reshape(-1, n_units).cumsum(0, dtype=np.int32)
            counts[conditions] = n_below[stop] - n_below[start]
        return torch.from_numpy(counts).to(chunk.device).T.contiguous()

    @cached_property
    def _histograms(self) -> list[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
        """List each column with its conditions, its edges, and each condition's two edges."""
        found = []
        with np.errstate(over="ignore"):
            stops = np.nextafter(self.high, np.inf)
        for column in np.unique(self.columns).tolist():
            conditions = np.flatnonzero(self.columns == column)
            ends = np.array([self.low[conditions], stops[conditions]])
            edges = np.unique(ends[ends < np.inf])
            found.append((column, conditions, edges, edges.searchsorted(ends)))
        return found

    def _by_column(self, chunk: Chunk) -> Tensor:
        # Whole columns are gathered far more quickly than single values.
        key = self.source, "by column"
        return chunk.once(key, lambda: self.source.codes(chunk).T.contiguous())


@once_a_pool
def sorted_census(pool: Pool) -> np.ndarray:
    """Return each column's sorted values, as `Ordered` has them."""
    columns = ordered_cells(pool).apply(pool.census).T.copy()
    columns.sort()
    return columns


def in_cells(pool: Pool, rule: Rule) -> Conditions:
    """Choose events in the cells, by a rule that is given each column of the census."""
    return Conditions.choose(ordered_cells(pool), sorted_census(pool), rule)


def in_codes(view: Encoder, pool: Pool, rule: Rule) -> Conditions:
    """Choose events in a view, by a rule that is given each column of the pilot's codes."""
    ordered = np.sort(view.codes(pool.pilot).T.cpu().numpy().astype(float))
    return Conditions.choose(view, ordered, rule)


def in_upper_tails(view: Encoder, pool: Pool, widest: float) -> Conditions:
    """Choose the events that a row's code is among the largest of its column."""
    sizes = tail_sizes(len(pool.pilot_index), widest)
    return in_codes(
        view, pool, lambda _, values: [above(values[-1 - n]) for n in sizes]
    )


def tail_sizes(n_values: int, widest: float) -> list[int]:
    """Count the values in tails that halve from the share `widest`, and end with none."""
    halvings = np.arange(max(1, np.log2(widest * n_values / MIN_EVENT_ROWS) + 0.5))
    return [*(widest * (n_values - 1) / 2**halvings).astype(int).tolist(), 0]


def above(value: float) -> Interval:
    return float(np.nextafter(value, np.inf)), np.inf


class Events(Protocol):
    """Features that are 0 or 1, each of which belongs to a column."""

    @property
    def columns(self) -> np.ndarray: ...

    @property
    def rates(self) -> np.ndarray: ...

    def __call__(self, chunk: Chunk, /) -> Tensor: ...


def count_statistics(
    name: str, events: Events, pool: Pool, partition: np.ndarray | None = None
) -> list[CountStatistic]:
    """Return a scan over the events, unless there are none.

    With a `partition` (events, columns), each column's events are also tested together.
    """
    if not len(events.rates):
        return []
    rates = torch.from_numpy(events.rates).to(pool.resources.device)
    zeros = torch.zeros_like(rates).float()
    flags = None if partition is None else torch.from_numpy(partition).to(zeros)
    names = [name] if partition is None else [name, f"{name} together"]
    # Only a witness reads these filters. The test takes its rates from the whole pool.
    filters = (1 / (rates * (1 - rates)).double())[:, None].expand(-1, len(names))
    readout = Readout(names, filters, largest=True)
    # A column with many events would otherwise crowd out those with few.
    n_rivals = np.bincount(events.columns)[events.columns]
    penalties = torch.from_numpy(np.log(n_rivals)).to(zeros)
    return [CountStatistic(names, events, zeros, readout, 1.0, penalties, flags)]
