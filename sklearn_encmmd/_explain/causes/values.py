"""Numbers that have gathered on one value, or on round ones."""

from dataclasses import replace

import numpy as np

from ..._members.repeats import is_multiple
from ..histograms import bars
from ..summaries import Clue, count_each, distinct_values, event_words
from .cause import Cause, Remainder
from .fits import CHANCE, misfit

FEW = 8  # So few values are levels.
_SENTINEL = "sentinel", "is the outlying value"
_STUCK = "stuck", "stuck at"
_CLEAR = 9.0  # the χ² of an event that has changed


def of_one_value(left: Remainder, column: int, rows: np.ndarray) -> Cause | None:
    """Recognise a value that stands in for others: a sentinel, a cap, or one that is stuck."""
    sheet, cells = left.sheet, left.sheet.cells[column]
    x, y = sheet.samples(column, rows)
    values = distinct_values([x, y])
    counts = count_each(values, [x, y])
    gaps = counts[1] / len(y) - counts[0] / len(x)
    scores = gaps * np.abs(gaps) / counts.sum(0)
    is_far = _are_far(values, counts)
    # A value that has become rarer is a cause only if it is a sentinel.
    scores = np.where(is_far, np.abs(scores), scores)
    best = int(np.argmax(scores))
    value, flags = values[best], cells == values[best]
    if sheet.chi_square(flags, rows) < _CLEAR * left.noise:
        return None

    # A value that stands alone is no part of a wider change, which would raise others too.
    is_alone = scores[best] > 2.5 * np.delete(scores, best).max()
    is_unheard_of = best in (0, len(values) - 1) and not counts[0, best]
    sign = 1 if value == y[-1] else -1 if value == y[0] else 0
    beyond = sign * x > sign * value
    explained: np.ndarray | None = flags
    if y[0] == y[-1]:
        kind, what = _SENTINEL if is_unheard_of and len(values) > FEW else _STUCK
        explained = None
    elif is_far[best]:
        kind, what = _SENTINEL
    elif not _is_explained(left, x, y, x[~beyond & (x != value)], y[y != value]):
        return None
    elif is_alone and is_unheard_of:
        kind, what = _SENTINEL
    elif beyond.mean() > gaps[best] / 3 and len(values) > FEW:
        kind, what = "capped", "capped at" if sign > 0 else "floored at"
        explained = sign * cells >= sign * value
    elif is_alone and len(values) > FEW:
        kind, what = _STUCK
    else:
        return None
    what, clue = f"{what} {sheet.headings[column].show(value, 6)}", Clue("value", value)
    cause = Cause(kind, (column,), what, "", flags, explained, clue=clue)
    return cause if kind == "capped" else left.located(cause, rows)


def _are_far(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Flag the first and last value, if a wide gap parts them from the others."""
    flags = np.zeros(len(values), bool)
    if len(values) > FEW:
        inner = counts.sum(0)[1:-1].cumsum()
        low, high = values[1:][inner.searchsorted(np.array([0.05, 0.95]) * inner[-1])]
        is_wide = np.diff(values)[[0, -1]] > (high - low) / 2
        flags[[0, -1]] = is_wide & (counts.sum(0)[[0, -1]] < inner[-1])
    return flags


def of_rounding(
    left: Remainder, column: int, rows: np.ndarray, step: float
) -> Cause | None:
    """Recognise that the samples are alike once both are rounded, to the nearest or down."""
    sheet, cells = left.sheet, left.sheet.cells[column]
    x, y = sheet.samples(column, rows)
    flags = is_multiple(cells, step)
    # One round value that has become common is not rounding.
    values, counts = np.unique(y[is_multiple(y, step)], return_counts=True)
    others = rows & ~np.isin(cells, values[np.argsort(-counts)[:1]])
    if sheet.chi_square(flags, others) < min(
        _CLEAR * left.noise, sheet.chi_square(flags, rows) / 3
    ):
        return None
    ways = np.rint, lambda v: np.floor(v + 0.5), lambda v: np.floor(v + 1e-6)
    if not any(_is_explained(left, x, y, way(x / step), way(y / step)) for way in ways):
        return None
    clue, (before, after) = Clue("rounding", step), sheet.shares(flags)
    if abs(after - before) < min(0.02, before, 1 - before):
        return None
    event = event_words(sheet.headings[column], clue)
    what = f"{'rounded' if after > before else 'less often rounded'} to {event}"
    cause = Cause("rounded", (column,), what, "", flags, clue=clue)
    cause = left.located(cause, rows)
    return replace(cause, chart=bars({event: sheet.shares(cause.flags)}))


def _is_explained(
    left: Remainder, x: np.ndarray, y: np.ndarray, new_x: np.ndarray, new_y: np.ndarray
) -> bool:
    """Tell whether two samples have become alike, or at least far more so."""
    before, after = misfit(x, y, left.noise), misfit(new_x, new_y, left.noise)
    return after <= max(2 * CHANCE, before / 4)
