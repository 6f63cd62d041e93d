"""Real tables as floats: categories, dates, missing cells and mixed scales."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from .._backend.device import Resources
from .._backend.precision import Digits, common_bits, round_to
from .._backend.sample import Cells, Sample
from .._backend.seeds import Seed
from .._data.columns import Column
from .._data.datasets import Dataset, by_column
from .._data.kinds import ColumnType, key, texts
from .table_notes import describe_table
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
        order, present = keys.argsort(), cells[~np.isnan(cells)]
        counts = np.bincount(
            order[keys[order].searchsorted(present)], minlength=len(keys)
        )
        counts = np.append(counts, len(cells) - len(present))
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
        keys = np.append(self.keys, [np.nan] * self.missing)
        order = np.append(keys.argsort(), len(keys))
        ordered = np.append(np.sort(keys), np.inf)
        places = ordered[:-1].searchsorted(cells)
        found = (ordered[places] == cells) | (np.isnan(cells) & self.missing)
        return np.where(found, order[places], len(keys))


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
    def learn(cls, datasets: Sequence[Dataset], open_ended: bool) -> "TableEncoding":
        """If `open_ended`, keep room for missing cells and levels that later rows bring."""
        columns = by_column(datasets)
        types = [ColumnType.of(own) for own in columns]
        rescaled = any(type_.kind != "number" for type_ in types)
        codes: list[NumberCode | LevelCode] = []
        parts = _read_values(columns, types)
        for i in range(len(types)):
            cells = np.concatenate([part[:, i] for part in parts])
            if types[i].has_levels:
                code, types[i] = LevelCode.learn(cells, types[i], open_ended)
                codes.append(code)
            else:
                codes.append(NumberCode.learn(cells, rescaled, open_ended))
        topics = {
            i: TextCode.learn(
                np.concatenate(list(map(texts, own))), _TOPICS[len(types) > 1]
            )
            for i, own in enumerate(columns)
            if types[i].kind == "text"
        }
        return cls(
            [str(own[0].label) for own in columns], types, codes, rescaled, topics
        )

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
        parts = read_table(by_column(datasets), self.types)
        width, samples = len(self.feature_names), []
        for data, cells in zip(datasets, parts, strict=True):
            topics = [code(cells.texts[place]) for place, code in self.topics.items()]
            rows = _Encoded(self.codes, cells.values, topics, (len(data), width))
            samples.append(Sample(data.name, rows, cells=cells))
        return samples

    def covers(self, datasets: Sequence[Dataset]) -> bool:
        for type_, code, own in zip(
            self.types, self.codes, by_column(datasets), strict=True
        ):
            if own[0].forced not in (None, type_.kind):
                return False
            if type_.has_levels and ColumnType.of(own).kind == "text":
                return (
                    False  # the reference had too few rows to show that it is free text
                )
            # A column that was empty has been taken for numbers, perhaps wrongly.
            unsure = isinstance(code, NumberCode) and not code.median
            if unsure and type_.kind == "number" != ColumnType.of(own).kind:
                return False
        return True

    def describe(self, datasets: Sequence[Dataset]) -> None:
        describe_table(datasets, self.types, self.rescaled)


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
        cells, topics = self.cells[index], [own[index] for own in self.topics]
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
            rows[:, start:] = np.column_stack([own[index] for own in self.topics])
        return rows


def read_table(
    columns: Sequence[Sequence[Column]], types: Sequence[ColumnType]
) -> list[Cells]:
    """Return each sample's cells, with the strings of its free text."""
    categorical = np.array([type_.has_levels for type_ in types])
    places = [i for i, type_ in enumerate(types) if type_.kind == "text"]
    return [
        Cells(values, categorical, {i: texts(columns[i][sample]) for i in places})
        for sample, values in enumerate(_read_values(columns, types))
    ]


def _read_values(
    columns: Sequence[Sequence[Column]], types: Sequence[ColumnType]
) -> list[np.ndarray]:
    """Return each sample's cells, at a precision that all of them have."""
    parts = [np.empty((len(own.values), len(types)), order="F") for own in columns[0]]
    for i, (type_, own) in enumerate(zip(types, columns, strict=True)):
        for part, column in zip(parts, own, strict=True):
            part[:, i] = type_.cells(column)
    numbers = np.flatnonzero([type_.kind == "number" for type_ in types]).tolist()
    if len(parts) > 1 and numbers:
        step = max(1, 2**20 // len(numbers))
        digits = [
            Digits.scan(part[i : i + step, numbers] for i in range(0, len(part), step))
            for part in parts
        ]
        bits = common_bits(digits, [columns[i][0].label for i in numbers])
        if bits is not None:
            for part in parts:
                part[:, numbers] = round_to(part[:, numbers], bits)
    return parts
