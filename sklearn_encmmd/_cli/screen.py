"""An explanation as JSON for a program."""

from .._explain.explanation import Explanation
from .._explain.finding import Finding
from .._verdicts.result import as_plain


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
