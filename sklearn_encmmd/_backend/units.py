"""The rows of a chunk, gathered by the units that are permuted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Units:
    """Which unit each row belongs to."""

    ids: np.ndarray  # of the units that have rows here, ascending
    places: np.ndarray  # of each row's unit in `ids`

    @classmethod
    def of(cls, unit_of_row: np.ndarray) -> "Units":
        return cls(*np.unique(unit_of_row, return_inverse=True))

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.places)

    @cached_property
    def _bags(self) -> tuple[np.ndarray, np.ndarray]:
        return self.places.argsort(kind="stable"), self.sizes.cumsum() - self.sizes

    def sum(self, features: Tensor) -> Tensor:
        """Add up the rows of each unit."""
        order, starts = (
            torch.from_numpy(own).to(features.device) for own in self._bags
        )
        return torch.nn.functional.embedding_bag(
            order, features.contiguous(), starts, mode="sum"
        )

    def sum_of_products(self, left: Tensor, right: Tensor) -> Tensor:
        """Add up the outer products of each unit's rows, without forming them."""
        if len(self.ids) * self.sizes.max() > 8 * len(left):  # too uneven to pad
            products = left[:, :, None] * right[:, None]
            return self.sum(products.flatten(1)).unflatten(1, products.shape[1:])
        order, starts = self._bags
        slots = np.arange(self.sizes.max())
        index = order.take(starts[:, None] + slots, mode="clip")
        index[slots >= self.sizes[:, None]] = len(left)  # a row of zeros
        places = torch.from_numpy(index.ravel()).to(left.device)
        a, b = (
            torch.nn.functional.pad(own, (0, 0, 0, 1))
            .index_select(0, places)
            .unflatten(0, index.shape)
            for own in (left, right)
        )
        return a.mT @ b
