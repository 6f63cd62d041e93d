"""Name what was done to the changed cells of a column."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from ..._members.repeats import TIME_STEPS
from ..causes.fits import Fit
from ..causes.numbers import fit_words
from ..summaries import Clue, event_words
from .cells import Cells
from .segments import some_of

_MAX_EDITS = 4  # in one column, besides cells that were emptied or filled
_FEWEST = 3  # Fewer cells would agree on some factor or value by chance.
_BEYOND_ASCII = re.compile(r"[^\0-\x7f]+")

T = TypeVar("T")


class Edit(NamedTuple):
    kind: str
    what: str  # follows the names of the columns
    fits: Callable[[Cells, Cells], np.ndarray]  # flags the pairs that it accounts for
    source: Cells | None = None  # the one value that it applies to

    def applies(self, cells: Cells) -> np.ndarray:
        """Flag the cells that it would have changed."""
        if self.source:
            return cells.equal(self.source)
        return ~cells.missing & ~self.fits(cells, cells)


def find_edits(
    old: Cells, new: Cells, rows: np.ndarray
) -> Iterator[tuple[Edit, np.ndarray]]:
    """Share out the changed `rows` among edits, each of which fits all that it is given."""

    def edits() -> Iterator[Edit]:
        yield Edit("missing", "became missing", lambda _, b: b.missing)
        for _ in range(_MAX_EDITS):
            if not (edit := _best(old[some_of(rows)], new[some_of(rows)], old)):
                break
            yield edit
        blank = Cells(old.heading, np.array([np.nan]), np.array([""], object))
        yield Edit("filled", "no longer missing", lambda a, _: a.missing, blank)

    # Each edit is chosen on the rows that the earlier ones have left.
    for edit in edits():
        if (fits := edit.fits(old[rows], new[rows])).any():
            yield edit, rows[fits]
        if not len(rows := rows[~fits]):
            return
    yield Edit("changed", "changed", lambda a, b: ~a.equal(b)), rows


def _best(old: Cells, new: Cells, column: Cells) -> Edit | None:
    """Choose the first of the edits that fit most cells, and more than chance would."""
    n = len(old.words)
    unrelated, best, most = column[np.arange(n)[::-1]], None, 0.1 * n
    for edit in _candidates(old, new):
        count = (edit.fits(old, new) & edit.applies(old)).sum()
        chance = max(_FEWEST, edit.fits(old, unrelated).sum())
        if count > max(most, min(0.9 * n, 3 * chance)):
            best, most = edit, count
    return best


def _candidates(old: Cells, new: Cells) -> Iterator[Edit]:
    """Yield edits, of which the earlier say more."""
    before, after = ([c.show(i) for i in range(len(old.words))] for c in (old, new))
    yield from _of_words(new.words) if any(old.words) else ()
    if pair := _commonest(pairs := list(zip(before, after, strict=True))):
        source, target = old[[pairs.index(pair)]], new[[pairs.index(pair)]]
        what = f"has {pair[1]} in place of {pair[0]}"
        yield Edit(
            "renamed", what, lambda a, b: a.equal(source) & b.equal(target), source
        )
    if shown := _commonest(after):
        value = new[[after.index(shown)]]
        yield Edit("stuck", f"set to {shown}", lambda _, b: b.equal(value))
    if len(rows := np.flatnonzero(np.isfinite(old.numbers - new.numbers))):
        yield from _of_numbers(old[rows], new[rows])


def _of_words(new: np.ndarray) -> Iterator[Edit]:
    def edit(kind: str, what: str, fits: Callable[[str, str], bool]) -> Edit:
        def each(a: Cells, b: Cells) -> np.ndarray:
            pairs = zip(a.words, b.words, strict=True)
            return np.fromiter((s != t and t and fits(s, t) for s, t in pairs), bool)

        return Edit(kind, what, each)

    yield edit(
        "format", "changed in letter case", lambda s, t: s.casefold() == t.casefold()
    )
    yield edit("format", "changed in white space", lambda s, t: s.split() == t.split())
    yield edit("format", "lost leading zeros", lambda s, t: s.lstrip("0") == t)
    yield edit(
        "format",
        "changed in characters beyond ASCII",
        lambda s, t: _BEYOND_ASCII.sub("?", s) == _BEYOND_ASCII.sub("?", t),
    )
    if n := _commonest(list(map(len, new))):
        yield edit("truncated", f"truncated to {n} characters", lambda s, t: s[:n] == t)
    yield edit("truncated", "truncated", str.startswith)


def _of_numbers(old: Cells, new: Cells) -> Iterator[Edit]:
    heading, is_number = old.heading, old.heading.type.kind == "number"
    if addend := _amount(new.numbers - old.numbers):
        what = fit_words(heading, Fit("shifted", addend), "")
        yield Edit("shifted", what, lambda a, b: b.are_near(a.numbers + addend))
    if is_number and (factor := _amount(new.numbers / old.numbers)):
        what = fit_words(heading, Fit("scaled", factor), "")
        yield Edit("scaled", what, lambda a, b: b.are_near(a.numbers * factor))
    steps = 10.0 ** np.arange(6, -10, -1) if is_number else [*TIME_STEPS]
    for step in steps:
        to = event_words(heading, Clue("rounding", step))
        yield Edit("rounded", f"rounded to {to}", partial(_is_rounded, 1, step))
        yield Edit("truncated", f"truncated to {to}", partial(_is_truncated, step))
    yield Edit(
        "rounded",
        "rounded to float32",
        lambda a, b: a.numbers.astype("f4") == b.numbers,
    )
    if is_number and (ratio := np.median(new.numbers / old.numbers)) > 0:
        # Prices that were converted are usually rounded again, which blurs the factor.
        step = next((s for s in steps if _is_rounded(1, s, new, new).all()), 0)
        for rate in (float(f"{ratio:.{digits}g}") for digits in range(1, 7)):
            what = f"{fit_words(heading, Fit('scaled', rate), '')} and rounded"
            if step and _is_rounded(rate, step, old, new).sum() > 3 * _FEWEST:
                yield Edit("scaled", what, partial(_is_rounded, rate, step))


def _is_rounded(factor: float, step: float, old: Cells, new: Cells) -> np.ndarray:
    is_close = np.abs(factor * old.numbers - new.numbers) <= 0.500001 * step
    return is_close & new.are_near(np.rint(new.numbers / step) * step)


def _is_truncated(step: float, old: Cells, new: Cells) -> np.ndarray:
    way = np.floor if old.heading.type.kind == "date" else np.trunc
    return new.are_near(way(old.numbers / step) * step)


def _amount(amounts: np.ndarray) -> float | None:
    """Find the value that most of some numbers have, but for rounding errors."""
    amounts = amounts[np.isfinite(amounts)]
    short = [f"{amount:.7g}" for amount in amounts]
    if not (common := _commonest(short)):
        return None
    middle = float(np.median(amounts[np.array(short) == common]))
    return float(common) if np.isclose(float(common), middle, 1e-9, 0) else middle


def _commonest(values: list[T]) -> T | None:
    return next((v for v, n in Counter(values).most_common(1) if n >= _FEWEST), None)
