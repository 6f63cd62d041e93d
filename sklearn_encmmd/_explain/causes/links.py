"""Name a change that takes two columns or more to see."""

from dataclasses import replace
from itertools import permutations

import numpy as np
from scipy import stats

from ..finding import Scatter
from ..histograms import Histogram, histogram
from ..table import Heading
from .cause import Cause, Remainder
from .fits import CHANCE
from .numbers import refitted
from .rules import Rule
from .signals import Signal
from .whole_rows import SIDES, Relations, on_side

_POINTS = 400
_RANKED_ROWS = 5000


def of_segment(left: Remainder, signal: Signal) -> Cause | None:
    """Recognise that the rows of a pair of conditions differ in number, and no others do.

    A broken link moves rows between the four corners, and leaves each condition as common
    as it was.
    """
    rules, rows, rule = left.rules, left.rows(signal.columns), signal.clue.rule
    first, second = (rules.flags((i,)) for i in rule)
    chi_square, outside = left.sheet.chi_square, rows & ~(first & second)
    margin = min(chi_square(first, rows), chi_square(second, rows)) / left.noise
    others = (chi_square(first, outside) + chi_square(second, outside)) / left.noise
    if others > min(margin - 2, max(8, signal.score / left.noise / 10)):
        return None
    rule = rules.narrowed(rule, rows, left.noise)
    flags, what = rules.flags(rule), f"rows where {rules.words(rule)}"
    columns, strata = rules.columns(rule), 2 * flags + first + 4 * second
    return Cause("mix", columns, "", what, flags, label="such rows", strata=strata)


def of_link(
    left: Remainder, signal: Signal, column: int, relations: list[Relations]
) -> Cause:
    """Describe how a column, which by itself is as it was, now goes with the others."""
    sheet, rules, rule = left.sheet, left.rules, signal.clue.rule
    flags, rows = signal.read(left.spoiled), left.rows(signal.columns)
    errors = [each.errors(column, left.spoiled) for each in relations[:1]]
    # A change that is faint in the column itself may still have a simple description.
    is_numeric = sheet.headings[column].type.kind in ("number", "duration", "date")
    for values in [sheet.scores[column], *errors] if is_numeric else []:
        cause = refitted(left, column, values, CHANCE)
        if cause and cause.kind != "distribution":
            # A shuffle also moves the mean of a segment, but does not stop at its edge.
            outside = sheet.chi_square(flags, rows & ~rules.flags(cause.where))
            if outside < sheet.chi_square(flags, rows) / 6:
                return cause
    if rule:
        (other,) = set(signal.columns) - {column}
        rule = rules.narrowed(rule, rows, left.noise)
        cause = Cause("link", (column, other), "", rules.words(rule), rules.flags(rule))
    else:
        partners = (i for i in relations[0].partners(column) if i not in left.spoiled)
        other, side = next(partners, column), int(signal.clue.value)
        event = f"{SIDES[side]} the other columns predict"
        clarity = on_side(errors[0], side)
        cause = Cause("link", (column, other), "", event, flags, clarity=clarity)
    return _drawn(left, cause, rule)


def _drawn(left: Remainder, cause: Cause, rule: Rule) -> Cause:
    """Give a link its words and its chart, which depend on the kinds of its two columns."""
    sheet, (column, other) = left.sheet, cause.columns
    pair, partner = sheet.cells[[other, column]], sheet.headings[other].title
    cause = replace(cause, what=f"goes differently with {partner}")
    rows = left.rows(cause.columns) & ~np.isnan(pair).any(0)
    parts = [np.flatnonzero(rows & side) for side in sheet.sides]
    if {column, other} & sheet.ordered.keys.keys() or min(map(len, parts)) < 3:
        return replace(cause, chart=_within_level(left, rule), label="such rows")
    x, y = (
        pair[:, part[sheet.uniform[part].argsort()[:_RANKED_ROWS]]] for part in parts
    )
    chart = _scatter(sheet.headings[other], sheet.headings[column], x, y)
    cause = replace(cause, chart=chart)
    before, after = _correlation(x), _correlation(y)
    error = (1 - before**2) * np.sqrt(2 / min(x.shape[1], y.shape[1]))
    if abs(before - after) < 4 * error + 0.02:
        return cause
    verb = "goes less closely" if 0 < before * after < before**2 else "goes differently"
    verb = "no longer goes" if abs(after) < abs(before) / 4 else verb
    what = f"{verb} with {partner} (rank correlation {before:z.2f} -> {after:z.2f})"
    return replace(cause, what=what)


def _within_level(left: Remainder, rule: Rule) -> Histogram | None:
    """Draw one column of a pair of conditions, in the rows that have the other's level."""
    for level, shown in permutations(rule) if len(rule) == 2 else ():
        (first, second), sheet = left.rules.columns((level, shown)), left.sheet
        cells = sheet.samples(second, left.rules.flags((level,)))
        if first in sheet.ordered.keys and all(map(len, cells)):
            return histogram(sheet.headings[second], *cells)
    return None


def _correlation(pair: np.ndarray) -> float:
    ranks = stats.rankdata(pair, axis=1)
    return float(np.corrcoef(ranks)[0, 1]) if np.ptp(ranks, axis=1).all() else 0.0


def _scatter(first: Heading, second: Heading, x: np.ndarray, y: np.ndarray) -> Scatter:
    """Draw two columns from each sample's cells (2, rows), which are in random order."""
    count = min(_POINTS, x.shape[1], y.shape[1])
    x, y = x.T[:count], y.T[:count]
    low, high = np.quantile(np.r_[x, y], [0.005, 0.995], 0, method="nearest")
    spans = np.where(high > low, high - low, 1)
    x, y = (((points - low) / spans).clip(0, 1) for points in (x, y))
    ends = (
        (first.show(low[0], 3), first.show(high[0], 3)),
        (second.show(low[1], 3), second.show(high[1], 3)),
    )
    return Scatter((first.name, second.name), x, y, ends)
