"""The explanation of a run, assembled from its parts."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from .._data.datasets import Dataset
from .._encoders.scores import Standardised
from .._engine.references import FittedKernel
from .._engine.witness import Witness
from .._notes import note, recorded, recording
from .._run.overlap import flagged_rows
from .._run.run import Run
from .._verdicts.equality import equality
from .._verdicts.holdout import Holdout
from .._verdicts.result import MMDTestResult
from .._verdicts.tolerance import (
    ChangedShare,
    beyond_tolerance,
    require_independent_rows,
)
from .attribution import attributions
from .counted import renumbered, with_counted_rows
from .effect import measure_effect, scan_references
from .examples import Items, read_items, take_examples
from .explanation import Explanation
from .finding import Finding, largest_first
from .groups import explain_groups
from .rows import ScoredRows, Scores
from .table import Heading, described_part
from .tabular import TableChanges, explain_table
from .traits import Term

_WEAKEST_LEAD = 0.25  # With a larger p-value, the witness is the better guide.
_SHOWN_ROWS = 40_000


def explain(
    run: Run,
    tolerance: float | None = None,
    items: Items = None,
    brief: bool = False,
) -> Explanation:
    """Test two samples, and say where and by how much they differ.

    If `brief`, it has only what is printed and reported, which is all that the command needs.
    """
    if tolerance:
        require_independent_rows(run)
    # Unless the samples share rows, a run with a budget has only the rows that are held.
    held = None if run.overlap else run.counted
    known_by = all_items = read_items(items, held.samples if held else run.datasets)
    if held and all_items:
        known_by = [d.take(i) for d, i in zip(all_items, held.places, strict=True)]
    result, described = equality(run, is_verdict=not tolerance), described_part(run)
    if described is not run:
        note(
            "matched",
            f"The explanation is of {described.pool.sizes[0]:,} pairs of rows that are alike "
            "in what is given, so that the samples' mixes do not show in it.",
        )
    holdout = None
    if run.dependence.is_free:
        with recording():  # Its notes would be of only a part of the rows.
            holdout = Holdout.of(run)
    # A table with more than numbers holds no embeddings, so its items are only examples.
    is_mixed = run.datasets[0].labels and not run.datasets[0].is_numeric
    grouped = explain_groups(run, result, None if is_mixed else known_by)
    table = TableChanges()
    if not (grouped and known_by):
        table = explain_table(run, result, not grouped)
    floor = result.pvalue  # No finding may be more significant than the test itself.
    if tolerance:
        result = beyond_tolerance(run, holdout, tolerance)
    found, terms = (grouped or table).findings, (grouped or table).terms
    illustrated = partial(_illustrated, run, known_by or run.datasets, table)
    findings = [illustrated(f) for f in found if f.adjusted_pvalue <= result.alpha]
    if held:
        findings = [renumbered(finding, held.places) for finding in findings]
    if run.counted and not (grouped and findings):
        findings, table = with_counted_rows(run, findings, table, floor)
    lead = None
    if result.reject and not findings:
        typical = _typical_of_y(run, described)
        lead = illustrated(_best_lead(found, table, terms, typical))
        lead = renumbered(lead, held.places) if held else lead
    items_x, items_y = (data.items for data in all_items or run.datasets)
    explanation = Explanation(
        result=replace(result, notes=tuple(recorded())),
        findings=largest_first(findings),
        columns=table.columns,
        segments=table.segments,
        terms=terms,
        changed_share=_changed_share(holdout, result),
        items_x=items_x,
        items_y=items_y,
        _histograms=table.histograms,
        _measures=table.measures,
        _lead=lead,
        _n_rows=run.sizes if held else tuple(run.everything.sizes),
        _n_described=tuple(described.everything.sizes),
        _seed=run.seed,
    )
    return explanation if brief else _with_witness(explanation, run, described, holdout)


def _with_witness(
    explanation: Explanation, run: Run, described: Run, holdout: Holdout | None
) -> Explanation:
    """Add the parts that are about the test's own kernels."""
    kernel = next(iter(run.chain.kernels.values()), None) or _stand_in(run)
    shown = _thinned(run)
    witness, encoder = Witness.of(described.comparison), kernel.distances.encoder
    of_rows = Scores.learn(witness, encoder, shown.everything.pilot)
    x, y = (part.cpu().numpy() for part in shown.everything.collect(of_rows))
    rows: list[np.ndarray | Dataset] = [x, y] if shown is run else [*run.unread]
    if run.counted and not run.overlap:
        rows = [*run.counted.samples]
    scanned = described if shown is run else described_part(shown)
    scores, pvalues = scan_references(scanned, kernel)
    effect = measure_effect(shown, kernel, holdout) if run.dependence.is_free else None
    shares, names = attributions(shown, np.r_[x[:, 0], y[:, 0]])
    return replace(
        explanation,
        result=replace(explanation.result, notes=tuple(recorded())),
        attributions=shares,
        feature_names=None if names is None else tuple(names),
        references=kernel.points.copy(),
        reference_scores=scores,
        reference_pvalues=pvalues,
        effect=effect,
        _scored=ScoredRows.of(run, of_rows, rows),
    )


def _typical_of_y(run: Run, described: Run) -> np.ndarray:
    """Sort the tested rows of Y by the witness, and return their positions."""
    scores = run.pool.collect(Witness.of(described.comparison))[1].cpu().numpy()
    places = np.arange(run.everything.sizes[1])
    if run.tested is not None:
        places = places[run.tested[run.everything.sizes[0] :]]
    return places[np.argsort(scores, kind="stable")]


def _illustrated(
    run: Run, samples: Sequence[Dataset], table: TableChanges, finding: Finding
) -> Finding:
    """Add examples from the sample that has more of a finding's rows."""
    rows = finding.rows_x, finding.rows_y
    side = int(len(rows[1]) > 0 and not finding.share_y < finding.share_x)
    if not len(rows[side]):
        return finding
    columns = finding.columns if table.histograms else None
    examples = take_examples(run, samples[side], side, rows[side], columns)
    return replace(finding, _examples=examples)


def _best_lead(
    found: Sequence[Finding],
    table: TableChanges,
    terms: Sequence[Term],
    typical_of_y: np.ndarray,
) -> Finding:
    """Choose what comes nearest to explaining a rejection that no finding explains."""
    nowhere = np.empty(0, int)
    blank = Finding("", "lead", (), math.nan, math.nan, math.nan, nowhere, nowhere)
    leads = list(found)
    if table.histograms:
        column = table.columns[0]
        chart = table.histograms.get(column.name)
        summary = f"{Heading(column.name).title}, {column.summary}"
        lead = replace(blank, summary=summary, columns=(column.name,), _chart=chart)
        leads.append(replace(lead, adjusted_pvalue=column.adjusted_pvalue))
    events = [(f"rows where {rule}", x, y, p) for rule, x, y, p in table.segments[:1]]
    events += [(f"texts that hold {term!r}", x, y, p) for term, x, y, p in terms[:1]]
    leads += [
        replace(blank, summary=summary, share_x=x, share_y=y, adjusted_pvalue=pvalue)
        for summary, x, y, pvalue in events
    ]
    summary = "the rows that the test finds most out of place"
    return min(
        (lead for lead in leads if lead.adjusted_pvalue <= _WEAKEST_LEAD),
        key=lambda lead: lead.adjusted_pvalue,
        default=replace(blank, summary=summary, rows_y=typical_of_y),
    )


def _changed_share(
    holdout: Holdout | None, result: MMDTestResult
) -> ChangedShare | None:
    if holdout is None:
        return None
    share = ChangedShare.of(holdout, result.alpha)
    # The bound is a second test, which by chance could claim what the first did not find.
    is_unproven = result.hypothesis == "equality" and not result.reject
    return share._replace(lower=0.0) if is_unproven else share


def _thinned(run: Run) -> Run:
    """Keep only the tested rows, if they are a small part of many."""
    if len(run.everything) <= max(_SHOWN_ROWS, 4 * len(run.pool)):
        return run
    return replace(
        run.part(np.ones(len(run.pool), bool)),
        datasets=flagged_rows(run.datasets, run.tested),
        inputs=flagged_rows(run.inputs, run.tested),
    )


def _stand_in(run: Run) -> FittedKernel:
    pilot, shape = run.pool.pilot, run.pool.samples[0].row_shape
    return FittedKernel.stand_in(Standardised.learn(pilot), pilot, shape)
