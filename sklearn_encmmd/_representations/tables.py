"""Real tables: categories, dates, missing cells and mixed scales."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, RobustScaler, StandardScaler

from .._backend.sample import Sample, round_to_single, single_precision_columns
from .._backend.warn import warn
from .._data import frames
from .._data.arrays import sample_names

_MAX_CATEGORIES = 64
_NUMBER = re.compile(r"\s*[-+]?[\d.,]*\d(e[-+]?\d+)?\s*", re.IGNORECASE)


def need_preparing(values: Sequence[Any]) -> bool:
    """Tell whether the samples are frames with more than finite numbers in them."""
    return all(map(frames.is_frame, values)) and any(
        frames.numbers(series) is None or frames.is_missing(series).any()
        for frame in values
        for series in frames.columns(frame)
    )


@dataclass(frozen=True)
class Table:
    """Frames stacked, with dates as seconds and categories as their rank by name."""

    cells: np.ndarray  # NaN where missing
    categories: list[np.ndarray | None]  # each column's sorted names, if it has any

    @classmethod
    def stack(cls, values: Sequence[Any], strict: bool = True) -> "Table":
        """Stack frames whose columns are aligned. Unless `strict`, blank a bad column."""
        parsed = []
        for parts in zip(*map(frames.columns, values), strict=True):
            try:
                parsed.append(_column(parts))
            except ValueError:
                if strict:
                    raise
                parsed.append((np.zeros(sum(map(len, parts))), None))
        cells, categories = zip(*parsed, strict=True)
        return cls(np.column_stack(cells), list(categories))

    @property
    def categorical(self) -> np.ndarray:
        return np.array([names is not None for names in self.categories])


@dataclass(frozen=True)
class TablePreparer:
    """Imputes, scales and one-hot encodes frames, as a step before the test.

    Medians, variances and counts of the whole pool do not depend on the order of its
    rows, so nothing here can tell which sample a row came from.
    """

    categories: list[np.ndarray | None]
    single: np.ndarray  # flags the columns that are float32 in some frame
    transformer: ColumnTransformer

    @classmethod
    def learn(cls, values: Sequence[Any]) -> "TablePreparer":
        table = Table.stack(values)
        for name, categories in zip(values[0].columns, table.categories, strict=True):
            _warn_if_numbers_as_text(name, categories)
        parts = np.split(table.cells, np.cumsum([len(frame) for frame in values])[:-1])
        single = single_precision_columns(parts)
        imputer = SimpleImputer(
            strategy="median", add_indicator=True, keep_empty_features=True
        )
        one_hot = OneHotEncoder(
            min_frequency=2,
            max_categories=_MAX_CATEGORIES,
            handle_unknown="infrequent_if_exist",
            sparse_output=False,
        )
        # A fill value such as 1e20 would drag the mean, and round the other cells away.
        scalers = RobustScaler(with_scaling=False), StandardScaler(with_mean=False)
        transformer = ColumnTransformer(
            [
                (
                    "numbers",
                    make_pipeline(imputer, *scalers),
                    ~table.categorical,
                ),
                ("categories", one_hot, table.categorical),
            ]
        )
        transformer.set_output(transform="default")
        transformer.fit(round_to_single(table.cells, single))
        return cls(table.categories, single, transformer)

    def transform(self, frame: Any) -> np.ndarray:
        if not frames.is_frame(frame):
            raise ValueError(
                "The samples were data frames, so new rows must be one too."
            )
        cells = [
            _column([series])[0] if names is None else _ranks(series, names)
            for series, names in zip(
                frames.columns(frame), self.categories, strict=True
            )
        ]
        return self.transformer.transform(
            round_to_single(np.column_stack(cells), self.single)
        )


def _column(parts: Sequence[Any]) -> tuple[np.ndarray, np.ndarray | None]:
    """Join one column of each frame. Return its numbers, and any categories."""
    names = sample_names(len(parts))
    missing = [frames.is_missing(series) for series in parts]
    parsed = []
    for series, gaps in zip(parts, missing, strict=True):
        values = np.full(len(gaps), np.nan) if gaps.all() else frames.numbers(series)
        parsed.append(frames.seconds(series) if values is None else values)
    numeric = [values for values in parsed if values is not None]
    if len(numeric) == len(parts):
        for name, values in zip(names, numeric, strict=True):
            finite = np.where(np.isnan(values), 0, values)[:, None]
            Sample(f"Column {parts[0].name!r} of {name}", finite).require_finite()
        return np.concatenate(numeric).astype(float), None

    cells = [series.to_list() for series in parts]
    text = [
        any(isinstance(cell, str) for cell in part)
        for part, gaps in zip(cells, missing, strict=True)
        if not gaps.all()
    ]
    if any(text) != all(text):
        kinds = ", ".join(
            f"{s.dtype} in {n}" for s, n in zip(parts, names, strict=True)
        )
        raise ValueError(
            f"Column {parts[0].name!r} holds text in one sample and not in another "
            f"({kinds}), which alone would tell them apart. Convert it to one type."
        )
    known = np.array(
        sorted({_key(cell, parts[0].name) for part in cells for cell in part}), object
    )
    return np.concatenate([_ranks(series, known) for series in parts]), known


def _warn_if_numbers_as_text(column: Any, categories: np.ndarray | None) -> None:
    if categories is None or len(categories) <= _MAX_CATEGORIES:
        return
    others = [name for name in categories if not _NUMBER.fullmatch(name)]
    if len(others) <= 0.1 * len(categories):
        beside = f" beside {others[:3]}" if others else ""
        warn(
            f"Column {column!r} holds numbers as text{beside}, so it is taken for "
            "categories, and a shift in it would be missed. Convert it to numbers, or "
            "drop it if it is an id."
        )


def _ranks(series: Any, categories: np.ndarray) -> np.ndarray:
    """Number each cell's category: -1 if it is a new one, and NaN if it is missing."""
    rank = {name: place for place, name in enumerate(categories)}
    ranks = [rank.get(_key(cell, series.name), -1) for cell in series.to_list()]
    return np.where(frames.is_missing(series), np.nan, ranks)


def _key(cell: Any, column: Any) -> str:
    """Name a category, so that 1 and 1.0 are the same one."""
    if isinstance(cell, list | dict | np.ndarray | complex):
        raise ValueError(
            f"Column {column!r} holds values of type {type(cell).__name__}. Spread them "
            "over numeric columns, or drop the column."
        )
    whole = isinstance(cell, float) and cell.is_integer()
    return str(int(cell) if whole else cell)
