"""What is said of an explanation, whether on a terminal or on a page."""

import math
import re
from typing import TYPE_CHECKING

from ..finding import Finding
from ..summaries import from_to, percent

if TYPE_CHECKING:
    from ..explanation import Explanation

# These notes change how the verdict is to be read.
_DOUBTS = {
    *("shared_rows", "no_counterpart", "separating", "spellings", "numbers_as_text"),
    *("scale", "bandwidth", "collapsed", "confounded", "labelled"),
}
# These are on our own method, and so come last.
_METHOD = {
    *("numbers", "dates", "durations", "categories", "text", "missing", "images"),
    *("unique_values", "identifiers", "merged_levels", "precision", "resized"),
    *("autoencoder", "subsampled", "tuned", "trained", "held", "refitted", "fetched"),
    *("binned", "landmarks", "components", "projected", "segments", "module_output"),
    *("counted", "item_key"),
}
_NO_CAUSE = "No single cause stands out. The best lead, which may be chance"
# A summary may end with the event that its shares are of, after a semicolon outside quotes.
_WITH_EVENT = re.compile(r"(.*); ([^']*(?:'[^']*'[^']*)*)")


class Outline:
    """The parts of an explanation that are worth a reader's time, in the order of telling."""

    def __init__(self, found: "Explanation"):
        result, alpha = found.result, found.result.alpha
        self.unshared = [note for note in result.notes if note.code == "unshared"]
        self.verdict = result._verdict().capitalize()
        if self.unshared:
            self.verdict = f"In the shared columns: {result._verdict()}"
        share = found.changed_share
        self.share = share if share and share.lower and not found.row_counts else None
        self.counts = ""
        if share and found.row_counts:
            counts = (f"{n:,} {name}" for name, n in found.row_counts._asdict().items())
            differ = f" So {percent(share.lower)} differ." if share.lower else ""
            self.counts = f"Rows: {', '.join(counts)}.{differ}"
        self.doubts = [note for note in result.notes if note.code in _DOUBTS]

        self.findings = [found._lead] if found._lead else list(found.findings)
        self.title = "What changed" if result.reject else "Smaller changes"
        if found._lead:
            self.title = _NO_CAUSE
        named = {name for finding in self.findings for name in finding.columns}
        # The dimensions of embeddings mean nothing to a reader, and so have no charts.
        columns = found.columns if found._histograms else ()
        self.columns = [c for c in columns if c.adjusted_pvalue <= alpha]
        self.other_columns = [c for c in self.columns if c.name not in named]
        self.terms = [term for term in found.terms if term.adjusted_pvalue <= alpha]

        rest = [n for n in result.notes if n not in self.unshared + self.doubts]
        # A table's findings either name the copies, or name what made rows equal.
        is_said = found.findings and columns
        minor = _METHOD | {"duplicates"} if is_said else _METHOD
        self.notes = [note for note in rest if note.code not in minor]
        self.method = [note for note in rest if note.code in minor]


def in_two_lines(finding: Finding) -> tuple[str, str]:
    """Return what happened, and the shares and p-value as far as the finding has them."""
    title, measures = finding.summary, []
    if finding._is_keyed:
        title, _, count = title.rpartition(": ")
        return short(title or count, 400), count if title else ""
    if not math.isnan(finding.share_y):
        shares = from_to(finding.share_x, finding.share_y)
        title = title.removesuffix(f": {shares}")
        if match := _WITH_EVENT.fullmatch(title):
            title, shares = match[1], f"{short(match[2], 200)}: {shares}"
        measures.append(f"{shares} of the rows")
    if not math.isnan(finding.adjusted_pvalue):
        measures.append(f"p = {finding.adjusted_pvalue:.3g}")
    return short(title, 400), ", ".join(measures)


def short(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."
