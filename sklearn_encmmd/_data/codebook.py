"""Cut each column into a few dozen codes, so that any number of rows can be counted.

The codes are learned from some pooled rows, without their labels. Counts add, so the other
rows can be read a batch at a time, wherever they are.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .columns import Kind, RawColumn
from .datasets import Dataset, RawTable, columns_of
from .kinds import ColumnType, key
from .precision import Precision, float_size
from .spellings import BLANKS, find_convention

MISSING, UNREADABLE, FIRST = 0, 1, 2  # The codes of values start at FIRST.
BY_LENGTH = "text", "identifier"  # Reading these in full would take most of the time.

_QUANTILES = 32
_BEYOND = np.array([0.001, 0.25, 1, 4, 16, 256])  # spreads past the most extreme value
# Where edges lie in the gap between two values. At a round share of it, an edge could fall
# on a number that occurs later, and part its float32 from its float64.
_OFFSETS = np.array([0.0382, 0.382, 0.9618])
# Without these last bits of a float32, a distance from the centre is known to 0.05%.
_DROPPED_BITS = 12
_SIGN = 2 ** (31 - _DROPPED_BITS)
_INFINITY = 0x7F800000 >> _DROPPED_BITS
_MAX_LEVELS, _BUCKETS = 512, 64
_MIN_REPEATS = 4  # A value needs this many rows for a change in it alone to show.


@dataclass(frozen=True, eq=False)
class Intervals:
    """Numbers, dates and the lengths of texts, by the interval that they fall in.

    A search among the edges would take most of the test's time. The leading bits of a centred
    float keep its order, so they index a table of the codes instead.
    """

    type: ColumnType
    size: int  # the bytes of the narrowest float in which any sample holds the column
    # The decimal mark that the held rows show, as a short batch of text may not show it.
    marks: tuple[str, ...]
    centre: float = 0.0
    spread: float = 1.0
    edges: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    precision: Precision | None = None  # set if some numbers are stored in two ways
    lumps: bool = False  # whether one code may stand for several repeated values

    @classmethod
    def learn(cls, type_: ColumnType, columns: Sequence[RawColumn]) -> "Intervals":
        size = _narrowest(columns)
        words = (c.parsed.levels for c in columns if type_.kind == "number")
        marks = {mark for each in words if (mark := find_convention(each, "number")[0])}
        reader = cls(type_, size, tuple(marks) if len(marks) == 1 else ())
        cells = np.concatenate([reader.numbers(column) for column in columns])
        cells = cells[np.isfinite(cells), None].astype(float)
        precision = Precision.learn(cells, np.array([[size]]))
        if type_.kind == "number" and len(precision.variants):
            reader, cells = replace(reader, precision=precision), precision(cells)
        cells = np.sort(cells[:, 0])
        values = np.unique(cells) if len(cells) else np.zeros(1)
        # A fill value such as -9999 must set neither the centre nor the spread.
        low, median, high = values[np.array([1, 2, 3]) * len(values) // 4]
        spread = high - low or values[-1] - values[0] or 1.0
        reader = replace(reader, centre=median + _OFFSETS[0] * spread, spread=spread)

        inner, lumps = _inner_edges(cells, values)
        outer = values[0] - spread * _BEYOND, values[-1] + spread * _BEYOND
        bits = reader._leading_bits(np.concatenate([inner, *outer])).astype(int)
        # The bits of negative floats grow as the numbers fall, so their order is reversed.
        ranks = np.where(bits < _SIGN, bits, _SIGN - 1 - bits)
        edges = np.unique(ranks.clip(1 - _INFINITY, _INFINITY - 1))
        return replace(reader, edges=edges, lumps=lumps or type_.kind in BY_LENGTH)

    @property
    def n_codes(self) -> int:
        return FIRST + len(self.edges) + 1

    def numbers(self, column: RawColumn) -> np.ndarray:
        """Return NaN for a missing cell, and inf for one that holds no number."""
        type_ = self.type
        if type_.kind in BY_LENGTH:
            column = column.as_category
            words = map(str.strip, column.levels)
            return column.look_up([np.nan if w in BLANKS else len(w) for w in words])
        if column.kind == type_.kind and column.origin == type_.origin:
            numbers = column.values
        else:
            stated = replace(column, stated=column.stated + self.marks)
            numbers, strays = type_.measure(stated)
            if strays is not None:
                numbers[~strays.missing] = np.inf
        numbers = _narrowed(numbers, self.size)
        if self.precision:
            return self.precision(numbers[:, None].astype(float))[:, 0]
        return numbers

    def _leading_bits(self, numbers: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = np.subtract(numbers, self.centre, dtype=float)
            scaled *= 1 / self.spread
            bits = scaled.astype(np.float32).view(np.uint32)
        bits >>= _DROPPED_BITS
        return bits

    def __call__(self, column: RawColumn) -> np.ndarray:
        widths = np.diff(np.r_[-_INFINITY, self.edges, _INFINITY])
        ordered = np.arange(FIRST, self.n_codes, dtype=np.uint8).repeat(widths)
        # The sign is the first bit, and the patterns past infinity's are those of NaN.
        table = np.full((2, _SIGN), MISSING, np.uint8)
        table[0, :_INFINITY] = ordered[_INFINITY:]
        table[1, :_INFINITY] = ordered[_INFINITY - 1 :: -1]
        table[:, _INFINITY] = UNREADABLE
        return table.take(self._leading_bits(self.numbers(column)))


def _inner_edges(cells: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, bool]:
    """Put edges between the distinct `values` of some sorted cells.

    Also tell whether values that repeat may then share a code.
    """
    if len(values) <= 2 * _QUANTILES:  # Each value, and each gap, has its own code.
        gaps, offsets, lumps = np.arange(len(values) - 1), _OFFSETS[::2], False
    else:
        tail = 2 ** np.arange(int(np.log2(len(cells) / _QUANTILES)) + 1)
        middle = np.arange(1, _QUANTILES) * len(cells) // _QUANTILES
        chosen = values.searchsorted(cells[np.r_[tail, middle, -tail]])
        repeats = np.bincount(values.searchsorted(cells))
        # Each chosen value has an edge below it, and one above if many rows hold it.
        common = chosen[repeats[chosen] > len(cells) / 256]
        gaps = np.r_[chosen - 1, common].clip(0, len(values) - 2)
        offsets, lumps = _OFFSETS[1:2], bool(repeats.max() >= _MIN_REPEATS)
    return (values[gaps, None] + np.diff(values)[gaps, None] * offsets).ravel(), lumps


@dataclass(frozen=True, eq=False)
class Levels:
    """The commonest levels by their names, and any other by a hash of its name."""

    type: ColumnType
    known: Mapping[str, int]
    size: int = 8  # as `Intervals` has it, if the column may turn out to hold numbers

    @classmethod
    def learn(cls, type_: ColumnType, columns: Sequence[RawColumn]) -> "Levels":
        first, *others = (type_.categories(column).counts for column in columns)
        counts = sum(others, first)
        # Ties are broken by name, as the order of appearance would reveal the sample.
        names = sorted(sorted(counts), key=counts.__getitem__)[-_MAX_LEVELS:]
        return cls(type_, {name: FIRST + i for i, name in enumerate(names)})

    @property
    def lumps(self) -> bool:
        return len(self.known) == _MAX_LEVELS

    @property
    def first_other(self) -> int:
        return FIRST + len(self.known)

    @property
    def n_codes(self) -> int:
        return self.first_other + _BUCKETS

    def __call__(self, column: RawColumn) -> np.ndarray:
        if self.size < 8 and (stored := column.parsed).kind == "number":
            column = replace(stored, values=_narrowed(stored.values, self.size))
        # Naming each distinct string once is far quicker than naming the rows.
        column = column.as_category
        distinct = replace(column, values=np.arange(len(column.levels), dtype=float))
        named = self.type.categories(distinct)
        codes = named.look_up(list(map(self._code, named.levels)))
        table = np.append(np.nan_to_num(codes, nan=MISSING), MISSING).astype(np.uint16)
        return table.take(np.fmin(column.values, len(codes)).astype(np.intp))

    def _code(self, name: str) -> int:
        return self.known.get(name) or self.first_other + int(key(name)) % _BUCKETS


@dataclass(frozen=True, eq=False)
class Codebook:
    """A way to code each column, and where each sample has those columns."""

    coders: Sequence[Intervals | Levels]
    places: Sequence[Sequence[int]]
    kinds: Mapping[Hashable, Kind]

    @classmethod
    def learn(
        cls, datasets: Sequence[Dataset], places: Sequence[Sequence[int]]
    ) -> "Codebook":
        """Take typed samples, which hold the columns at `places` of those to be counted."""
        for data in datasets:  # These raise if any cells cannot be read.
            if data.table:
                data.table.require_readable()
            else:
                data.numbers()
        first, number = datasets[0], ColumnType("number")
        types = first.table.types if first.table else [number] * first.width
        columns = zip(*map(columns_of, datasets), strict=True)
        coders = list(map(_learn_coder, types, columns))
        return cls(coders, places, first.kinds if isinstance(first, RawTable) else {})

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each column's codes start among those of all columns, and where they end."""
        return np.cumsum([0, *(coder.n_codes for coder in self.coders)])

    def read(self, batch: Dataset, places: Sequence[int]) -> list[RawColumn]:
        if list(places) != list(range(batch.width)):
            batch = batch.select(places)
        if isinstance(batch, RawTable):
            batch = replace(batch, kinds=self.kinds)
        return columns_of(batch)

    def count(
        self, places: Sequence[int], n_bins: int, batch: Dataset, bins: np.ndarray
    ) -> np.ndarray:
        """Return how many rows of each bin have each code, shape (codes, bins)."""
        counts = np.empty((self.starts[-1], n_bins), np.int64)
        columns, bins = self.read(batch, places), bins.astype(np.intp)
        blocks = np.split(counts, self.starts[1:-1])
        for coder, column, block in zip(self.coders, columns, blocks, strict=True):
            cells = np.multiply(coder(column), n_bins, dtype=np.intp)
            cells += bins
            block[:] = np.bincount(cells, minlength=block.size).reshape(block.shape)
        return counts


def _learn_coder(type_: ColumnType, columns: Sequence[RawColumn]) -> Intervals | Levels:
    if all(column.parsed.missing.all() for column in columns):
        # No held row has a value, so the others could hold numbers or words.
        return Levels(ColumnType("category"), {}, _narrowest(columns))
    return (Levels if type_.has_levels else Intervals).learn(type_, columns)


def _narrowest(columns: Sequence[RawColumn]) -> int:
    return min(float_size(column.values.dtype) for column in columns)


def _narrowed(numbers: np.ndarray, size: int) -> np.ndarray:
    with np.errstate(over="ignore"):
        return numbers if size == 8 else numbers.astype(f"f{size}", copy=False)
