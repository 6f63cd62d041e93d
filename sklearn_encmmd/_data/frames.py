"""The little that we need to know about pandas and polars, without importing them."""

import sys
from collections.abc import Sequence
from datetime import time
from typing import Any

import numpy as np


def _is(library: str, kind: str, value: object) -> bool:
    module = sys.modules.get(library)
    return module is not None and isinstance(value, getattr(module, kind))


def is_pandas(value: object) -> bool:
    return _is("pandas", "DataFrame", value)


def is_frame(value: object) -> bool:
    return is_pandas(value) or _is("polars", "DataFrame", value)


def series_to_frame(value: Any, column: Any) -> Any:
    """Make a series a frame of one column; leave anything else alone."""
    if _is("pandas", "Series", value) or _is("polars", "Series", value):
        return value.to_frame(column)
    return value


def columns(frame: Any) -> list[Any]:
    """Return a frame's columns, as series."""
    if is_pandas(frame):
        return [series for _, series in frame.items()]
    return frame.get_columns()


def is_missing(series: Any) -> np.ndarray:
    if _is("pandas", "Series", series):
        return series.isna().to_numpy()
    if series.dtype.is_float():
        series = series.fill_nan(None)
    return series.is_null().to_numpy()


def numbers(series: Any) -> np.ndarray | None:
    """Return a numeric column, with NaN where it is missing; None for other kinds."""
    if _is("pandas", "Series", series):
        if series.dtype == object:
            kind = sys.modules["pandas"].api.types.infer_dtype(series)
            numeric = (
                "integer",
                "floating",
                "mixed-integer-float",
                "decimal",
                "boolean",
            )
            if kind not in (*numeric, "empty"):
                return None
        elif series.dtype.kind not in "biuf":
            return None
        elif isinstance(series.dtype, np.dtype):
            return series.to_numpy()
        return series.to_numpy(dtype=float, na_value=np.nan)
    polars = sys.modules["polars"]
    if series.dtype.is_float():
        return series.to_numpy()
    if series.dtype.is_numeric() or series.dtype in (polars.Boolean, polars.Null):
        return series.cast(polars.Float64).to_numpy()
    return None


def seconds(series: Any) -> np.ndarray | None:
    """Return a column of dates, times or durations as seconds; None for other kinds."""
    if any(isinstance(cell, time) for cell in series.head(100)):
        return np.array([_since_midnight(cell) for cell in series])
    if _is("pandas", "Series", series):
        if series.dtype == object:
            kind = sys.modules["pandas"].api.types.infer_dtype(series)
            if kind not in ("date", "datetime"):
                return None
            series = sys.modules["pandas"].to_datetime(series, utc=True)
        if getattr(series.dtype, "tz", None) is not None:
            series = series.dt.tz_convert(None)
    values = series.to_numpy()
    if values.dtype.kind not in "mM":
        return None
    if values.dtype.kind == "M":
        values = values - np.datetime64(0, "s")
    return values / np.timedelta64(1, "s")


def _since_midnight(cell: Any) -> float:
    if not isinstance(cell, time):
        return np.nan
    return 3600 * cell.hour + 60 * cell.minute + cell.second + cell.microsecond / 1e6


def align_columns(
    values: Sequence[Any], names: Sequence[str], fitted: Sequence[Any] | None = None
) -> list[Any]:
    """Put every frame's columns in one order: that of `fitted`, or the first frame's."""
    aligned, owner = [], "the data given to fit"
    order = None if fitted is None else list(fitted)
    for value, name in zip(values, names, strict=True):
        if is_frame(value):
            own = list(value.columns)
            if order is None:
                order, owner = own, name
            elif own != order:
                _require_same_columns(own, name, order, owner)
                value = value[order]
        aligned.append(value)
    return aligned


def _require_same_columns(own: list, name: str, order: list, owner: str) -> None:
    missing = [column for column in order if column not in own]
    extra = [column for column in own if column not in order]
    if missing or extra:
        raise ValueError(
            f"The columns of {name} differ from those of {owner}: it lacks {missing} "
            f"and adds {extra}. Select the same columns in both."
        )
    if repeated := sorted({str(c) for c in own + order if (own + order).count(c) > 2}):
        raise ValueError(
            f"The columns of {name} cannot be matched with those of {owner}, as the "
            f"names {repeated} are repeated. Give each column its own name."
        )


def concatenate(frames: Sequence[Any]) -> Any:
    """Stack frames of one library, whose columns are aligned."""
    if all(map(is_pandas, frames)):
        return sys.modules["pandas"].concat(frames, ignore_index=True)
    if any(map(is_pandas, frames)) or not all(map(is_frame, frames)):
        kinds = [f"{type(f).__module__.partition('.')[0]}" for f in frames]
        raise ValueError(f"The samples must be frames of one library; got {kinds}.")
    return sys.modules["polars"].concat(frames, how="vertical_relaxed")
