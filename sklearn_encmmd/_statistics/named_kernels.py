"""The fixed kernels by which generative models are scored, summed in tiles."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .._backend.pool import Chunk, Pool
from .._backend.progress import progress
from .._kernels.euclidean import squared_distances

_TILE = 2048


def _kid(a: Tensor, b: Tensor) -> Tensor:
    """(aᵀb / d + 1)³, less 1 (Bińkowski et al., 2018)."""
    products = (a @ b.T).div_(a.shape[1])
    return (products + 3).mul_(products).add_(3).mul_(products)


def _cmmd(a: Tensor, b: Tensor) -> Tensor:
    """1000 · exp(−‖a − b‖² / 2σ²) at σ = 10, less 1000 (Jayasumana et al., 2024)."""
    origin = b[0]
    return squared_distances(a - origin, b - origin).div_(-200).expm1_().mul_(1000)


@dataclass(frozen=True)
class NamedKernel:
    """A kernel between the rows themselves, up to a constant."""

    function: Callable[[Tensor, Tensor], Tensor]

    def gram(self, chunk: Chunk, count: int) -> Tensor:
        rows = torch.from_numpy(chunk.rows[:count]).double()
        return self.function(rows, rows)

    def means(self, pool: Pool) -> list[Tensor]:
        """Return, for each sample's rows, their mean kernel with each sample and k(z, z).

        Each pair is computed once, and only two tiles of rows are in memory at a time.
        """
        tiles = [
            (label, np.arange(start, min(start + _TILE, pool.starts[label + 1])))
            for label in range(len(pool.sizes))
            for start in range(pool.starts[label], pool.starts[label + 1], _TILE)
        ]
        sums = torch.zeros(len(pool), len(pool.sizes) + 1, dtype=torch.float64)
        places = progress(
            range(len(tiles)), len(tiles), "Kernel", pool.resources.verbose
        )
        for place in places:
            label, index = tiles[place]
            rows = torch.from_numpy(pool.take(index).rows)
            for other, columns in tiles[place:]:
                values = self.function(rows, torch.from_numpy(pool.take(columns).rows))
                sums[index, other] += values.sum(1)
                if columns is index:
                    sums[index, -1] = values.diagonal().double()
                else:
                    sums[columns, label] += values.sum(0)
        # The interval needs the cubes of these sums, even where they are in float64.
        if not (sums.abs() < torch.finfo(torch.float32).max).all():
            raise ValueError("The kernel overflowed. Pass embeddings of order one.")
        return list((sums / sums.new_tensor([*pool.sizes, 1])).split(pool.sizes))


NAMED_KERNELS = {"kid": NamedKernel(_kid), "cmmd": NamedKernel(_cmmd)}
