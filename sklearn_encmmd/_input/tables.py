"""Real tables: categories, dates, missing cells and mixed scales."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context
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
    categorical: np.ndarray  # a flag for each column
    sizes: list[int]

    @classmethod
    def stack(cls, values: Sequence[Any]) -> "Table":
        """Stack frames whose columns are aligned."""
        parsed = [
            _column(parts) for parts in zip(*map(frames.columns, values), strict=True)
        ]
        cells, categorical = zip(*parsed, strict=True)
        return cls(
            np.column_stack(cells), np.array(categorical), [len(v) for v in values]
        )

    def prepare(self) -> list[np.ndarray]:
        """Impute, scale and one-hot encode the pool, and split it into its samples.

        Medians, variances and counts of the whole pool do not depend on the order of
        its rows, so nothing here can tell which sample a row came from.
        """
        imputer = SimpleImputer(
            strategy="median", add_indicator=True, keep_empty_features=True
        )
        one_hot = OneHotEncoder(
            min_frequency=2, max_categories=_MAX_CATEGORIES, sparse_output=False
        )
        transformer = ColumnTransformer(
            [
                (
                    "numbers",
                    make_pipeline(imputer, StandardScaler()),
                    ~self.categorical,
                ),
                ("categories", one_hot, self.categorical),
            ]
        )
        with config_context(transform_output="default"):
            rows = transformer.fit_transform(self.cells)
        return np.split(rows, np.cumsum(self.sizes)[:-1])


def _column(parts: Sequence[Any]) -> tuple[np.ndarray, bool]:
    """Join one column of each frame. Return its numbers, and whether they are categories."""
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
            Sample(f"Column {parts[0].name!r} of {name}", finite).read()
        return np.concatenate(numeric).astype(float), False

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
    keys = np.array(
        [_key(cell, parts[0].name) for part in cells for cell in part], object
    )
    ranks = np.unique(keys, return_inverse=True)[1].astype(float)
    return np.where(np.concatenate(missing), np.nan, ranks), True


def _key(cell: Any, column: Any) -> str:
    """Name a category, so that 1 and 1.0 are the same one."""
    if isinstance(cell, list | dict | np.ndarray | complex):
        raise ValueError(
            f"Column {column!r} holds values of type {type(cell).__name__}. Spread them "
            "over numeric columns, or drop the column."
        )
    whole = isinstance(cell, float) and cell.is_integer()
    return str(int(cell) if whole else cell)
