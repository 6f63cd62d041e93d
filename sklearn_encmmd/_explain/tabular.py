"""All that is said of a table."""

from collections.abc import Sequence
from typing import NamedTuple

from .._run.run import Run
from .._verdicts.result import MMDTestResult
from .columns import ColumnChange, compare_columns
from .finding import Finding
from .histograms import Histogram
from .measures import Measures
from .segments import Segment, find_segments
from .table import over_cells
from .terms import Term, compare_terms


class TableChanges(NamedTuple):
    findings: tuple[Finding, ...] = ()
    columns: tuple[ColumnChange, ...] = ()
    histograms: Sequence[Histogram] = ()
    segments: tuple[Segment, ...] = ()
    terms: tuple[Term, ...] = ()
    measures: tuple[Measures, ...] = ()  # in the order of the columns


def explain_table(run: Run, result: MMDTestResult) -> TableChanges:
    """Find nothing unless the caller's rows are a table."""
    if not (cells := over_cells(run)):
        return TableChanges()
    cells = cells.matched() if cells.dependence.given else cells
    columns, histograms, measures = compare_columns(cells, result.pvalue)
    segments = find_segments(cells, result.pvalue) if result.reject else ()
    terms = compare_terms(cells, result.pvalue)
    return TableChanges((), columns, histograms, segments, terms, measures)
