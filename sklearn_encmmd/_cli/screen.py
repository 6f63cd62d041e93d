"""An explanation as text for a terminal, or as JSON for a program."""

import textwrap
from argparse import Namespace
from collections.abc import Sequence

from .._explain.explanation import Explanation, as_plain
from .._explain.summaries import percent
from .._notes import Note, printable
from .._verdicts.result import note_as_sentence

_WIDTH = 88
_MAX_ROWS = 15
_MAX_NAME = 60


def as_json(found: Explanation, differs: bool) -> dict[str, object]:
    result = found.result.to_dict()
    kept = (
        "pvalue",
        "reject",
        "alpha",
        "hypothesis",
        "margin",
        "sample_sizes",
        "shared_rows",
        "notes",
    )
    parts = "changed_share", "columns", "segments", "terms"
    return {
        "differs": differs,
        **{name: result[name] for name in kept},
        **{name: as_plain(getattr(found, name)) for name in parts},
    }


def as_text(found: Explanation, names: tuple[str, str], args: Namespace) -> str:
    result = found.result
    unshared = [note for note in result.notes if note.code == "unshared"]
    (old, new), (n, m) = map(printable, names), found._n_rows
    verdict = result._verdict()
    verdict = f"In the shared columns: {verdict}" if unshared else verdict.capitalize()
    lines = [f"{old} ({n:,} rows) -> {new} ({m:,} rows)"]
    lines += _notes("The columns differ", unshared)
    lines += ["", f"{verdict} (p = {result.pvalue:.3g}, alpha = {result.alpha:g})."]
    if (share := found.changed_share) and share.lower:
        lines.append(
            f"About {percent(share.estimate)} of the rows changed, and at least "
            f"{percent(share.lower)}."
        )
    elif share and result.reject:
        lines.append(
            "The share of the rows that changed is too small to measure from these."
        )
    lines += _notes("Take care", result._doubts())
    changed = [c for c in found.columns if c.adjusted_pvalue <= result.alpha]
    title = f"Columns that changed ({len(changed):,} of {len(found.columns):,})"
    lines += _table(title, [(column.name, column.summary) for column in changed])
    for title, parts in (
        ("Share of the rows where", found.segments),
        ("Share of the texts with", found.terms),
    ):
        flagged = [part for part in parts if part.adjusted_pvalue <= result.alpha]
        lines += _table(
            title, [(a, f"{percent(x)} -> {percent(y)}") for a, x, y, _ in flagged]
        )
    sides = (
        (old, found.items_x, found.typical_of_x),
        (new, found.items_y, found.typical_of_y),
    )
    for name, items, order in sides:
        if items and args.examples and result.reject:
            lines += _table(
                f"Most typical of {name}", [(items[i], "") for i in order[:3]]
            )
    shown = [*unshared, *result._doubts()]
    lines += _notes("Notes", [note for note in result.notes if note not in shown])
    return "\n".join(lines)


def _table(title: str, rows: Sequence[tuple[str, str]]) -> list[str]:
    if not rows:
        return []
    shown = [[printable(cell[:200]) for cell in row] for row in rows[:_MAX_ROWS]]
    width = min(_MAX_NAME, max(len(name) for name, _ in shown))
    lines = [f"  {name:<{width}}  {value}".rstrip() for name, value in shown]
    return [
        "",
        title,
        *lines,
        *[f"  and {len(rows) - _MAX_ROWS:,} more"] * bool(rows[_MAX_ROWS:]),
    ]


def _notes(title: str, notes: Sequence[Note]) -> list[str]:
    sentences = map(note_as_sentence, notes)
    items = [
        textwrap.fill(
            sentence,
            _WIDTH,
            initial_indent="  - ",
            subsequent_indent="    ",
            break_on_hyphens=False,
        )
        for sentence in sentences
    ]
    return ["", title, *items] if items else []
