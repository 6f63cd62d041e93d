"""What is said of an explanation, whether on a terminal or on a page."""

import math
from typing import TYPE_CHECKING

from ..finding import Finding
from ..summaries import percent

if TYPE_CHECKING:
    from ..explanation import Explanation

# These notes are on our own method. Any other may change how the verdict is to be read.
_METHOD = {
    *("numbers", "dates", "durations", "categories", "text", "missing", "images"),
    *("unique_values", "identifiers", "merged_levels", "precision", "resized"),
    *("autoencoder", "subsampled", "tuned", "trained", "held", "refitted", "fetched"),
    *("binned", "landmarks", "components", "projected", "segments", "module_output"),
}


class Outline:
    """The parts of an explanation that are worth a reader's time, in the order of telling."""

    def __init__(self, found: "Explanation"):
        result, alpha = found.result, found.result.alpha
        self.unshared = [note for note in result.notes if note.code == "unshared"]
        verdict = result._verdict()
        self.verdict = (
            f"In the shared columns: {verdict}"
            if self.unshared
            else verdict.capitalize()
        )
        share = found.changed_share
        self.share = share if share and share.lower else None
        self.doubts = result._doubts()

        self.findings = [found._lead] if found._lead else list(found.findings)
        self.title = "What changed" if result.reject else "Smaller changes"
        if found._lead:
            self.title = "No single cause is clear enough to name. The best lead"
        named = {name for finding in self.findings for name in finding.columns}
        self.columns = [c for c in found.columns if c.adjusted_pvalue <= alpha]
        self.other_columns = [c for c in self.columns if c.name not in named]
        self.terms = [term for term in found.terms if term.adjusted_pvalue <= alpha]

        rest = [n for n in result.notes if n not in self.unshared + self.doubts]
        self.notes = [note for note in rest if note.code not in _METHOD]
        self.method = [note for note in rest if note.code in _METHOD]


def measures(finding: Finding) -> str:
    """Write a finding's shares and its p-value, as far as it has them."""
    parts = []
    if not math.isnan(finding.share_y):
        x, y = percent(finding.share_x), percent(finding.share_y)
        parts.append(f"{x} -> {y} of the rows")
    if not math.isnan(finding.adjusted_pvalue):
        parts.append(f"p = {finding.adjusted_pvalue:.3g}")
    return ", ".join(parts)


def short(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."
