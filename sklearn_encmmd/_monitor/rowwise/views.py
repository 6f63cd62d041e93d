"""Prepare any view. Kernels and columns are here, and what is unknown stays in torch."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..._encoders.modules import ModuleEncoder
from ..._encoders.networks import ScaledEncoder
from ..._encoders.scores import Components, Leading, Level, Standardised
from ..._engine.anisotropic import JacobianKernel
from ..._engine.codes import Encoder
from ..._engine.kernels import EuclideanKernel
from ..._engine.pool import Chunk
from ..._engine.references import Distances, Mollified
from ..._members.edges import Edges
from ..._members.summaries import ReconstructionError, Summaries
from ..._torch_modes import full_precision
from ..scores import KernelScores
from . import Row, RowFunction, autoencoder, images

_MAX_JACOBIAN_VALUES = 2**19  # beyond this, the arithmetic outweighs the calls


def prepare(view: Encoder) -> RowFunction:
    """Prepare `view.codes` for one row."""
    match view:
        case KernelScores():
            return _kernel_scores(view)
        case Standardised():
            mean, deviation = view.mean.numpy(), view.deviation.numpy()
            return lambda row: ((row.values - mean) / deviation).astype(np.float32)
        case Leading(source=source, count=count):
            codes = prepare(source)
            return lambda row: codes(row)[:count]
        case Level(scores=source):
            codes = prepare(source)
            return lambda row: codes(row).mean(keepdims=True)
        case Components(source=source):
            codes, mean, axes = prepare(source), view.mean.numpy(), view.axes.numpy()
            return lambda row: (codes(row) - mean) @ axes
        case Edges():
            return images.edges(view)
        case Summaries():
            return images.summaries(view)
        case ModuleEncoder(module=ScaledEncoder() as module, examples=None):
            encode = autoencoder.encoder(module)
            return lambda row: encode(row)[1]
        case ReconstructionError():
            return autoencoder.reconstruction_error(view)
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
    codes, origin = prepare(distances.encoder), kernel.frame.origin.numpy()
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
