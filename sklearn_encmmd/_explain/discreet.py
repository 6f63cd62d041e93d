"""An explanation less the values that could identify someone."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

from .finding import Finding
from .histograms import FEWEST, Histogram
from .summaries import listed
from .tabular import Segment
from .traits import Term

if TYPE_CHECKING:
    from .explanation import Explanation

# Messages and summaries write every string of the data with repr.
_QUOTED = re.compile(r"""(?<!\w)(['"])((?:(?!\1)[^\\]|\\.)*)\1""")
_LONG_NUMBER = re.compile(r"(?<![\d.])(?=[\d.]{7})\d+(\.\d+)?(e[-+]\d+)?")
_QUOTING = "reading", "spellings", "numbers_as_text"  # the notes that quote cells


def without_rare_values(found: "Explanation") -> "Explanation":
    """Hide the strings that few rows share, and all but three digits of long numbers."""
    n, m = found._n_described

    def is_rare(part: Term | Segment | Finding) -> bool:
        if isinstance(part, Finding) and part._is_keyed:
            return max(len(part.rows_x), len(part.rows_y)) < FEWEST
        if isinstance(part, Finding) and len(part.rows_x) + len(part.rows_y) >= FEWEST:
            return False
        return part.share_x * n + part.share_y * m < FEWEST - 0.5

    terms = [term for term in found.terms if not is_rare(term)]
    rules = [segment for segment in found.segments if not is_rare(segment)]
    about = [*found.findings, *filter(None, [found._lead])]
    charts = [*found._histograms.values(), *(finding._chart for finding in about)]
    # A histogram names only the levels that enough rows share.
    common = {repr(n) for h in charts if isinstance(h, Histogram) for n in h.names}
    texts = [*(found.items_x or ()), *(found.items_y or ())]
    common |= {s for f in about if not is_rare(f) for s in _shared(f, texts)}
    common |= {repr(c.name) for c in found.columns} | {repr(t.term) for t in terms}

    def unquoted(text: str) -> str:
        return _QUOTED.sub(lambda match: match[0] if match[0] in common else "…", text)

    def discreet(finding: Finding) -> Finding:
        chart, summary = finding._chart, _rounded(unquoted(finding.summary))
        # Each point of a scatter plot is a row.
        chart = _with_round_ends(chart) if isinstance(chart, Histogram) else None
        if is_rare(finding):
            chart, summary = None, f"a change in fewer than {FEWEST} rows"
            if finding.columns:
                summary += f", in {listed(list(finding.columns), 5)}"
        return replace(finding, summary=summary, _chart=chart, _examples=None)

    notes = tuple(
        note._replace(message=unquoted(note.message)) if note.code in _QUOTING else note
        for note in found.result.notes
    )
    columns = [c._replace(summary=_rounded(unquoted(c.summary))) for c in found.columns]
    return replace(
        found,
        result=replace(found.result, notes=notes),
        columns=tuple(columns),
        segments=tuple(s._replace(rule=_rounded(s.rule)) for s in rules),
        terms=tuple(terms),
        findings=tuple(map(discreet, found.findings)),
        _lead=found._lead and discreet(found._lead),
        _histograms={k: _with_round_ends(h) for k, h in found._histograms.items()},
    )


def _shared(finding: Finding, texts: Sequence[str]) -> Iterator[str]:
    """Yield a summary's strings that are in all of its rows, or are words of enough texts."""
    for match in _QUOTED.finditer(finding.summary):
        words = r"\W+".join(map(re.escape, match[2].split()))
        holding = filter(re.compile(rf"\b{words}\b", re.IGNORECASE).search, texts)
        is_condition = finding.summary.endswith(" = ", 0, match.start())
        is_shared = is_condition or finding._is_keyed
        if is_shared or len(list(islice(holding, FEWEST))) == FEWEST:
            yield match[0]


def _with_round_ends(chart: Histogram) -> Histogram:
    return chart._replace(ends=tuple(map(_rounded, chart.ends)))


def _rounded(text: str) -> str:
    return _LONG_NUMBER.sub(lambda match: f"{float(match[0]):.3g}", text)
