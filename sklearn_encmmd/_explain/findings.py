"""Write the causes of a difference between tables as findings, and as segments."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .causes.cause import Remainder
from .causes.rules import Rules
from .causes.search import Explained
from .causes.signals import Signal
from .finding import Finding
from .histograms import histogram
from .summaries import listed, percent

# A change of mix looks like these.
_VAGUE = "distribution", "shifted", "spread", "scaled"


class Segment(NamedTuple):
    """Rows that are commoner in one sample than in the other."""

    rule: str
    share_x: float
    share_y: float
    adjusted_pvalue: float


def write_findings(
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
    findings = [_finding(rules, each, overlap) for each in merged.values()]
    return tuple(sorted(findings, key=lambda f: -abs(f.share_y - f.share_x)))


def _finding(rules: Rules, explained: Explained, overlap: bool) -> Finding:
    sheet, (cause, signals, followers) = rules.sheet, explained
    share_x, share_y = sheet.shares(cause.flags)
    chart = cause.chart
    if chart is None:
        cells = sheet.samples(cause.columns[0], rules.flags(cause.where))
        chart = histogram(sheet.headings[cause.columns[0]], *cells)
    rows = np.flatnonzero(cause.flags)
    clarity = np.zeros(len(rows)) if cause.clarity is None else cause.clarity[rows]
    rows = rows[np.lexsort((sheet.places[rows], -clarity))]
    columns = dict.fromkeys([*cause.columns, *rules.columns(cause.where), *followers])
    return Finding(
        f"{_words(rules, explained, overlap)}: {percent(share_x)} -> {percent(share_y)}",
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


def list_segments(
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
