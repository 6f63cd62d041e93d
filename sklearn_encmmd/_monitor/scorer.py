"""Read and score some rows, in the way that is quickest for so many."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from .._data.columns import RawColumn
from .._data.datasets import Dataset, RawTable
from .._data.sample import Sample
from .._encoders.modules import ModuleEncoder
from .._encoders.networks import ScaledEncoder
from .._encoders.scores import Components, Standardised
from .._engine.anisotropic import JacobianKernel
from .._engine.codes import Encoder
from .._engine.devices import CPU
from .._engine.kernels import EuclideanKernel
from .._engine.pool import Chunk
from .._engine.references import Distances, Mollified
from .._members.edges import Edges
from .._members.summaries import ReconstructionError, Summaries
from .._torch_modes import full_precision
from . import rowwise
from .rowwise import Row, RowFunction
from .scores import KernelScores

# Beyond either of these, a batch in torch is quicker than its rows in NumPy.
_FEW_ROWS = 8
_FEW_VALUES = 2**14
_MAX_JACOBIAN_VALUES = 2**19  # beyond this, the arithmetic outweighs the calls


@dataclass(eq=False)
class Scorer:
    """Several views side by side."""

    views: list[Encoder]

    def __call__(self, chunk: Chunk) -> np.ndarray:
        """Return the scores of each row, shape (rows, scores)."""
        if len(chunk.rows) <= _FEW_ROWS and chunk.rows.size <= _FEW_VALUES:
            functions = self._row_functions
            rows = (Row(chunk, place) for place in range(len(chunk.rows)))
            with np.errstate(all="ignore"):
                parts = [function(row) for row in rows for function in functions]
            scores = np.concatenate(parts, dtype=float)
            # What is huge or NaN is left to the views, which clip it or say what is wrong.
            if np.abs(scores).max() < 1e12:
                return scores.reshape(len(chunk.rows), -1)
        with full_precision(chunk.device), torch.no_grad():
            codes = torch.cat([view.codes(chunk) for view in self.views], 1)
        return codes.cpu().numpy().astype(float)

    def of_sample(self, sample: Sample, device: torch.device) -> np.ndarray:
        chunks = (Chunk.read(sample, index, device) for index in sample.slices())
        return np.concatenate([self(chunk) for chunk in chunks])

    @cached_property
    def _row_functions(self) -> list[RowFunction]:
        with full_precision(CPU), torch.no_grad():
            return list(map(_prepare, self.views))

    def __reduce__(self) -> tuple[type, tuple[list[Encoder]]]:
        return Scorer, (self.views,)  # Local functions cannot be pickled.


def _prepare(view: Encoder) -> RowFunction:
    """Prepare `view.codes` for one row. A view with no case here stays in torch."""
    match view:
        case KernelScores():
            return _kernel_scores(view)
        case Standardised():
            mean, deviation = view.mean.numpy(), view.deviation.numpy()
            return lambda row: ((row.values - mean) / deviation).astype(np.float32)
        case Components(source=source):
            codes, mean, axes = _prepare(source), view.mean.numpy(), view.axes.numpy()
            return lambda row: (codes(row) - mean) @ axes
        case Edges():
            return rowwise.edges(view)
        case Summaries():
            return rowwise.summaries(view)
        case ModuleEncoder(module=ScaledEncoder() as module, examples=None):
            encode = rowwise.encoder(module)
            return lambda row: encode(row)[1]
        case ReconstructionError():
            return rowwise.reconstruction_error(view)
    if type(view) is Encoder:
        return lambda row: row.values
    return partial(_in_torch, view.codes)


def _in_torch(function: Callable[[Chunk], Tensor], row: Row) -> np.ndarray:
    """The chunk keeps the result, so a few rows still make only one batch."""
    with full_precision(row.chunk.device), torch.no_grad():
        return function(row.chunk)[row.place].cpu().numpy()


def _kernel_scores(view: KernelScores) -> RowFunction:
    distances, mixes = _distances(view.distances), view.mixes.double().numpy()

    def scores(row: Row) -> np.ndarray:
        squares = distances(row) / view.typical
        nearest = squares.min()
        affinities = np.exp(np.maximum(6 * (nearest - squares), -30))
        mixed = affinities @ mixes / affinities.sum()
        return np.concatenate([[max(nearest, 1e-4)], mixed])

    return scores


def _distances(distances: Distances) -> RowFunction:
    """Prepare the squared distances from one row to the reference points."""
    if isinstance(distances, Mollified):
        plain = Distances(distances.encoder, distances.kernel, distances.resolution)
        coded, raw = _distances(plain), _distances(distances.inputs)
        return lambda row: coded(row) + distances.weight * raw(row)
    match kernel := distances.kernel:
        case EuclideanKernel():
            squares = _euclidean(kernel)
        case JacobianKernel() if kernel.jacobians.numel() <= _MAX_JACOBIAN_VALUES:
            squares = _linearised(kernel)
        case _:
            return partial(_in_torch, distances)
    codes, origin = _prepare(distances.encoder), kernel.frame.origin.numpy()
    return lambda row: squares((codes(row) - origin) / kernel.frame.unit)


def _euclidean(kernel: EuclideanKernel) -> Callable[[np.ndarray], np.ndarray]:
    points = kernel.points.double().numpy()
    norms = np.square(points).sum(1)
    return lambda z: norms + (z @ z - 2 * (points @ z))


def _linearised(kernel: JacobianKernel) -> Callable[[np.ndarray], np.ndarray]:
    maps = kernel.jacobians.double().numpy() / kernel.gain
    anchors = (maps @ kernel.points.double().numpy()[:, :, None])[:, :, 0]
    stacked = maps.reshape(-1, maps.shape[2])

    def squares(z: np.ndarray) -> np.ndarray:
        gaps = (stacked @ z).reshape(len(maps), -1) - anchors
        return np.einsum("ij,ij->i", gaps, gaps)

    return squares


@dataclass(frozen=True, eq=False)
class _OneRow(RawTable):
    @cached_property
    def columns(self) -> list[RawColumn]:
        if self.frame.implementation.is_pandas():
            (cells,) = self.frame.to_native().to_numpy(object).tolist()
        else:
            (cells,) = self.frame.rows()
        # A missing cell would lose its column's type as an object, and a time its nanoseconds.
        return [
            RawColumn.of_objects([cell], label, self.name)
            if type(cell) in (bool, int, float, str) and cell == cell
            else self._read_column(self.frame.get_column(label))
            for label, cell in zip(self.frame.columns, cells, strict=True)
        ]


def by_cell(data: Dataset) -> Dataset:
    """Make one row of a frame quicker to read, and leave other rows as they are.

    Making a series of each cell would take half of the time of an update.
    """
    if type(data) is not RawTable or len(data) > 1 or data.kinds or data.stated:
        return data
    return _OneRow(data.name, data.frame, table=data.table)
