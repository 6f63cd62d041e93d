"""Cheng, Cloninger and Coifman's covariance field, from local PCA."""

import torch
from torch import Tensor

from .euclidean import Frame, squared_distances

MAX_COMPONENTS = 16
_MAX_NEIGHBOURS = 100


def local_whitening(points: Tensor, codes: Tensor) -> Tensor:
    """Return a map A(r) for each point, with A(r)ᵀA(r) = (Σ(r) + εI)⁻¹.

    Σ(r) is the covariance of the tenth of `codes` nearest r, within their leading
    principal components: neighbourhoods are too small to estimate more.
    """
    frame = Frame.around(codes)
    points, codes = frame(points), frame(codes)
    if codes.shape[1] > MAX_COMPONENTS:
        axes = leading_axes(codes - codes.mean(0), MAX_COMPONENTS)
    else:
        axes = torch.eye(codes.shape[1], dtype=codes.dtype, device=codes.device)
    points, codes = points @ axes, codes @ axes

    width = codes.shape[1]
    count = min(len(codes), max(2 * width + 4, min(len(codes) // 10, _MAX_NEIGHBOURS)))
    neighbours = codes[
        squared_distances(points, codes).topk(count, largest=False).indices
    ]
    neighbours = neighbours - neighbours.mean(1, keepdim=True)
    variances, directions = torch.linalg.eigh(neighbours.mT @ neighbours / count)
    size = variances.mean(1, keepdim=True)
    # Neighbours that are all the same row have no spread of their own.
    size = size.clamp_min(1e-3 * float(size.median()) or 1e-3)
    spreads = (variances.clamp_min(0) + 0.01 * width * size).sqrt()
    return (directions / spreads[:, None]).mT @ axes.T / frame.unit


def leading_axes(centred: Tensor, count: int) -> Tensor:
    """Return orthonormal columns near the leading principal axes, by subspace iteration."""
    count = min(count, *centred.shape)
    generator = torch.Generator().manual_seed(0)
    size = (len(centred), min(count + 8, *centred.shape))
    scores = torch.randn(size, generator=generator, dtype=centred.dtype).to(
        centred.device
    )
    for _ in range(3):
        axes = torch.linalg.qr(centred.T @ scores).Q
        scores = centred @ axes
    return axes @ torch.linalg.eigh(scores.T @ scores).eigenvectors.flip(1)[:, :count]
