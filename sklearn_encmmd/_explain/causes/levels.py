"""Name what happened to a column of levels, or of a few numbers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._members.levels import form_of
from ..summaries import listed
from .cause import Cause, Remainder
from .signals import Signal

_CLEAR = 12.0  # the χ² at which a level has changed beyond chance


def of_levels(left: Remainder, column: int, form: Signal | None = None) -> Cause:
    """Try the most specific causes first, and fall back on a change in the levels' mix.

    `form` is the signal, if there is one, that more levels are written in some way.
    """
    sheet = left.sheet
    rows = left.rows([column]) & ~np.isnan(sheet.cells[column])
    places = sheet.distinct[column][1]
    counts = np.array([np.bincount(places, rows & side) for side in sheet.sides])
    levels = _Levels(left, column, counts)
    scores, shares, in_y = levels.scores, levels.shares, counts[1] > 0
    # Rows that the test left out may hold a level that the others lack.
    held = [np.bincount(places, side) > 0 for side in sheet.sides]
    new, lost = (_only_in(i, counts, left.noise) & ~held[1 - i] for i in (1, 0))

    if in_y.sum() == 1 and shares[0, in_y] < 0.7:
        return levels.cause("stuck", f"stuck at {levels.names(in_y)}", in_y)
    if form and new.sum() > 3:
        before, after = sheet.shares(form.read(frozenset()))
        if before < after - before < 3 * shares[1, new].sum():
            return _written_alike(left, column, form)
    if new.any() and scores[new].sum() > scores.max() / 2:
        if (old := levels.renamed_to(new, lost)) is not None:
            what = f"has {levels.names(new)} in place of {levels.names(old)}"
            return levels.cause("renamed", what, new)
        cause = levels.cause("new level", f"has the new {levels.named(new)}", new)
        return left.located(cause, rows)
    if lost.any() and scores[lost].sum() > scores.max() / 2:
        return levels.cause("lost level", f"has lost the {levels.named(lost)}", lost)
    moved = levels.moved()
    verb = "starts like" if sheet.headings[column].type.prefix else "is"
    what = f"{verb} {'one of ' * int(moved.sum() > 1)}{levels.names(moved)}"
    return levels.cause("mix", what, moved)


@dataclass(frozen=True)
class _Levels:
    """A column's distinct values. Sets of them are given as flags."""

    left: Remainder
    column: int
    counts: np.ndarray  # (samples, values)

    @cached_property
    def shares(self) -> np.ndarray:
        return self.counts / np.maximum(self.counts.sum(1, keepdims=True), 1)

    @cached_property
    def scores(self) -> np.ndarray:
        """The χ² of each value, as if the rows were independent."""
        sizes, totals = np.maximum(self.counts.sum(1), 1), self.counts.sum(0)
        variances = np.maximum(totals * (1 - totals / sizes.sum()), 1) / sizes.prod()
        return (self.shares[1] - self.shares[0]) ** 2 / variances / self.left.noise

    def moved(self) -> np.ndarray:
        """Flag the clearest value, and the others that clearly moved the same way."""
        gaps, best = self.shares[1] - self.shares[0], np.argmax(self.scores)
        is_clear = self.scores > max(_CLEAR, self.scores[best] / 4)
        return (is_clear & (gaps * gaps[best] > 0)) | (np.arange(len(gaps)) == best)

    def renamed_to(self, new: np.ndarray, lost: np.ndarray) -> np.ndarray | None:
        """Flag the values whose rows have gone to the new ones, if they can be told."""
        before, after = self.shares
        gained = after[new].sum()
        if gained < 0.01:  # Rare levels come and go by themselves.
            return None
        if new.sum() == lost.sum() and gained / 2 < before[lost].sum() < 2 * gained:
            return lost
        # This is what a value has lost beyond its part of the new ones' rows.
        losses = before * (1 - gained) - after
        source = np.argmax(losses * self.scores)
        is_clear = self.scores[source] > _CLEAR and losses[source] > gained / 2
        return np.arange(len(new)) == source if is_clear and new.sum() == 1 else None

    def names(self, flags: np.ndarray) -> str:
        sheet = self.left.sheet
        order = np.argsort(-self.counts.sum(0)[flags], kind="stable")
        values = sheet.distinct[self.column][0][flags][order].tolist()
        return listed(list(map(sheet.headings[self.column].quote, values)), 3)

    def named(self, flags: np.ndarray) -> str:
        noun = "level" if self.column in self.left.sheet.ordered.keys else "value"
        return f"{noun}{'s' * int(flags.sum() > 1)} {self.names(flags)}"

    def cause(self, kind: str, what: str, flags: np.ndarray) -> Cause:
        rows = flags[self.left.sheet.distinct[self.column][1]]
        strata = self.left.strata(self.column)
        return Cause(kind, (self.column,), what, "", rows, strata=strata)


def _written_alike(left: Remainder, column: int, form: Signal) -> Cause:
    flags, levels = form.read(frozenset()), left.sheet.headings[column].type.levels
    example = next(level for level in levels if form_of(level) == form.clue.value)
    what = f"written like {example!r}"
    return Cause(
        "format", (column,), what, "", flags, clue=form.clue, label="written so"
    )


def _only_in(sample: int, counts: np.ndarray, noise: float) -> np.ndarray:
    """Flag the levels that one sample alone has, and not by chance."""
    here, there = counts[sample], counts[1 - sample]
    flags, share = (here > 0) & (there == 0), max(here.sum(), 1) / max(counts.sum(), 2)
    # By Good and Turing's rule, the share of rows whose level the other sample lacks by chance
    # is about that sample's share of levels that it has only once.
    expected = (np.sum(there == 1) + 1) * here.sum() / max(there.sum(), 1)
    clear = flags & (-2 * here * np.log(share) > _CLEAR * noise)
    are_too_many = here[flags & ~clear].sum() > 3 * expected + _CLEAR * noise
    return flags if are_too_many else clear
