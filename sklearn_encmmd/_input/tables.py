"""Real tables: categories, dates, missing cells and mixed scales."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from .._core.sample import Sample
from . import frames
from .arrays import sample_names

_MAX_CATEGORIES = 64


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
    categories: list[
        np.ndarray | None
    ]  # for each column, its sorted names if it has any

    @classmethod
    def stack(cls, values: Sequence[Any]) -> "Table":
        """Stack frames whose columns are aligned."""
        parsed = [
            _column(parts) for parts in zip(*map(frames.columns, values), strict=True)
        ]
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
    transformer: ColumnTransformer

    @classmethod
    def learn(cls, values: Sequence[Any]) -> "TablePreparer":
        table = Table.stack(values)
        imputer = SimpleImputer(
            strategy="median", add_indicator=True, keep_empty_features=True
        )
        one_hot = OneHotEncoder(
            min_frequency=2,
            max_categories=_MAX_CATEGORIES,
            handle_unknown="infrequent_if_exist",
            sparse_output=False,
        )
        transformer = ColumnTransformer(
            [
                (
                    "numbers",
                    make_pipeline(imputer, StandardScaler()),
                    ~table.categorical,
                ),
                ("categories", one_hot, table.categorical),
            ]
        )
        return cls(
            table.categories,
            transformer.set_output(transform="default").fit(table.cells),
        )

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
        return self.transformer.transform(np.column_stack(cells))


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
