"""The explanation of a run, assembled from its parts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from .._backend.encoders import Encoder
from .._backend.modes import full_precision
from .._backend.notes import recorded
from .._backend.pool import Chunk, Pool
from .._data.columns import Column
from .._data.datasets import Labels, Text, by_column
from .._data.kinds import ColumnType
from .._data.reading import Schema, read
from .._hypotheses.equality import equality
from .._kernels.euclidean import Frame
from .._kernels.local_pca import leading_axes
from .._representations.tables import TableEncoding
from .._representations.views.columns import Standardised
from .._run.chain import Chain
from .._run.run import Run
from .._statistics.fitted import FittedKernel
from .attribution import attribute
from .columns import compare_columns
from .effect import measure_effect
from .explanation import Explanation
from .segments import find_segments
from .table import as_table
from .witness import Witness, scan_references

_ATTRIBUTION_ROWS = 5000
_ATTRIBUTION_VALUES = 2**25


def explain(run: Run) -> Explanation:
    """Test two samples, and say where and by how much they differ."""
    result, comparison, pool = equality(run), run.comparison, run.pool
    kernels = list(run.chain.kernels.values()) or [_stand_in(run)]
    witness = Witness.of(comparison)
    x, y = (values.cpu().numpy() for values in run.everything.collect(witness))
    scans = scan_references(comparison, kernels)
    clearest = int(np.argmax([np.abs(scores).max() for scores, _ in scans]))
    effect = None
    if run.dependence.groups is None:
        effect = measure_effect(run, kernels[0])
    embedding_x, embedding_y = _embed_in_plane(
        kernels[0].distances.encoder, run.everything
    )
    attributions, names = _attributions(run, np.r_[x, y])
    table = as_table(run)
    columns = compare_columns(*table, result.pvalue) if table else ()
    segments = find_segments(*table, result.pvalue) if table and result.reject else ()
    return Explanation(
        result=replace(result, notes=tuple(recorded())),
        columns=columns,
        segments=segments,
        witness_x=x,
        witness_y=y,
        typical_of_x=np.argsort(-x, kind="stable"),
        typical_of_y=np.argsort(y, kind="stable"),
        attributions=attributions,
        feature_names=None if names is None else tuple(map(str, names)),
        references=kernels[clearest].points.copy(),
        reference_scores=scans[clearest][0],
        reference_pvalues=scans[clearest][1],
        effect=effect,
        embedding_x=embedding_x,
        embedding_y=embedding_y,
        _witness=_NewRows(
            run.chain,
            witness,
            run.datasets[0].labels,
            run.ignored,
            pool.resources.device,
        ),
    )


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


def _attributions(run: Run, witness: np.ndarray) -> tuple[np.ndarray, Sequence | None]:
    """Attribute to the caller's columns, or for documents to the features made of them."""
    first, everything = run.datasets[0], run.everything
    encoded = isinstance(run.chain.memory.representation, TableEncoding)
    is_table = all(data.columns is not None for data in run.datasets) and (
        not isinstance(first, Text) or (encoded and not run.chain.steps)
    )
    own = is_table or all(data.is_numeric for data in run.datasets)
    width = first.width if own else everything.samples[0].width
    most = min(_ATTRIBUTION_ROWS, max(64, _ATTRIBUTION_VALUES // width))
    index = run.pool.choose_from_each(most, "attributions")
    if run.tested is not None:
        index = [np.flatnonzero(run.tested)[rows] for rows in index]
    witness = witness[np.concatenate(index)]
    in_x = np.arange(len(witness)) < len(index[0])
    index[1] -= len(first)

    shape: tuple[int, ...] = (width,)
    names: Sequence | None = None
    categorical = np.zeros(width, bool)
    if is_table:
        parts = [
            data.take(rows) for data, rows in zip(run.datasets, index, strict=True)
        ]
        columns = by_column(parts)
        values, flags = zip(*map(_cells, columns), strict=True)
        cells, categorical = np.column_stack(values), np.array(flags)
        names = [own[0].label for own in columns]
    else:
        samples = (
            [data.numbers() for data in run.datasets] if own else everything.samples
        )
        # Not `read`: a pipeline may have imputed missing values for the test.
        cells = np.concatenate([s.load(i) for s, i in zip(samples, index, strict=True)])
        shape = Schema.of(run.datasets).row_shape if own else shape
        names = first.labels if own else run.chain.feature_names(None)
    shares = attribute(cells, categorical, witness, in_x).reshape(shape)
    if run.ignored and names is None:  # an array's columns are known by their places
        places = np.sort(list(set(run.ignored)))
        shares = np.insert(shares, places - np.arange(len(places)), 0)
    return shares, names


def _cells(columns: Sequence[Column]) -> tuple[np.ndarray, bool]:
    """Return one column of both samples, and whether it holds categories."""
    try:
        type_ = ColumnType.of(columns)
        return np.concatenate(list(map(type_.cells, columns))), type_.has_levels
    except ValueError:  # only the user's own steps can read it
        return np.zeros(sum(len(column.values) for column in columns)), False
