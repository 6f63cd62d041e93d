"""``encmmd compare``: judge two sides, and lay the answer out."""

import json
import sys
from argparse import Namespace
from dataclasses import replace

from .._explain.discreet import without_rare_values
from .._explain.explanation import Explanation
from .._explain.finding import Finding
from .._explain.report.text import as_text
from .._notes import Note, recording
from .._verdicts.result import as_plain
from .gate import judge
from .samples import Samples
from .source import Source
from .terminal import in_flags


def compare(
    sources: list[Source], samples: Samples, notes: list[Note], args: Namespace
) -> tuple[str, bool]:
    """Return what to print, and whether the two sides differ."""
    with recording() as made:
        made += notes
        found, differs = judge(
            **samples._asdict(),
            tolerance=args.tolerance,
            alpha=args.alpha,
            seed=args.seed,
            encoder=args.encoder,
            verbose=sys.stderr.isatty(),
        )
    notes = [n._replace(message=in_flags(n.message)) for n in found.result.notes]
    found = replace(found, result=replace(found.result, notes=tuple(notes)))
    names = _names(sources)
    if args.html:
        found.to_html(args.html, names=names, examples=args.examples)
    found = found if args.examples else without_rare_values(found)
    if args.json:
        return json.dumps(_as_json(found, differs), allow_nan=False), differs
    return as_text(found, names, args.verbose), differs


def _names(sources: list[Source]) -> tuple[str, str]:
    """Name the sides without their folders, unless only those tell them apart."""
    old, new = (source.path for source in sources)
    distinct = old.name and new.name and old.name != new.name
    return (old.name, new.name) if distinct else (str(old), str(new))


def _as_json(found: Explanation, differs: bool) -> dict[str, object]:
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
    parts = "changed_share", "row_counts", "columns", "segments", "terms"
    return {
        "differs": differs,
        **{name: result[name] for name in kept},
        "findings": list(map(_finding, found.findings)),
        "lead": found._lead and _finding(found._lead),
        **{name: as_plain(getattr(found, name)) for name in parts},
    }


def _finding(finding: Finding) -> dict[str, object]:
    """Give a few examples in place of the numbers of all the rows."""
    kept = "summary", "kind", "columns", "share_x", "share_y", "adjusted_pvalue"
    examples = []
    if shown := finding._examples:
        examples = [
            {"sample": ("old", "new")[shown.side], "row": row}
            | ({"item": shown.items[place]} if shown.items else {})
            | ({"cells": shown.cells[place]} if shown.cells else {})
            for place, row in enumerate(shown.rows)
        ]
    plain = {name: as_plain(getattr(finding, name)) for name in kept}
    return plain | {"examples": examples}
