"""The explanation of a run, assembled from its parts."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from .._backend.encoders import Encoder
from .._backend.modes import full_precision
from .._backend.notes import note, recorded, recording
from .._backend.pool import Chunk
from .._data.datasets import Labels
from .._data.reading import read
from .._hypotheses.equality import equality
from .._hypotheses.holdout import Holdout
from .._hypotheses.tolerance import (
    ChangedShare,
    beyond_tolerance,
    require_independent_rows,
)
from .._kernels.euclidean import Frame
from .._kernels.local_pca import leading_axes
from .._representations.views.columns import Standardised
from .._run.chain import Chain
from .._run.run import Run
from .._statistics.comparison import Plan
from .._statistics.fitted import FittedKernel
from .._statistics.witness import Witness
from .columns import ColumnChange, compare_columns
from .effect import measure_effect
from .examples import choose_examples
from .explanation import Explanation
from .histograms import Histogram
from .inputs import attributions
from .regions import scan_references
from .segments import Segment, find_segments
from .table import as_table, as_text
from .terms import Term, compare_terms


def explain(
    run: Run, tolerance: float | None = None, most_rows: int | None = None
) -> Explanation:
    """Test two samples, and say where and by how much they differ.

    The parts that are about single rows or reference points cover `most_rows` random rows.
    """
    if tolerance:
        require_independent_rows(run)
    result, described = equality(run), _described(run)
    if described is not run:
        note(
            "matched",
            f"The explanation is of {described.pool.sizes[0]:,} pairs of rows that are alike "
            "in what is given, so that the samples' mixes do not show in it.",
        )
    kernels = list(run.chain.kernels.values()) or [_stand_in(run)]
    witness, shown = Witness.of(described.comparison), _thinned(run, most_rows)
    in_plane = _Plane.learn(kernels[0].distances.encoder, shown.everything.pilot)
    both = shown.everything.collect(partial(_side_by_side, witness, in_plane))
    x, y = (own[:, 0].cpu().numpy().copy() for own in both)
    embedding_x, embedding_y = (own[:, 1:].cpu().numpy().copy() for own in both)
    scanned = described if shown is run else _described(shown)
    scans = scan_references(scanned.comparing("regions", Plan()), kernels)
    clearest = int(np.argmax([np.abs(scores).max() for scores, _ in scans]))
    effect = holdout = None
    if run.dependence.is_free:
        with recording():  # its notes would be of a part of the rows
            holdout = Holdout.of(run)
        effect = measure_effect(shown, kernels[0], holdout)
    shares, names = attributions(shown, np.r_[x, y])
    columns: tuple[ColumnChange, ...] = ()
    segments: tuple[Segment, ...] = ()
    terms: tuple[Term, ...] = ()
    histograms: list[Histogram] = []
    if table := as_table(run):
        cells = _described(table[0]), table[1]
        columns, histograms = compare_columns(*cells, result.pvalue)
        segments = find_segments(*cells, result.pvalue) if result.reject else ()
    if text := table or as_text(run):
        terms = compare_terms(_described(text[0]), text[1], result.pvalue)
    if tolerance:
        result = beyond_tolerance(run, holdout, tolerance)
    typical = np.argsort(-x, kind="stable"), np.argsort(y, kind="stable")
    return Explanation(
        result=replace(result, notes=tuple(recorded())),
        columns=columns,
        segments=segments,
        terms=terms,
        changed_share=ChangedShare.of(holdout, result.alpha) if holdout else None,
        items_x=shown.datasets[0].items,
        items_y=shown.datasets[1].items,
        witness_x=x,
        witness_y=y,
        typical_of_x=typical[0],
        typical_of_y=typical[1],
        attributions=shares,
        feature_names=None if names is None else tuple(names),
        references=kernels[clearest].points.copy(),
        reference_scores=scans[clearest][0],
        reference_pvalues=scans[clearest][1],
        effect=effect,
        embedding_x=embedding_x,
        embedding_y=embedding_y,
        _histograms=histograms,
        _examples=choose_examples(shown, typical, [column.name for column in columns]),
        _seed=run.seed,
        _witness=_NewRows(
            run.chain,
            witness,
            run.datasets[0].labels,
            run.ignored,
            run.pool.resources.device,
        ),
    )


def _described(run: Run) -> Run:
    return run.matched() if run.dependence.given else run


def _thinned(run: Run, count: int | None) -> Run:
    if count is None or len(run.pool) <= count or run.tested is not None:
        return run
    index = run.pool.choose_from_each(count // 2, "shown")
    note(
        "subsampled",
        f"Typical rows were chosen among a random {sum(map(len, index)):,}.",
    )
    places = [own - start for own, start in zip(index, run.pool.starts, strict=False)]
    datasets, inputs = (
        [data.take(own) for data, own in zip(part, places, strict=True)]
        for part in (run.datasets, run.inputs)
    )
    return replace(run.with_rows(index), datasets=datasets, inputs=inputs)


def _stand_in(run: Run) -> FittedKernel:
    pilot, shape = run.pool.pilot, run.pool.samples[0].row_shape
    return FittedKernel.stand_in(Standardised.learn(pilot), pilot, shape)


@dataclass(frozen=True)
class _NewRows:
    """The witness, as a function of rows in any container."""

    chain: Chain
    witness: Witness
    labels: Labels | None
    ignored: Labels
    device: torch.device

    def __call__(self, rows: object) -> np.ndarray:
        data = read(rows, "rows", self.labels, min_rows=1, ignore=self.ignored)
        sample = self.chain.encode(data)
        with full_precision(self.device):
            chunks = (
                Chunk.read(sample, index, self.device) for index in sample.slices()
            )
            return torch.cat([self.witness(chunk) for chunk in chunks]).cpu().numpy()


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
