"""Name what happened to a column of levels, or of a few numbers."""

from collections.abc import Mapping

import numpy as np

from ..._members.levels import form_of
from ..histograms import bars
from ..summaries import listed
from .cause import Cause, Remainder
from .signals import Signal

_CLEAR = 12.0  # the χ² at which a level is new or lost beyond chance


def of_levels(left: Remainder, column: int, aspects: Mapping[str, Signal]) -> Cause:
    sheet, heading = left.sheet, left.sheet.headings[column]
    cells = sheet.cells[column]
    rows = left.rows([column]) & ~np.isnan(cells)
    values, places = sheet.distinct[column]
    counts = np.array(
        [np.bincount(places, rows & own) for own in (~sheet.in_y, sheet.in_y)]
    )
    sizes, totals = np.maximum(counts.sum(1), 1), counts.sum(0)
    shares = counts / sizes[:, None]
    gaps = shares[1] - shares[0]
    scores = gaps**2 / np.maximum(totals * (1 - totals / sizes.sum()), 1) * sizes.prod()

    def names(flags: np.ndarray) -> str:
        chosen = np.flatnonzero(flags)[np.argsort(-totals[flags], kind="stable")]
        return listed([heading.quote(cell) for cell in values[chosen].tolist()], 3)

    def named(flags: np.ndarray) -> str:
        noun = "level" if heading.type.has_levels else "value"
        return f"{noun}{'s' * int(flags.sum() > 1)} {names(flags)}"

    def cause(kind: str, what: str, flags: np.ndarray) -> Cause:
        return Cause(
            kind, (column,), what, "", flags[places], strata=left.strata(column)
        )

    # Rows that the test left out may hold a level that the others lack.
    held = [np.bincount(places, own) > 0 for own in (~sheet.in_y, sheet.in_y)]
    new, lost = (_only_in(i, counts, left.noise) & ~held[1 - i] for i in (1, 0))
    gained, gone = shares[1, new].sum(), shares[0, lost].sum()
    if (
        np.count_nonzero(counts[1]) == 1 < np.count_nonzero(counts[0])
        and scores.max() > _CLEAR
    ):
        return cause("stuck", f"stuck at {names(counts[1] > 0)}", counts[1] > 0)
    if (form := aspects.get("form")) and (
        new.sum() > 3 or form is next(iter(aspects.values()))
    ):
        flags = form.read(frozenset())
        alike = (
            level for level in heading.type.levels if form_of(level) == form.clue.value
        )
        what = f"written like {next(alike)!r}"
        chart = bars({"written so": sheet.shares(flags)})
        if np.diff(sheet.shares(flags)) > 0 and gained > 0.3 * np.diff(
            sheet.shares(flags)
        ):
            return Cause(
                "format", (column,), what, "", flags, clue=form.clue, chart=chart
            )
    if new.any() and scores[new].sum() > scores.max() / 2:
        # A level that lost far more than its part of the new ones' rows has given them.
        surplus = -gaps - shares[0] * gained
        source = np.arange(len(values)) == np.argmax(surplus * scores)
        is_clear = scores[source] > _CLEAR * left.noise and surplus[source] > gained / 2
        is_swap = new.sum() == lost.sum() and gained / 2 < gone < 2 * gained
        if gained > 0.01 and (is_swap or (is_clear and new.sum() == 1)):
            old = names(lost if is_swap else source)
            return cause("renamed", f"has {names(new)} in place of {old}", new)
        found = cause("new level", f"has the new {named(new)}", new)
        return left.located(found, rows)
    if lost.any() and scores[lost].sum() > scores.max() / 2:
        return cause("lost level", f"has lost the {named(lost)}", lost)
    # These are the clearest level, and the others that clearly moved the same way.
    best = np.argmax(scores)
    moved = (
        (scores >= min(scores[best], max(_CLEAR * left.noise, scores[best] / 4)))
        & (gaps * gaps[best] >= 0)
        & (totals > 0)
    )
    verb = "starts like" if heading.type.prefix else "is"
    return cause(
        "mix", f"{verb} {'one of ' * int(moved.sum() > 1)}{names(moved)}", moved
    )


def _only_in(sample: int, counts: np.ndarray, noise: float) -> np.ndarray:
    """Flag the levels that one sample alone has, and not by chance."""
    own, other = counts[sample], counts[1 - sample]
    flags, share = (own > 0) & (other == 0), max(own.sum(), 1) / max(counts.sum(), 2)
    # By Good and Turing's rule, a sample lacks about as many rows' levels as it has singletons.
    expected = (np.sum(other == 1) + 1) * own.sum() / max(other.sum(), 1)
    clear = flags & (-2 * own * np.log(share) > _CLEAR * noise)
    is_flood = own[flags & ~clear].sum() > 3 * expected + _CLEAR * noise
    return flags if is_flood else clear
