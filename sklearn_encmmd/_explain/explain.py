"""The explanation of a run, assembled from its parts."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from .._backend.encoders import Encoder
from .._backend.modes import full_precision
from .._backend.notes import note, recorded, recording
from .._backend.pool import Chunk, Pool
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


def explain(run: Run, tolerance: float | None = None) -> Explanation:
    """Test two samples, and say where and by how much they differ."""
    if tolerance:
        require_independent_rows(run)
    result, described = equality(run), _described(run)
    if described is not run:
        note(
            "matched",
            f"The explanation is of {described.pool.sizes[0]:,} pairs of rows that are alike "
            "in what is given, so that the samples' mixes do not show in it.",
        )
    comparison, pool = described.comparison, described.pool
    kernels = list(run.chain.kernels.values()) or [_stand_in(run)]
    witness = Witness.of(comparison)
    x, y = (values.cpu().numpy() for values in run.everything.collect(witness))
    scans = scan_references(comparison, kernels)
    clearest = int(np.argmax([np.abs(scores).max() for scores, _ in scans]))
    effect = holdout = None
    if run.dependence.is_free:
        with recording():  # its notes would be of a part of the rows
            holdout = Holdout.of(run)
        effect = measure_effect(run, kernels[0], holdout)
    embedding_x, embedding_y = _embed_in_plane(
        kernels[0].distances.encoder, run.everything
    )
    shares, names = attributions(run, np.r_[x, y])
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
        items_x=run.datasets[0].items,
        items_y=run.datasets[1].items,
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
        _examples=choose_examples(run, typical, [column.name for column in columns]),
        _seed=run.seed,
        _witness=_NewRows(
            run.chain,
            witness,
            run.datasets[0].labels,
            run.ignored,
            pool.resources.device,
        ),
    )


def _described(run: Run) -> Run:
    return run.matched() if run.dependence.given else run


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


def _embed_in_plane(encoder: Encoder, pool: Pool) -> list[np.ndarray]:
    frame = Frame.around(encoder.codes(pool.pilot))
    codes = frame(encoder.codes(pool.pilot))
    mean = codes.mean(0)
    axes = leading_axes(codes - mean, 2)
    axes = torch.nn.functional.pad(axes, (0, 2 - axes.shape[1])) * frame.unit
    parts = pool.collect(lambda chunk: (frame(encoder.codes(chunk)) - mean) @ axes)
    return [part.cpu().numpy() for part in parts]
