"""Saved results, and the tables that the manual includes."""

import json
import re
from pathlib import Path

from .datasets import CACHE

FIGURES = Path(__file__).parent.parent / "docs" / "figures"


def cached(name, compute):
    """Return a saved result, or compute and save it, so that a long run can resume."""
    path = CACHE / f"{name}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps(compute()))
        draft.replace(path)
    return json.loads(path.read_text())


def column(name, title):
    """Read one column of a published table."""
    rule, header, _, *rows, _ = (
        (FIGURES / f"{name}.txt").read_text("utf-8").splitlines()
    )
    spans = [slice(*match.span()) for match in re.finditer("=+", rule)]
    (span,) = (span for span in spans if header[span].strip() == title)
    return [row[span].strip() for row in rows]


def publish(name, header, rows):
    """Print a table, and write it where the manual reads it."""
    table = [[str(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    rule = ["=" * width for width in widths]
    lines = [
        "  ".join(map(str.ljust, row, widths)).rstrip()
        for row in [rule, table[0], rule, *table[1:], rule]
    ]
    FIGURES.mkdir(parents=True, exist_ok=True)
    (FIGURES / f"{name}.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    print(f"\n{name}", *lines, sep="\n", flush=True)
