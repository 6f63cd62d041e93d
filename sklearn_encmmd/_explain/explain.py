"""The explanation of a run, assembled from its parts."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from .._data.datasets import Dataset, Labels
from .._data.reading import read
from .._encoders.scores import Standardised
from .._engine.anisotropic import leading_axes
from .._engine.codes import Encoder
from .._engine.devices import CPU
from .._engine.kernels import Frame
from .._engine.pool import Chunk
from .._engine.references import FittedKernel
from .._engine.witness import Witness
from .._notes import note, recorded, recording
from .._run.chain import Chain
from .._run.overlap import flagged_rows
from .._run.run import Run
from .._torch_modes import copy_to_cpu, full_precision
from .._verdicts.equality import equality
from .._verdicts.result import MMDTestResult
from .._verdicts.tolerance import (
    ChangedShare,
    Holdout,
    beyond_tolerance,
    require_independent_rows,
)
from .attribution import attributions
from .counted import renumbered, with_counted_rows
from .effect import measure_effect
from .examples import take_examples
from .explanation import Explanation
from .finding import Finding
from .groups import explain_groups
from .items import Items, read_items
from .regions import scan_references
from .tabular import TableChanges, explain_table
from .terms import Term

_WEAKEST_LEAD = 0.5  # With a larger p-value, the witness is the better guide.


def explain(
    run: Run,
    tolerance: float | None = None,
    items: Items = None,
    most_rows: int | None = None,
) -> Explanation:
    """Test two samples, and say where and by how much they differ.

    The parts that are about single rows or reference points cover `most_rows` random rows.
    """
    if tolerance:
        require_independent_rows(run)
    known_by = read_items(items, run.datasets)
    result, described = equality(run, is_verdict=not tolerance), _described(run)
    if described is not run:
        note(
            "matched",
            f"The explanation is of {described.pool.sizes[0]:,} pairs of rows that are alike "
            "in what is given, so that the samples' mixes do not show in it.",
        )
    kernel = next(iter(run.chain.kernels.values()), None) or _stand_in(run)
    witness = Witness.of(described.comparison)
    shown, places = _thinned(run, most_rows)
    in_plane = _Plane.learn(kernel.distances.encoder, shown.everything.pilot)
    both = shown.everything.collect(partial(_side_by_side, witness, in_plane))
    x, y = (part[:, 0].cpu().numpy().copy() for part in both)
    embedding_x, embedding_y = (part[:, 1:].cpu().numpy().copy() for part in both)
    scanned = described if shown is run else _described(shown)
    scores, pvalues = scan_references(scanned, kernel)
    effect = holdout = None
    if run.dependence.is_free:
        with recording():  # its notes would be of a part of the rows
            holdout = Holdout.of(run)
        effect = measure_effect(shown, kernel, holdout)
    shares, names = attributions(shown, np.r_[x, y])
    grouped = explain_groups(run, result, known_by)
    table = TableChanges() if grouped else explain_table(run, result)
    gate = result.pvalue
    if tolerance:
        result = beyond_tolerance(run, holdout, tolerance)
    typical = np.argsort(-x, kind="stable"), np.argsort(y, kind="stable")
    found, terms = (grouped or table).findings, (grouped or table).terms
    illustrated = partial(_illustrated, run, known_by or run.datasets, table)
    findings = [illustrated(f) for f in found if f.adjusted_pvalue <= result.alpha]
    if run.counted:
        findings, table = with_counted_rows(run, findings, table, gate)
    lead = None
    if result.reject and not findings:
        lead = illustrated(_best_lead(found, table, terms, places[1][typical[1]]))
        if run.counted and not run.overlap:
            lead = renumbered(lead, run.counted.places)
    items_x, items_y = (data.items for data in known_by or shown.datasets)
    return Explanation(
        result=replace(result, notes=tuple(recorded())),
        findings=tuple(findings),
        columns=table.columns,
        segments=table.segments,
        terms=terms,
        changed_share=_changed_share(holdout, result),
        items_x=items_x,
        items_y=items_y,
        witness_x=x,
        witness_y=y,
        typical_of_x=typical[0],
        typical_of_y=typical[1],
        attributions=shares,
        feature_names=None if names is None else tuple(names),
        references=kernel.points.copy(),
        reference_scores=scores,
        reference_pvalues=pvalues,
        effect=effect,
        embedding_x=embedding_x,
        embedding_y=embedding_y,
        _histograms=table.histograms,
        _measures=table.measures,
        _lead=lead,
        _n_rows=tuple(run.everything.sizes) if run.overlap else run.sizes,
        _n_described=tuple(described.everything.sizes),
        _seed=run.seed,
        _witness=_NewRows.of(run, witness),
    )


def _described(run: Run) -> Run:
    return run.matched() if run.dependence.given else run


def _illustrated(
    run: Run, samples: Sequence[Dataset], table: TableChanges, finding: Finding
) -> Finding:
    """Add examples from the sample that has more of a finding's rows."""
    rows = finding.rows_x, finding.rows_y
    side = int(len(rows[1]) > 0 and not finding.share_y < finding.share_x)
    if not len(rows[side]):
        return finding
    columns = finding.columns if table.columns else None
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
    for column, chart in zip(table.columns[:1], table.histograms, strict=False):
        summary, pvalue = f"{column.name}: {column.summary}", column.adjusted_pvalue
        about = replace(blank, columns=(column.name,), _chart=chart)
        leads.append(replace(about, summary=summary, adjusted_pvalue=pvalue))
    events = [(f"rows where {rule}", *rest) for rule, *rest in table.segments[:1]]
    events += [(f"texts that hold {term!r}", *rest) for term, *rest in terms[:1]]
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


def _thinned(run: Run, count: int | None) -> tuple[Run, list[np.ndarray]]:
    """Keep some rows for the parts that cost most a row, and say where they were."""
    if count is None or len(run.everything) <= count:
        return run, [np.arange(size) for size in run.everything.sizes]
    index = run.pool.choose_from_each(count // 2, "shown")
    note(
        "subsampled",
        f"Typical rows were chosen among a random {sum(map(len, index)):,}.",
    )
    places = np.arange(len(run.everything))
    places = places if run.tested is None else places[run.tested]
    flags = np.isin(np.arange(len(run.everything)), places[np.concatenate(index)])
    datasets, inputs = (
        flagged_rows(part, flags) for part in (run.datasets, run.inputs)
    )
    kept = list(map(np.flatnonzero, np.split(flags, run.everything.starts[1:-1])))
    return replace(run.with_rows(index), datasets=datasets, inputs=inputs), kept


def _stand_in(run: Run) -> FittedKernel:
    pilot, shape = run.pool.pilot, run.pool.samples[0].row_shape
    return FittedKernel.stand_in(Standardised.learn(pilot), pilot, shape)


@dataclass(frozen=True)
class _NewRows:
    """The witness, as a function of rows in any container.

    It is kept and run on the CPU, as an explanation may outlive the GPU that made it.
    """

    chain: Chain
    witness: Witness
    labels: Labels | None
    ignored: Labels

    @classmethod
    def of(cls, run: Run, witness: Witness) -> "_NewRows":
        test = copy.copy(run.chain.test)
        # The fitted `encoder_` is on the CPU, but the user's own module may not be.
        test.device = test.encoder = None
        if run.pool.resources.device != CPU:
            witness = copy_to_cpu(witness)
        chain = replace(run.chain, test=test)
        return cls(chain, witness, run.datasets[0].labels, run.ignored)

    def __call__(self, rows: object) -> np.ndarray:
        data = read(rows, "rows", self.labels, min_rows=1, ignore=self.ignored)
        sample = self.chain.encode(data)
        with full_precision(CPU):
            chunks = (Chunk.read(sample, index, CPU) for index in sample.slices())
            return torch.cat([self.witness(chunk) for chunk in chunks]).numpy()


@dataclass(frozen=True)
class _Plane:
    """The first two principal components of an encoder's codes."""

    encoder: Encoder
    frame: Frame
    mean: Tensor
    axes: Tensor

    @classmethod
    def learn(cls, encoder: Encoder, pilot: Chunk) -> "_Plane":
        frame = Frame.around(encoder.codes(pilot))
        codes = frame(encoder.codes(pilot))
        axes = leading_axes(codes - codes.mean(0), 2)
        axes = torch.nn.functional.pad(axes, (0, 2 - axes.shape[1]))
        return cls(encoder, frame, codes.mean(0), axes * frame.unit)

    def __call__(self, chunk: Chunk) -> Tensor:
        return (self.frame(self.encoder.codes(chunk)) - self.mean) @ self.axes


def _side_by_side(witness: Witness, in_plane: _Plane, chunk: Chunk) -> Tensor:
    """Score and place the rows in one pass over them."""
    return torch.column_stack([witness(chunk), in_plane(chunk)])
