"""An explanation as text for a terminal. All that comes from the data is made printable."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..._notes import Note, printable
from ..._verdicts.result import note_as_sentence
from ..finding import Finding
from ..summaries import percent
from ..table import Heading
from .outline import Outline, in_two_lines, short

if TYPE_CHECKING:
    from ..explanation import Explanation

_WIDTH = 88
_FINDINGS, _ITEMS, _CELLS, _OTHERS = 10, 2, 2, 5  # how many are shown


def as_text(
    found: "Explanation", names: tuple[str, str] = ("X", "Y"), verbose: bool = False
) -> str:
    """Only `verbose` text has the notes on the method."""
    result, outline, (n, m) = found.result, Outline(found), found._n_rows
    lines = [f"{names[0]} ({n:,} rows) -> {names[1]} ({m:,} rows)"]
    lines += note_section("The columns differ", outline.unshared)
    test = f"p = {result.pvalue:.3g}, alpha = {result.alpha:g}"
    lines += ["", outline.verdict + (f" ({test})." if not outline.counts else ".")]
    lines += wrapped(outline.counts, "")
    if share := outline.share:
        estimate, lower = percent(share.estimate), percent(share.lower)
        lines.append(f"About {estimate} of the rows changed, and at least {lower}.")
    lines += note_section("Take care", outline.doubts)

    entries = [
        _entry(finding, "  " if found._lead else f"{place:>3}. ", names)
        for place, finding in enumerate(outline.findings, 1)
    ]
    lines += section(outline.title, entries, _FINDINGS)
    others = (f"{Heading(c.name).title}: {c.summary}" for c in outline.other_columns)
    columns = [wrapped(short(line, 300), "  - ") for line in others]
    lines += section("Other columns that differ", columns, _OTHERS)

    lines += note_section("Notes", outline.notes)
    lines += note_section("Method", outline.method if verbose else [])
    return "\n".join(map(printable, lines))


def _entry(finding: Finding, bullet: str, names: tuple[str, str]) -> list[str]:
    (title, measures), indent = in_two_lines(finding), " " * len(bullet)
    examples = [indent + line for line in _examples(finding, names)]
    return [*wrapped(title, bullet), *wrapped(measures, indent), *examples]


def _examples(finding: Finding, names: tuple[str, str]) -> list[str]:
    if not (shown := finding._examples):
        return []
    name, items = names[shown.side], list(dict.fromkeys(shown.items))[:_ITEMS]
    if items:
        quoted = (item if shown.pictures else repr(short(item, 72)) for item in items)
        return [f"such as {item}" for item in quoted]
    if not shown.cells:
        return [f"such as rows {', '.join(map(str, shown.rows))} of {name}"]
    count = shown.n_keys + min(_CELLS, len(finding.columns) or _CELLS)
    cells = list(shown.cells[0].items())[:count]
    pairs = (
        f"{Heading(short(label, 30)).title}={short(cell, 60) or '(missing)'}"
        for label, cell in cells
    )
    return [f"such as row {shown.rows[0]} of {name}: {', '.join(pairs)}"]


def note_section(title: str, notes: Sequence[Note]) -> list[str]:
    entries = [wrapped(note_as_sentence(note), "  - ") for note in notes]
    return section(title, entries, len(entries))


def section(title: str, entries: Sequence[list[str]], most: int) -> list[str]:
    lines = [line for entry in entries[:most] for line in entry]
    if len(entries) > most:
        lines.append(f"  and {len(entries) - most:,} more")
    return ["", title, *lines] if lines else []


def wrapped(text: str, bullet: str) -> list[str]:
    return textwrap.wrap(
        printable(text),
        _WIDTH,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_on_hyphens=False,
    )
