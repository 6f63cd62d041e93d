"""All that is said of a table."""

from collections.abc import Mapping
from typing import NamedTuple

from .._notes import note
from .._run.run import Run
from .._verdicts.result import MMDTestResult
from .causes.cause import Remainder
from .causes.rules import MAX_CONDITIONS, Rules
from .causes.search import find_causes
from .causes.sheet import Sheet
from .causes.signals import Scanned, binned
from .causes.singles import single_families
from .causes.whole_rows import copies, relations
from .columns import ColumnChange, Measures, compare_columns
from .finding import Finding
from .findings import Segment, list_segments, write_findings
from .histograms import Histogram
from .table import described_part, over_cells
from .terms import Term, compare_terms

_MAX_ROWS = 160_000
_MAX_VALUES = 2**23
_MAX_SIGNALS = 200  # of one family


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
    """Find nothing unless the caller's rows are a table.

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
        write_findings(rules, causes, bool(run.overlap) and run.tested is not None),
        columns,
        histograms if with_causes else {},
        list_segments(start, causes, leads),
        compare_terms(part, result.pvalue),
        measures,
    )


def _most_rows(width: int) -> int:
    """Bound the cells to scan, though more loosely if that would leave few rows."""
    fewest = min(4096, max(128, 8 * _MAX_VALUES // width))
    return min(_MAX_ROWS, max(fewest, _MAX_VALUES // width))
