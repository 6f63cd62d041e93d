"""All that is said of a table: its findings, columns, segments and terms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._notes import note
from .._run.run import Run
from .._verdicts.result import MMDTestResult
from .causes.cause import Remainder
from .causes.rules import MAX_CONDITIONS, Rules
from .causes.search import Explained, find_causes
from .causes.sheet import Sheet
from .causes.signals import Scanned, Signal, binned
from .causes.singles import single_families
from .causes.whole_rows import copies, relations
from .columns import ColumnChange, Measures, compare_columns
from .finding import Finding, largest_first
from .histograms import Histogram, bars, histogram
from .summaries import from_to, listed
from .table import described_part, over_cells
from .traits import Term, compare_terms

_MAX_ROWS = 160_000
_MAX_VALUES = 2**23
_MAX_SIGNALS = 200  # of one family
# A mere change in the mix of rows can be taken for any of these kinds.
_VAGUE = "distribution", "shifted", "spread", "scaled"


class Segment(NamedTuple):
    """Rows that are commoner in one sample than in the other."""

    rule: str
    share_x: float
    share_y: float
    adjusted_pvalue: float


class TableChanges(NamedTuple):
    findings: tuple[Finding, ...] = ()
    columns: tuple[ColumnChange, ...] = ()
    histograms: Mapping[str, Histogram] = {}  # of the columns that may be shown
    segments: tuple[Segment, ...] = ()
    terms: tuple[Term, ...] = ()
    measures: Mapping[str, Measures] = {}


def explain_table(
    run: Run, result: MMDTestResult, with_causes: bool = True
) -> TableChanges:
    """Explain the caller's rows as a table. The result is empty if they are not one.

    Columns, segments and findings are all read from one scan, so they cannot disagree.
    Embeddings have their columns compared too, but no causes sought among them or drawn.
    """
    if not (cells := over_cells(run)):
        return TableChanges()
    described = described_part(cells)
    width = len(cells.everything.categorical)
    most = _most_rows(width)
    part = described.at_most(most)
    if part is not described:
        note("subsampled", f"Columns were tested on a random {len(part.pool):,} rows.")
    comparison = binned(part)
    sheet = Sheet.of(cells.everything, described, part, comparison, most)
    singles = list(single_families(sheet, comparison))
    families, rules, regressions = list(singles), Rules.none(sheet), []
    pairs, is_sought = None, result.reject and with_causes
    if is_sought and width > MAX_CONDITIONS:
        note(
            "segments",
            f"Segments are not looked for among over {MAX_CONDITIONS} columns.",
        )
    elif is_sought:
        rules = Rules.of(sheet, part.pool)
        pairs, regressions = rules.family(comparison), relations(rules, comparison)
        families += [pairs, *(each.family(comparison) for each in regressions)]
    if is_sought:
        families.append(copies(sheet, comparison))
    scan = Scanned.of(comparison, families, result.alpha, result.pvalue)

    start = Remainder(rules, scan.threshold, sheet.is_scanned, {})
    signals = [s for f in families for s in scan.best(f, result.alpha, _MAX_SIGNALS)]
    signals.sort(key=lambda signal: -signal.score)
    causes = list(find_causes(start, signals, regressions)) if with_causes else []
    clues = {e.cause.columns[0]: e.cause.clue for e in causes[::-1] if e.cause.clue}
    of_columns = [signal for family in singles for signal in scan.best(family)]
    columns, histograms, measures = compare_columns(
        described.everything, sheet, of_columns, clues
    )
    leads = scan.best(pairs, most=1) if pairs else []
    return TableChanges(
        _write_findings(rules, causes, bool(run.overlap) and run.tested is not None),
        columns,
        histograms if with_causes else {},
        _list_segments(start, causes, leads),
        compare_terms(part, result.pvalue),
        measures,
    )


def _most_rows(width: int) -> int:
    """Bound the cells to scan, though more loosely if that would leave few rows."""
    fewest = min(4096, max(128, 8 * _MAX_VALUES // width))
    return min(_MAX_ROWS, max(fewest, _MAX_VALUES // width))


def _write_findings(
    rules: Rules, causes: Sequence[Explained], overlap: bool
) -> tuple[Finding, ...]:
    """List the findings by the share of the rows that has moved, the largest first.

    With an `overlap`, the samples share some rows, and causes were fitted to the others.
    """
    merged: dict[object, Explained] = {}
    for each in causes:
        # Columns that have all changed their unit by one factor have one cause.
        cause = each.cause
        alike = (cause.what, cause.where) if cause.kind == "scaled" else cause
        if first := merged.get(alike):
            both = replace(first.cause, columns=first.cause.columns + cause.columns)
            each = first._replace(cause=both)
        merged[alike] = each
    return largest_first(_finding(rules, each, overlap) for each in merged.values())


def _finding(rules: Rules, explained: Explained, overlap: bool) -> Finding:
    sheet, (cause, signals, followers) = rules.sheet, explained
    share_x, share_y = sheet.shares(cause.flags)
    chart = cause.chart
    if chart is None and cause.label:
        chart = bars({cause.label: (share_x, share_y)})
    elif chart is None:
        cells = sheet.samples(cause.columns[0], rules.flags(cause.where))
        chart = histogram(sheet.headings[cause.columns[0]], *cells)
    rows = np.flatnonzero(cause.flags)
    clarity = np.zeros(len(rows)) if cause.clarity is None else cause.clarity[rows]
    rows = rows[np.lexsort((sheet.places[rows], -clarity))]
    columns = dict.fromkeys([*cause.columns, *rules.columns(cause.where), *followers])
    return Finding(
        f"{_words(rules, explained, overlap)}: {from_to(share_x, share_y)}",
        "mix" if followers and cause.kind in _VAGUE else cause.kind,
        tuple(sheet.headings[i].name for i in columns),
        share_x,
        share_y,
        signals[0].pvalue,
        sheet.places[rows[~sheet.in_y[rows]]],
        sheet.places[rows[sheet.in_y[rows]]],
        chart,
    )


def _words(rules: Rules, explained: Explained, overlap: bool) -> str:
    """Say what happened, and then which rows the shares are of."""
    headings, (cause, _, followers) = rules.sheet.headings, explained
    titles = [headings[i].title for i in cause.columns]
    subject = listed(titles[:1] if cause.kind == "link" else titles, 5)
    words = f"{subject} {cause.what}" if cause.what else cause.event
    if overlap and cause.kind in _VAGUE:
        words += " in the rows that differ"
    if cause.where:
        words += f" where {rules.words(cause.where)}"
    if followers:
        names = listed([headings[i].title for i in followers], 3)
        words += f" (and {names} change{'s' * (len(followers) == 1)} with it)"
    if cause.kind == "scaled" and len(titles) > 1:
        return f"{words}; in {titles[0]}, {cause.event}"
    return f"{words}; {cause.event}" if cause.what and cause.event else words


def _list_segments(
    start: Remainder, causes: Sequence[Explained], leads: Sequence[Signal]
) -> tuple[Segment, ...]:
    """List the clearest rule of each cause or, if none has one, the `leads`."""
    rules, segments = start.rules, []
    ruled = [[s for s in each.signals if s.clue.rule] for each in causes]
    chosen = [signals[0] for signals in ruled if signals] or leads
    for signal in sorted(chosen, key=lambda signal: -signal.score):
        rule = rules.narrowed(signal.clue.rule, start.kept, start.noise)
        shares = start.sheet.shares(rules.flags(rule))
        words = rules.words(rule, quoted=False)
        segments.append(Segment(words, *shares, signal.pvalue))
    return tuple(segments)
