"""Name what happened to a column of numbers, dates or durations."""

from collections.abc import Mapping

import numpy as np

from ..._members.repeats import TIME_STEPS, is_multiple
from ..summaries import Clue, count_each, distinct_values, event_words, told_apart
from ..table import Heading
from .cause import Cause, Remainder
from .fits import CHANCE, Fit, best_fit, exact_fit, misfit
from .levels import of_levels
from .rules import Rule
from .signals import Signal

_FEW = 8  # A column with no more distinct values than this is described as levels.
_SENTINEL = "sentinel", "is the outlying value"
_STUCK = "stuck", "stuck at"
_CLEAR = 9.0  # the χ² of an event that has changed


def of_numbers(left: Remainder, column: int, aspects: Mapping[str, Signal]) -> Cause:
    """Try the most specific causes first, and fall back on where the numbers have moved.

    `aspects` has the column's clearest signal of each aspect, the clearest first.
    """
    sheet, heading = left.sheet, left.sheet.headings[column]
    rows = left.rows([column]) & ~np.isnan(sheet.cells[column])
    x, y = sheet.samples(column, rows)
    if not (len(x) and len(y)):
        return of_levels(left, column)
    if heading.type.kind == "text":
        return _moved(left, column, rows, None)
    if fit := exact_fit(x, y, _has_zero(heading)):
        return _exactly(left, column, x, fit)
    one, rounded = _of_one_value(left, column, rows), None
    rounding, clearest = aspects.get("rounding"), next(iter(aspects.values()))
    if rounding and rounding.score > clearest.score / 3:
        rounded = _of_rounding(left, column, rows, rounding.clue.value)
    # Rounding makes some values common, so those are not stuck. Fewer round values follow from
    # most other changes, and so are only a last resort.
    if rounded and sheet.gap(rounded.flags) > 0:
        return one if one and one.kind != "stuck" else rounded
    if one or len(distinct_values([x, y])) <= _FEW:
        return one or of_levels(left, column)
    fitted = refitted(left, column, sheet.scores[column])
    return fitted or rounded or _moved(left, column, rows, None)


def refitted(
    left: Remainder, column: int, values: np.ndarray, least: float = 0.0
) -> Cause | None:
    """Fit a simple change, within the segment if `values` differ in only one.

    There is none unless the misfit between the samples is above `least`.
    """
    sheet, heading = left.sheet, left.sheet.headings[column]
    rows = left.rows([column]) & ~np.isnan(sheet.cells[column])
    if where := left.locate(values, rows, [column]):
        inside = left.rules.flags(where)
        parts = (sheet.samples(column, rows & part) for part in (inside, ~inside))
        within, outside = (misfit(*part, left.noise) for part in parts)
        # Outside the segment the means are alike, but the whole distributions must be too.
        where = where if outside < max(1.5 * CHANCE, within / 20) else ()
    rows &= left.rules.flags(where)
    x, y = sheet.samples(column, rows)
    if misfit(x, y, left.noise) <= (CHANCE if where else least):
        return None
    fit = best_fit(x, y, left.noise, _has_zero(heading))
    return _moved(left, column, rows, fit, where) if fit or where else None


def _has_zero(heading: Heading) -> bool:
    return heading.type.kind != "date" and not heading.type.origin


def _exactly(left: Remainder, column: int, x: np.ndarray, fit: Fit) -> Cause:
    cells = left.sheet.cells[column]
    what = fit_words(left.sheet.headings[column], fit, about="")
    flags = ~np.isin(cells, x) & ~np.isnan(cells)
    return Cause(fit.kind, (column,), what, "new values", flags)


def _moved(
    left: Remainder, column: int, rows: np.ndarray, fit: Fit | None, where: Rule = ()
) -> Cause:
    """Show a change by the range of values whose share of the rows has moved most."""
    sheet, inside = left.sheet, left.rules.flags(where)
    heading, cells = sheet.headings[column], sheet.cells[column]
    x, y = sheet.samples(column, rows)
    kind = fit.kind if fit else "distribution"
    if fit and kind == "spread":
        narrow = x if fit.amount > 1 else y
        low, high = narrow[[len(narrow) // 10, -1 - len(narrow) // 10]]
        clue = Clue("spread")
        event = "outside {} to {}".format(*told_apart(heading, low, high))
        flags, clarity = (cells < low) | (cells > high), np.abs(sheet.scores[column])
    else:
        clue = _widest_gap(heading, x, y)
        if fit and kind == "cut off":
            clue = Clue("above" if fit.amount == y[-1] else "below", fit.amount)
        sign = 1 if clue.aspect == "above" else -1
        event = "length " * (heading.type.kind == "text") + event_words(heading, clue)
        flags, clarity = sign * cells > sign * clue.value, sign * cells
        if fit and kind != "cut off" and fit.share == 1:
            clue = Clue("location")
    what = fit_words(heading, fit, "about ") if fit else _tendency(heading, x, y)
    return Cause(
        kind,
        (column,),
        what or event,
        event if what else "",
        flags & inside,
        where=where,
        clarity=clarity,
        clue=clue if fit and not where else None,
        strata=2 * left.strata(column) + flags,
    )


def _gaps(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the values, the pooled share up to each, and X's share less Y's."""
    values = distinct_values([x, y])
    a, b = count_each(values, [x, y]).cumsum(1) / [[len(x)], [len(y)]]
    return values, (a + b) / 2, a - b


def _tendency(heading: Heading, x: np.ndarray, y: np.ndarray) -> str:
    """Say which way the cells have moved, unless they have moved both ways."""
    gaps = _gaps(x, y)[2]
    if min(gaps.max(), -gaps.min()) >= np.abs(gaps).max() / 2:
        return ""
    words = {"date": ("earlier", "later"), "text": ("shorter", "longer")}
    down, up = words.get(heading.type.kind, ("lower", "higher"))
    return f"tends to be {up if gaps.max() > -gaps.min() else down}"


def _widest_gap(heading: Heading, x: np.ndarray, y: np.ndarray) -> Clue:
    """Find a round cut at which the samples are about as far apart as at any."""
    values, shares, gaps = _gaps(x, y)
    # Without the weight, chance in the middle would hide a change in a thin tail.
    gaps = gaps / (shares * (1 - shares) + 1 / (len(x) + len(y))) ** 0.3
    best = int(np.argmax(np.abs(gaps)))
    is_above = gaps[best] > 0 if abs(shares[best] - 0.5) < 0.3 else shares[best] > 0.5
    cut = values[min(best + (not is_above), len(values) - 1)]
    if heading.type.kind in ("date", "duration"):
        cuts = np.array([*(round(cut / step) * step for step in TIME_STEPS), cut])
    else:
        cuts = np.array([*(float(f"{cut:.{digits}g}") for digits in range(1, 9)), cut])
    places = values.searchsorted(cuts, "right" if is_above else "left")
    is_wide = np.append(0, gaps)[places] * gaps[best] >= 0.93 * gaps[best] ** 2
    return Clue("above" if is_above else "below", cuts[np.argmax(is_wide)])


def fit_words(heading: Heading, fit: Fit, about: str) -> str:
    size = abs(fit.amount)
    if fit.kind == "cut off":
        return "cut off"
    if fit.kind == "spread":
        return f"spread {about}{size:.3g} times as widely"
    if fit.kind == "shifted":
        way = "up" if fit.amount > 0 else "down"
        return f"shifted {way} by {about}{heading.span(size)}"
    if fit.share < 1:
        share = f"{100 * fit.share:.2g}%" if fit.share < 0.99 else "all"
        return f"{fit_words(heading, fit._replace(share=1), '')} in about {share} of its cells"
    if fit.amount == -1:
        return "negated"
    if size < 0.2:
        divisor = float(f"{1 / size:.{3 if about else 6}g}")
        return f"divided by {about}{divisor:.10g}"
    return f"multiplied by {about}{size:.8g}"


def _of_one_value(left: Remainder, column: int, rows: np.ndarray) -> Cause | None:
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

    # A wider change would have made other values commoner too.
    is_alone = scores[best] > 2.5 * np.delete(scores, best).max()
    is_unheard_of = best in (0, len(values) - 1) and not counts[0, best]
    sign = 1 if value == y[-1] else -1 if value == y[0] else 0
    beyond = sign * x > sign * value
    explained: np.ndarray | None = flags
    if y[0] == y[-1]:
        kind, what = _SENTINEL if is_unheard_of and len(values) > _FEW else _STUCK
        explained = None
    elif is_far[best]:
        kind, what = _SENTINEL
    elif not _is_explained(left, x, y, x[~beyond & (x != value)], y[y != value]):
        return None
    elif is_alone and is_unheard_of:
        kind, what = _SENTINEL
    elif beyond.mean() > gaps[best] / 3 and len(values) > _FEW:
        kind, what = "capped", "capped at" if sign > 0 else "floored at"
        explained = sign * cells >= sign * value
    elif is_alone and len(values) > _FEW:
        kind, what = _STUCK
    else:
        return None
    what, clue = f"{what} {sheet.headings[column].show(value, 6)}", Clue("value", value)
    cause = Cause(kind, (column,), what, "", flags, explained, clue=clue)
    return cause if kind == "capped" else left.located(cause, rows)


def _are_far(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Flag the first and last value, if a wide gap parts them from the others."""
    flags = np.zeros(len(values), bool)
    if len(values) > _FEW:
        inner = counts.sum(0)[1:-1].cumsum()
        low, high = values[1:][inner.searchsorted(np.array([0.05, 0.95]) * inner[-1])]
        is_wide = np.diff(values)[[0, -1]] > (high - low) / 2
        flags[[0, -1]] = is_wide & (counts.sum(0)[[0, -1]] < inner[-1])
    return flags


def _of_rounding(
    left: Remainder, column: int, rows: np.ndarray, step: float
) -> Cause | None:
    """Recognise that the samples are alike once both are rounded, to the nearest or down."""
    sheet, cells = left.sheet, left.sheet.cells[column]
    x, y = sheet.samples(column, rows)
    flags = is_multiple(cells, step)
    # One round value that has become common is not rounding.
    values, counts = np.unique(y[is_multiple(y, step)], return_counts=True)
    others = rows & ~np.isin(cells, values[np.argsort(-counts)[:1]])
    least = min(_CLEAR * left.noise, sheet.chi_square(flags, rows) / 3)
    if sheet.chi_square(flags, others) < least:
        return None
    ways = np.rint, lambda v: np.floor(v + 0.5), lambda v: np.floor(v + 1e-6)
    if not any(_is_explained(left, x, y, way(x / step), way(y / step)) for way in ways):
        return None
    clue, (before, after) = Clue("rounding", step), sheet.shares(flags)
    if abs(after - before) < min(0.02, before, 1 - before):
        return None
    event = event_words(sheet.headings[column], clue)
    what = f"{'rounded' if after > before else 'less often rounded'} to {event}"
    cause = Cause("rounded", (column,), what, "", flags, clue=clue, label=event)
    return left.located(cause, rows)


def _is_explained(
    left: Remainder, x: np.ndarray, y: np.ndarray, new_x: np.ndarray, new_y: np.ndarray
) -> bool:
    """Tell whether two samples have become alike, or at least far more so."""
    before, after = misfit(x, y, left.noise), misfit(new_x, new_y, left.noise)
    return after <= max(2 * CHANCE, before / 4)
