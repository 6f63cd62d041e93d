"""Decide which numbers are one number, stored in two ways.

To ranks and ties, 1/3 and 0.3333333333 are different values, and so would be a difference
between the samples. The decision reads the declared dtypes and the unordered pool, and
changes every sample alike.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from .._notes import note


@dataclass(frozen=True, eq=False)
class Precision:
    """The narrowest float of each column, and the numbers that stand for others.

    A number is looked up as column + value · i, since NumPy sorts those in that order.
    """

    sizes: np.ndarray  # in bytes
    variants: np.ndarray  # sorted
    standards: np.ndarray  # what each variant becomes

    @classmethod
    def learn(
        cls, rows: np.ndarray, declared: np.ndarray, labels: Sequence[Hashable] = ()
    ) -> "Precision":
        """Take pooled rows, and the `float_size` of each sample's columns."""
        sizes = np.where(np.ptp(declared, axis=0) > 0, declared.min(0), 8)
        narrowed = _narrowed(rows, sizes)
        changed = np.flatnonzero(((narrowed < rows) | (narrowed > rows)).any(0))
        if len(changed):
            note(
                "precision",
                f"Values that one sample holds as float{8 * sizes[changed].min()} were "
                "rounded to it in all, so that storage is not taken for a difference.",
                [labels[i] for i in changed.tolist() if labels],
            )
        ordered = np.sort(narrowed.T.astype(float, order="C"))
        variants, standards = [np.empty(0, complex)], [np.empty(0)]
        for column in np.flatnonzero(_may_have_variants(ordered)):
            old, new = _merge_neighbours(ordered[column])
            variants.append(column + 1j * old)
            standards.append(new)
        return cls(sizes, np.concatenate(variants), np.concatenate(standards))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Give equal numbers one value. This may write into `rows`."""
        rows = _narrowed(rows, self.sizes)
        if len(self.variants):
            columns = np.unique(self.variants.real).astype(int)
            keys = columns + 1j * np.nan_to_num(cells := rows[:, columns], nan=1e308)
            places = self.variants[:-1].searchsorted(keys)
            found = self.variants[places] == keys
            rows[:, columns] = np.where(found, self.standards[places], cells)
        return rows


def float_size(dtype: np.dtype) -> int:
    """Count the bytes of a float. Any other number is as exact as a float64."""
    return min(dtype.itemsize, 8) if dtype.kind == "f" else 8


def _narrowed(rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Round each column to the float of its size, but for values that would overflow."""
    for size in 4, 2:
        if size in sizes:
            with np.errstate(over="ignore"):
                rounded = rows.astype(f"f{size}")
            rows = np.where((sizes == size) & np.isfinite(rounded), rounded, rows)
    return rows


def _may_have_variants(ordered: np.ndarray) -> np.ndarray:
    """Flag the sorted columns in which more numbers nearly meet than would by chance.

    In a continuous column, gaps of 1 to 2 millionths of a value are about as common as
    narrower ones. Two forms of one number add only to the narrower ones.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        gaps, reach = np.diff(ordered), 1e-6 * np.abs(ordered[:, 1:])
    near, nearly = (((gaps > 0) & (gaps <= k * reach)).sum(1) for k in (1, 2))
    return near > 2 * (nearly - near)


def _merge_neighbours(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List the values of a column that equal another, and what each becomes."""
    values = np.unique(cells[np.isfinite(cells)])
    # A fill value such as -9999 must not widen the spread.
    spread = values[-1 - len(values) // 5] - values[len(values) // 5]
    if len(values) == 2:
        spread = 1.0  # These may be two forms of a constant, which has no spread.
    starts = np.append(True, ~_are_equal(values[:-1], values[1:], spread))
    lows, highs, run = values[starts], values[np.roll(starts, -1)], starts.cumsum() - 1
    standards = np.where(_are_equal(lows, lows.round(), spread), lows.round(), lows)
    # A long run of small steps is a real range of values.
    merged = (lows < highs) & _are_equal(lows, highs, spread)
    return values[merged[run]], standards[run[merged[run]]]


def _are_equal(a: np.ndarray, b: np.ndarray, spread: float) -> np.ndarray:
    """Tell whether numbers agree to 12 digits, or to 7 and a thousandth of the spread.

    A fraction also equals its float32. Two whole numbers must be the same, and a whole number
    and a fraction need all 12 digits.
    """
    with np.errstate(divide="ignore", over="ignore"):
        first_digit = 10 ** np.floor(np.log10(np.minimum(np.abs(a), np.abs(b))))
        gaps = np.abs(a - b)
    n_whole = (a == a.round()).astype(int) + (b == b.round())
    # Rounding moves a number by half of its last digit, and float32 by a little more.
    to_twelve = (gaps <= 0.6e-11 * first_digit) & (n_whole < 2)
    to_seven = (gaps <= np.minimum(0.6e-6 * first_digit, spread / 1000)) & (n_whole < 1)
    with np.errstate(over="ignore"):
        is_cast = ((a.astype("f4") == b) | (b.astype("f4") == a)) & (n_whole < 1)
    return to_twelve | to_seven | is_cast
