"""Real tables as floats: categories, dates, missing cells and mixed scales."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from .._data.datasets import Dataset, by_column
from .._data.kinds import ColumnType, find_keys, key
from .._data.sample import Sample
from .._data.table import Table, read_tables
from .._engine.devices import Resources
from .._seeds import Seed
from .table_notes import describe_table, refuse_file_names
from .text import TextCode

MAX_LEVELS = 64
_TOPICS = 48, 12  # for text by itself, and for text among other columns


@dataclass(frozen=True)
class NumberCode:
    """A column's number, with the median for a missing one, and a flag for that."""

    median: float
    origin: float
    unit: float
    flag: float  # the flag's value in a missing cell; 0 if the column has no flag

    @classmethod
    def learn(cls, cells: np.ndarray, rescale: bool, open_ended: bool) -> "NumberCode":
        missing = np.isnan(cells)
        # A fill value such as 1e20 would drag a mean, and round the other cells away.
        median = 0.0 if missing.all() else float(np.median(cells[~missing]))
        gaps = np.where(missing, 0, cells - median)
        reach = float(np.abs(gaps).max())
        constant = reach <= 1e-15 * abs(median)
        deviation = 1.0 if constant else reach * float(np.std(gaps / reach))
        # The flag varies as much as the column does.
        flag = 1 / (float(missing.std()) or 1.0) if open_ended or missing.any() else 0.0
        if rescale:
            return cls(median, median, deviation, flag)
        return cls(median, 0.0, 1.0, flag * deviation)

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        return (np.where(np.isnan(cells), self.median, cells) - self.origin) / self.unit


@dataclass(frozen=True, eq=False)
class LevelCode:
    """An indicator for each of a column's common levels, and one for all the others."""

    keys: np.ndarray  # those of the common levels, in the order of their names
    missing: bool  # whether missing cells have an indicator, or count among the others
    others: bool

    @classmethod
    def learn(
        cls, cells: np.ndarray, type_: ColumnType, open_ended: bool
    ) -> tuple["LevelCode", ColumnType]:
        """Return the code, and the type with only the levels that it knows."""
        keys = np.array(list(map(key, type_.levels)))
        # The last count is that of the missing cells.
        counts = np.bincount(find_keys(keys, cells), minlength=len(keys) + 1)
        common = counts > 1
        common[np.argsort(counts, kind="stable")[: 1 - MAX_LEVELS]] = False
        kept = tuple(compress(type_.levels, common))
        missing, others = bool(common[-1]), bool(counts[~common].any())
        code = cls(keys[common[:-1]], missing or open_ended, others or open_ended)
        return code, replace(type_, levels=kept)

    @property
    def width(self) -> int:
        return len(self.keys) + self.missing + self.others

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        """Return the place of each cell's indicator, or `width` if it has none."""
        places = find_keys(self.keys, cells)
        is_other = (places == len(self.keys)) & ~np.isnan(cells)
        return places + (is_other & self.missing)


@dataclass(frozen=True, eq=False)
class TableEncoding:
    """The numbers of all columns, their flags, indicators of levels, and topics of texts.

    Medians, variances and counts of the whole pool do not depend on the order of its
    rows, so nothing here can tell which sample a row came from.
    """

    names: list[str]
    types: list[ColumnType]
    codes: list[NumberCode | LevelCode]
    rescaled: bool  # numbers alone keep their units, with or without missing cells
    topics: dict[int, TextCode]  # by the column's place

    @classmethod
    def learn(cls, tables: Sequence[Table], open_ended: bool) -> "TableEncoding":
        """If `open_ended`, keep room for missing cells and levels that later rows bring."""
        tables[0].require_readable()
        types = list(tables[0].types)
        rescaled = not all(type_.is_number for type_ in types)
        codes: list[NumberCode | LevelCode] = []
        for i in range(len(types)):
            cells = np.concatenate([table.cells[:, i] for table in tables])
            if types[i].has_levels:
                code, types[i] = LevelCode.learn(cells, types[i], open_ended)
                codes.append(code)
            else:
                codes.append(NumberCode.learn(cells, rescaled, open_ended))
        texts = {
            i: [t for table in tables for t in table.texts[i]] for i in tables[0].texts
        }
        count = _TOPICS[len(types) > 1]
        topics = {i: TextCode.learn(strings, count) for i, strings in texts.items()}
        return cls(list(map(str, tables[0].labels)), types, codes, rescaled, topics)

    @property
    def known_types(self) -> list[ColumnType | None]:
        """The columns' types, but for any that was taken for numbers as it was empty."""
        return [
            None if _may_have_been_empty(type_, code) else type_
            for type_, code in zip(self.types, self.codes, strict=True)
        ]

    @property
    def feature_names(self) -> list[str]:
        numbers, flags, indicators = [], [], []
        for name, type_, code in zip(self.names, self.types, self.codes, strict=True):
            if isinstance(code, NumberCode):
                numbers.append(f"length of {name}" if type_.kind == "text" else name)
                flags += [f"{name} is missing"] * bool(code.flag)
            else:
                indicators += [f"{name} = {level}" for level in type_.levels]
                indicators += [f"{name} is missing"] * code.missing
                indicators += [f"{name} is rare or new"] * code.others
        topics = [
            f"topic {topic} of {self.names[place]}"
            for place, code in self.topics.items()
            for topic in range(code.axes.shape[1])
        ]
        return numbers + flags + indicators + topics

    def encode(
        self, datasets: Sequence[Dataset], seed: Seed, resources: Resources
    ) -> list[Sample]:
        tables = self._tables(datasets)
        tables[0].require_readable()
        width, samples = len(self.feature_names), []
        for data, table in zip(datasets, tables, strict=True):
            topics = [code(table.texts[place]) for place, code in self.topics.items()]
            rows = _Encoded(self.codes, table.cells, topics, (len(data), width))
            samples.append(Sample(data.name, rows, table=table))
        return samples

    def _tables(self, datasets: Sequence[Dataset]) -> list[Table]:
        tables = [data.table for data in datasets if data.table]
        if tables and self.covers(datasets):
            return tables
        return read_tables(by_column(datasets), self.types, revise=False)

    def covers(self, datasets: Sequence[Dataset]) -> bool:
        table = datasets[0].table
        return table is None or all(map(ColumnType.reads_like, self.types, table.types))

    def describe(self, datasets: Sequence[Dataset]) -> None:
        describe_table(self._tables(datasets), self.types, self.rescaled)
        refuse_file_names(datasets[0])


def _may_have_been_empty(type_: ColumnType, code: NumberCode | LevelCode) -> bool:
    is_zero = isinstance(code, NumberCode) and not code.median
    return is_zero and type_ == ColumnType("number")


@dataclass(frozen=True, eq=False)
class _Encoded:
    """A table's floats, made a block at a time, as they can far outnumber its cells."""

    codes: list[NumberCode | LevelCode]
    cells: np.ndarray
    topics: list[np.ndarray]
    shape: tuple[int, ...]

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(float)

    def part(self, index: slice | np.ndarray) -> "_Encoded":
        cells, topics = self.cells[index], [scores[index] for scores in self.topics]
        return _Encoded(self.codes, cells, topics, (len(cells), self.shape[1]))

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        numbers, flags, levels = [], [], []
        for code, cells in zip(self.codes, table := self.cells[index].T, strict=True):
            if isinstance(code, LevelCode):
                levels.append((code.width, code(cells)))
            else:
                numbers.append(code(cells))
                flags += [code.flag * np.isnan(cells)] if code.flag else []
        rows, start = np.zeros((table.shape[1], self.shape[1])), len(numbers + flags)
        rows[:, :start] = np.reshape(numbers + flags, (start, len(rows))).T
        for width, places in levels:
            (kept,) = np.nonzero(places < width)
            rows[kept, start + places[kept]] = 1
            start += width
        if self.topics:
            rows[:, start:] = np.column_stack([scores[index] for scores in self.topics])
        return rows
