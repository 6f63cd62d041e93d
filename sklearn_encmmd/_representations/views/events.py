"""Events in single columns: a value, a tail, a round number.

They are chosen from a census of the pool's cells, so that rare ones are among them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..._backend.encoders import Encoder
from ..._backend.pool import Chunk, Pool
from ..._backend.units import Units
from ..._statistics.features import Summing

MISSING = -np.inf
LOWEST = float(np.finfo(float).min)

_MAX_LEVELS = 512
_MAX_REPEATED_NUMBERS = 16
_FEWEST = 6  # an event of fewer rows could not stand out
_ROUND_STEPS = np.array([10, 5, 1, 0.5, 0.1, 0.05, 0.01, 0.001])

Interval = tuple[float, float]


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
            keys[column] = levels[
                np.argsort(-counts, kind="stable")[: np.sum(counts > 1)]
            ]
        sizes = np.nan_to_num(np.abs(pool.pilot.cells[:256].astype(float)))
        typical = np.sort(sizes, axis=0)[-1 - len(sizes) // 20]
        digits = np.floor(np.log10(np.where(typical > 0, typical, 1.0)))
        return cls(keys, 10.0 ** (12 - digits).clip(-280, 280))

    def rounded(self, cells: np.ndarray) -> np.ndarray:
        """Drop the last digits of each number, so that 3 * 0.1 and 3 / 10 are one value."""
        values = _round(cells, self.gains)
        values[:, list(self.keys)] = cells[:, list(self.keys)]
        return values

    def rounded_column(self, cells: np.ndarray, column: int) -> np.ndarray:
        return cells if column in self.keys else _round(cells, self.gains[column])

    def apply(self, cells: np.ndarray) -> np.ndarray:
        values = self.rounded(cells)
        for column, keys in self.keys.items():
            order = np.append(keys.argsort(), len(keys))
            known = np.append(np.sort(keys), np.nan)
            places = known.searchsorted(values[:, column])
            found = known[places] == values[:, column]
            values[:, column] = np.where(found, order[places], len(keys))
        values[np.isnan(cells)] = MISSING
        return values

    def codes(self, chunk: Chunk) -> Tensor:
        return chunk.once(
            self, lambda: torch.from_numpy(self.apply(chunk.cells)).to(chunk.device)
        )


@dataclass(frozen=True, eq=False)
class Conditions(Summing):
    """The events low ≤ value ≤ high, each in one column of a view."""

    source: Encoder
    columns: np.ndarray
    low: np.ndarray
    high: np.ndarray
    rates: np.ndarray  # in the census, and kept away from 0 and 1

    @classmethod
    def choose(
        cls,
        source: Encoder,
        ordered: np.ndarray,
        rule: Callable[[int, np.ndarray], Sequence[Interval]],
    ) -> "Conditions":
        """Apply a rule to each column's number, and to its sorted values in `ordered`."""
        found = []
        for column, values in enumerate(ordered):
            low, high = np.reshape(rule(column, values), (-1, 2)).T
            starts, stops = values.searchsorted(low), values.searchsorted(high, "right")
            # Conditions that pick the same rows are one.
            kept = np.sort(
                np.unique(starts * (len(values) + 1) + stops, return_index=True)[1]
            )
            rates = (stops - starts + 0.5) / (len(values) + 1)
            found.append(
                np.array([np.full(len(low), column), low, high, rates])[:, kept]
            )
        columns, low, high, rates = np.concatenate(found, axis=1)
        return cls(source, columns.astype(int), low, high, rates)

    @classmethod
    def of_flags(cls, source: Encoder, pool: Pool) -> "Conditions":
        """Take each column of a view of zeros and ones, unless it is nearly constant."""
        flags = source.codes(pool.pilot)
        totals = flags.sum(0).double().cpu().numpy()
        columns = np.flatnonzero(np.minimum(totals, len(flags) - totals) >= _FEWEST)
        ones = np.ones(len(columns))
        return cls(source, columns, ones, ones, totals[columns] / len(flags))

    def __call__(self, chunk: Chunk) -> Tensor:
        return self.hold(chunk).float()

    def subset(self, kept: np.ndarray) -> "Conditions":
        parts = self.columns, self.low, self.high, self.rates
        return Conditions(self.source, *(part[kept] for part in parts))

    def sums(self, chunk: Chunk, units: Units) -> Tensor:
        """Count from a histogram of each column, whose edges are its conditions' ends."""
        values, n_units = self._by_column(chunk).cpu().numpy(), len(units.ids)
        counts = np.empty((len(self.columns), n_units), np.float32)
        for column, own, edges, (start, stop) in self._histograms:
            if len(edges) < 64:
                bins = (values[column] >= edges[:, None]).sum(0, dtype=np.uint8)
            else:
                bins = edges.searchsorted(values[column], "right")
            cells = bins.astype(np.intp) * n_units + units.places
            below = np.bincount(cells, minlength=(len(edges) + 1) * n_units)
            below = below.reshape(-1, n_units).cumsum(0, dtype=np.int32)
            counts[own] = below[stop] - below[start]
        return torch.from_numpy(counts).to(chunk.device).T.contiguous()

    @cached_property
    def _histograms(self) -> list[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
        """List each column with its conditions, its edges, and each condition's two edges."""
        found = []
        with np.errstate(over="ignore"):
            stops = np.nextafter(self.high, np.inf)
        for column in np.unique(self.columns).tolist():
            own = np.flatnonzero(self.columns == column)
            ends = np.array([self.low[own], stops[own]])
            edges = np.unique(ends[ends < np.inf])
            found.append((column, own, edges, edges.searchsorted(ends)))
        return found

    def _by_column(self, chunk: Chunk) -> Tensor:
        return chunk.once(
            (self.source, "by column"), lambda: self.source.codes(chunk).T.contiguous()
        )

    def hold(self, chunk: Chunk) -> Tensor:
        codes = self._by_column(chunk)
        columns, low, high = (
            torch.from_numpy(part).to(codes.device)
            for part in (self.columns, self.low, self.high)
        )
        # Whole columns are gathered far more quickly than single values.
        values = codes[columns]
        return (values >= low[:, None]).logical_and_(values <= high[:, None]).T


def _round(cells: np.ndarray, gains: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        values = np.multiply(cells, gains, dtype=float)
        np.divide(np.rint(values, out=values), gains, out=values)
    np.copyto(values, cells, where=np.isinf(values))
    return values


def below(value: float) -> Interval:
    return LOWEST, float(np.nextafter(value, -np.inf))


def above(value: float) -> Interval:
    return float(np.nextafter(value, np.inf)), np.inf


def missing_cells(values: np.ndarray) -> list[Interval]:
    return [(MISSING, MISSING)] * bool(values[0] == MISSING)


def each_level(n_levels: int) -> list[Interval]:
    """List the commonest levels by their ranks, and then all the others together."""
    count = min(n_levels, _MAX_LEVELS)
    return [*((rank, rank) for rank in range(count)), (count, np.inf)]


def repeated_values(values: np.ndarray) -> list[Interval]:
    """List the commonest numbers."""
    distinct, counts = np.unique(
        values[values.searchsorted(LOWEST) :], return_counts=True
    )
    order = np.argsort(-counts, kind="stable")[:_MAX_REPEATED_NUMBERS]
    kept = distinct[order[(counts[order] >= _FEWEST) & (counts[order] < len(values))]]
    return [(value, value) for value in kept.tolist()]


def ends(values: np.ndarray, lower: bool = True, most: float = 0.5) -> list[Interval]:
    """List tails that halve from the share `most`, and those beyond all the values."""
    values = values[values.searchsorted(LOWEST) :]
    if not len(values):
        return []
    halvings = np.arange(max(1, np.log2(most * len(values) / _FEWEST) + 0.5))
    counts = [*(most * (len(values) - 1) / 2**halvings).astype(int).tolist(), 0]
    found = [above(values[-1 - count]) for count in counts]
    return found + [below(values[count]) for count in counts] * lower


@dataclass(frozen=True, eq=False)
class Multiples:
    """The events that a number is a multiple of a round step, which show its rounding."""

    columns: np.ndarray
    steps: np.ndarray
    rates: np.ndarray

    @classmethod
    def choose(cls, ordered: np.ndarray, numeric: np.ndarray) -> "Multiples":
        found = []
        for column in np.flatnonzero(numeric).tolist():
            values = ordered[column][ordered[column].searchsorted(LOWEST) :]
            if len(np.unique(values)) <= _MAX_REPEATED_NUMBERS:
                continue  # each value is an event by itself
            low, high = values[len(values) // 20], values[-1 - len(values) // 20]
            if not 1e-200 < high - low < 1e200:
                continue
            steps = _ROUND_STEPS * 10 ** np.floor(np.log10((high - low) / 3))
            hits = is_multiple(values, steps[:, None])
            counts, before = hits.sum(1).tolist(), 0
            for step, count in zip(steps, counts, strict=True):
                if before + _FEWEST <= count <= len(values) - _FEWEST:
                    found.append((column, step, count / ordered.shape[1]))
                    before = count
        columns, steps, rates = np.reshape(found, (-1, 3)).T
        return cls(columns.astype(int), steps.copy(), rates.copy())

    def __call__(self, chunk: Chunk) -> Tensor:
        hits = is_multiple(chunk.cells[:, self.columns].astype(float), self.steps)
        return torch.from_numpy(hits).to(chunk.device, torch.float32)


def is_multiple(values: np.ndarray, steps: np.ndarray | float) -> np.ndarray:
    ratios = values / steps
    # The tolerance is that of float32, through which the numbers may have been.
    return np.abs(ratios - ratios.round()) <= np.minimum(2e-7 * np.abs(ratios), 1e-3)
