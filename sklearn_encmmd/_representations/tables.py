"""Real tables as floats: categories, dates, missing cells and mixed scales."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._backend.notes import note
from .._backend.sample import ROUNDED, Sample, round_to_single, single_precision_columns
from .._backend.seeds import Seed
from .._data.columns import Column, ColumnType
from .._data.datasets import Dataset, by_column
from .table_notes import describe_table

MAX_LEVELS = 64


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


@dataclass(frozen=True)
class LevelCode:
    """An indicator for each of a column's common levels, and one for all the others."""

    n_levels: int
    missing: bool  # whether missing cells have an indicator, or count among the others
    others: bool

    @classmethod
    def learn(
        cls, cells: np.ndarray, levels: Sequence[str], open_ended: bool
    ) -> tuple["LevelCode", ColumnType]:
        places = np.nan_to_num(cells, nan=len(levels)).astype(int)
        counts = np.bincount(places, minlength=len(levels) + 1)
        common = counts > 1
        common[np.argsort(counts, kind="stable")[: 1 - MAX_LEVELS]] = False
        kept = tuple(level for level, own in zip(levels, common, strict=False) if own)
        missing, others = bool(common[-1]), bool(counts[~common].any())
        code = cls(len(kept), missing or open_ended, others or open_ended)
        return code, ColumnType("category", kept)

    @property
    def width(self) -> int:
        return self.n_levels + self.missing + self.others

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        places = np.nan_to_num(cells, nan=self.n_levels if self.missing else -1)
        places[places < 0] = self.n_levels + self.missing
        return places[:, None] == np.arange(self.width)


@dataclass(frozen=True, eq=False)
class TableEncoding:
    """The numbers of all columns, then their flags, then the categories' indicators.

    Medians, variances and counts of the whole pool do not depend on the order of its
    rows, so nothing here can tell which sample a row came from.
    """

    names: list[str]
    types: list[ColumnType]
    codes: list[NumberCode | LevelCode]
    rescaled: (
        bool  # numbers alone keep their units, as they would without missing cells
    )

    @classmethod
    def learn(cls, datasets: Sequence[Dataset], open_ended: bool) -> "TableEncoding":
        """If `open_ended`, keep room for missing cells and levels that later rows bring."""
        columns = by_column(datasets)
        types = [ColumnType.of(own) for own in columns]
        rescaled = any(type_.kind != "number" for type_ in types)
        codes: list[NumberCode | LevelCode] = []
        for i, cells in enumerate(np.concatenate(_cells(columns, types)).T):
            if types[i].kind == "category":
                code, types[i] = LevelCode.learn(cells, types[i].levels, open_ended)
                codes.append(code)
            else:
                codes.append(NumberCode.learn(cells, rescaled, open_ended))
        return cls([str(own[0].label) for own in columns], types, codes, rescaled)

    @property
    def feature_names(self) -> list[str]:
        numbers, flags, indicators = [], [], []
        for name, type_, code in zip(self.names, self.types, self.codes, strict=True):
            if isinstance(code, NumberCode):
                numbers.append(name)
                flags += [f"{name} is missing"] * bool(code.flag)
            else:
                indicators += [f"{name} = {level}" for level in type_.levels]
                indicators += [f"{name} is missing"] * code.missing
                indicators += [f"{name} is rare or new"] * code.others
        return numbers + flags + indicators

    def encode(self, datasets: Sequence[Dataset], seed: Seed) -> list[Sample]:
        parts = _cells(by_column(datasets), self.types)
        width = len(self.feature_names)
        return [
            Sample(data.name, _Encoded(self.codes, cells, (len(cells), width)))
            for data, cells in zip(datasets, parts, strict=True)
        ]

    def covers(self, datasets: Sequence[Dataset]) -> bool:
        # A column that was empty has been taken for numbers, perhaps wrongly.
        return all(
            type_.kind != "number" or code.median or ColumnType.of(own).kind == "number"  # type: ignore[union-attr]
            for type_, code, own in zip(
                self.types, self.codes, by_column(datasets), strict=True
            )
        )

    def describe(self, datasets: Sequence[Dataset]) -> None:
        describe_table(datasets, self.types, self.rescaled)


@dataclass(frozen=True, eq=False)
class _Encoded:
    """A table's floats, made a block at a time, as they can far outnumber its cells."""

    codes: list[NumberCode | LevelCode]
    cells: np.ndarray
    shape: tuple[int, ...]

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(float)

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        numbers, flags, indicators = [], [], []
        for code, cells in zip(self.codes, self.cells[index].T, strict=True):
            if isinstance(code, LevelCode):
                indicators.append(code(cells))
            else:
                numbers.append(code(cells))
                flags += [code.flag * np.isnan(cells)] * bool(code.flag)
        return np.column_stack(numbers + flags + indicators).astype(float, copy=False)


def _cells(
    columns: Sequence[Sequence[Column]], types: Sequence[ColumnType]
) -> list[np.ndarray]:
    """Return each sample's cells, at a precision that all of them have."""
    parts = [
        np.array([type_.cells(c) for type_, c in zip(types, own, strict=True)]).T
        for own in zip(*columns, strict=True)
    ]
    single = single_precision_columns(parts)
    if not single.any():
        return parts
    note(
        "precision",
        ROUNDED,
        [columns[i][0].label for i in np.flatnonzero(single).tolist()],
    )
    return [round_to_single(part, single) for part in parts]
