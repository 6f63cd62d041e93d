"""Statistics as functions of row weights: wᵀKw, for a block of splits at once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

Tile = tuple[slice, slice, Tensor]


class Form(Protocol):
    """One or more statistics of the pool, waiting only for the labels."""

    def evaluate(self, weights: Tensor) -> Tensor:
        """Map weights (B, contrasts, units) to float64 statistics (B, columns)."""


@dataclass(frozen=True)
class FeatureForm:
    """K = ΦΦᵀ, held as the sum of Φ over each unit."""

    sums: Tensor  # (units, features)
    readout: Callable[[Tensor], Tensor]  # squared gaps (B, features) to (B, columns)

    def evaluate(self, weights: Tensor) -> Tensor:
        gaps = (weights @ self.sums).split(max(1, 2**19 // self.sums.shape[1]))
        return torch.cat([self.readout(own.double().square_().sum(1)) for own in gaps])


@dataclass(frozen=True)
class GramForm:
    """Symmetric matrices K = U + Uᵀ, as the tiles of U that are not zero.

    Each tile has shape (matrices, rows, columns).
    """

    tiles: Iterable[Tile]
    unit_of_row: Tensor | None = None  # set if K is over rows, and units are larger

    def evaluate(self, weights: Tensor) -> Tensor:
        flat = weights.flatten(0, 1)
        if self.unit_of_row is not None:
            flat = flat[:, self.unit_of_row]
        total: Tensor | float = 0.0
        for rows, columns, tile in self.tiles:
            products = [flat[:, columns] @ matrix.T for matrix in tile]
            total += torch.stack(
                [p.mul_(flat[:, rows]).sum(1) for p in products], 1
            ).double()
        assert isinstance(total, Tensor)
        return 2 * total.unflatten(0, weights.shape[:2]).sum(1)
