"""An explanation as text for a terminal. All that comes from the data is made printable."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..._notes import Note, printable
from ..._verdicts.result import note_as_sentence
from ..finding import Finding
from ..summaries import percent
from .outline import Outline, measures, short

if TYPE_CHECKING:
    from ..explanation import Explanation

_WIDTH = 88
_FINDINGS, _EXAMPLES, _CELLS, _OTHERS = 10, 2, 4, 5  # how many are shown


def as_text(
    found: "Explanation", names: tuple[str, str] = ("X", "Y"), verbose: bool = False
) -> str:
    """Only `verbose` text has the notes on the method."""
    result, outline, (n, m) = found.result, Outline(found), found._n_rows
    lines = [f"{names[0]} ({n:,} rows) -> {names[1]} ({m:,} rows)"]
    lines += _notes("The columns differ", outline.unshared)
    test = f"p = {result.pvalue:.3g}, alpha = {result.alpha:g}"
    lines += ["", f"{outline.verdict} ({test})."]
    if share := outline.share:
        estimate, lower = percent(share.estimate), percent(share.lower)
        lines.append(f"About {estimate} of the rows changed, and at least {lower}.")
    lines += _notes("Take care", outline.doubts)

    entries = [
        _entry(finding, "  " if found._lead else f"{place:>3}. ", names)
        for place, finding in enumerate(outline.findings, 1)
    ]
    lines += _section(outline.title, entries, _FINDINGS)
    columns = [(column.name, column.summary) for column in outline.other_columns]
    lines += _table("Other columns that differ", columns)
    terms = [(t, f"{percent(x)} -> {percent(y)}") for t, x, y, _ in outline.terms]
    lines += _table("Share of the texts with", terms)

    lines += _notes("Notes", outline.notes)
    lines += _notes("Method", outline.method if verbose else [])
    return "\n".join(map(printable, lines))


def _entry(finding: Finding, bullet: str, names: tuple[str, str]) -> list[str]:
    below = [*filter(None, [measures(finding)]), *_examples(finding, names)]
    lines = _wrapped(short(finding.summary, 400), bullet)
    return lines + [" " * len(bullet) + line for line in below]


def _examples(finding: Finding, names: tuple[str, str]) -> list[str]:
    if not (shown := finding._examples):
        return []
    if shown.pictures and shown.items:
        return [f"such as {path}" for path in shown.items[:_EXAMPLES]]
    contents = [repr(short(text, 100)) for text in shown.items]
    for row in shown.cells:
        cells = list(row.items())[: min(_CELLS, len(finding.columns) or _CELLS)]
        pairs = (f"{short(k, 30)}={short(v, 30) or '(missing)'}" for k, v in cells)
        contents.append(", ".join(pairs))
    name = names[shown.side]
    if not contents:
        return [f"such as rows {', '.join(map(str, shown.rows))} of {name}"]
    pairs = zip(shown.rows, contents[:_EXAMPLES], strict=False)
    return [f"row {row} of {name}: {content}" for row, content in pairs]


def _table(title: str, rows: Sequence[tuple[str, str]]) -> list[str]:
    rows = [(printable(short(name, 60)), short(value, 200)) for name, value in rows]
    width = max((len(name) for name, _ in rows[:_OTHERS]), default=0)
    return _section(title, [[f"  {a:<{width}}  {b}"] for a, b in rows], _OTHERS)


def _notes(title: str, notes: Sequence[Note]) -> list[str]:
    entries = [_wrapped(note_as_sentence(note), "  - ") for note in notes]
    return _section(title, entries, len(entries))


def _section(title: str, entries: Sequence[list[str]], most: int) -> list[str]:
    lines = [line for entry in entries[:most] for line in entry]
    if len(entries) > most:
        lines.append(f"  and {len(entries) - most:,} more")
    return ["", title, *lines] if lines else []


def _wrapped(text: str, bullet: str) -> list[str]:
    return textwrap.wrap(
        printable(text),
        _WIDTH,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_on_hyphens=False,
    )
