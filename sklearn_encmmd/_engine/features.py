"""Statistics of the gap between the samples' mean features."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from .._memory import refuse_if_too_large
from .designs import Design
from .devices import Resources
from .forms import Form
from .pool import Chunk
from .readouts import Readout

FeatureMap = Callable[[Chunk], Tensor]

_COLUMN_BLOCK_VALUES = 2**18


class Summing(ABC):
    """A feature map that can sum its features over units without making each row's."""

    @abstractmethod
    def sums(self, chunk: Chunk, places: np.ndarray) -> Tensor:
        """Take each row's unit, numbered from 0, and return sums (units, features)."""


@dataclass(frozen=True)
class UnitSums:
    """The sum of the features over each unit met so far."""

    units: np.ndarray  # ascending
    sums: Tensor

    @classmethod
    def of(cls, unit_of_row: np.ndarray, features: Tensor) -> "UnitSums":
        if (np.diff(unit_of_row) > 0).all():
            return cls(unit_of_row, features)
        order = unit_of_row.argsort(kind="stable")
        units, starts = np.unique(unit_of_row[order], return_index=True)
        rows, bags = (torch.from_numpy(a).to(features.device) for a in (order, starts))
        # Unlike index_add, this adds in a fixed order on a GPU.
        return cls(units, embedding_bag(rows, features.contiguous(), bags, mode="sum"))

    def merge(self, later: "UnitSums") -> "UnitSums":
        if np.array_equal(self.units, later.units):
            return UnitSums(self.units, self.sums + later.sums)
        units = np.concatenate([self.units, later.units])
        return UnitSums.of(units, torch.cat([self.sums, later.sums]))


@dataclass(frozen=True)
class FeatureStatistic:
    """A `readout` of mean_X φ − mean_Y φ. Time is linear in the rows."""

    names: Sequence[str]
    feature_map: FeatureMap
    centre: Tensor
    readout: Readout
    scale: float = 1.0

    @classmethod
    def learn(
        cls,
        name: str,
        feature_map: FeatureMap,
        pilot: Chunk,
        make_readout: Callable[[Tensor], Readout],
        scale: float = 1.0,
    ) -> Self:
        """Centre the features on the pilot, and fit the readout to them.

        `scale` is a factor that `feature_map` has taken out of the features.
        """
        features = pilot.once(feature_map, lambda: feature_map(pilot))
        # Measured from the first row, the mean of a constant feature is exact.
        centre = features[0] + by_columns(
            lambda block: (features[:, block] - features[0, block]).mean(0),
            features.shape,
        )
        readout = make_readout(features - centre)
        names = [", ".join(filter(None, [name, suffix])) for suffix in readout.names]
        return cls(names, feature_map, centre, readout, scale**readout.degree)

    def features(self, chunk: Chunk) -> Tensor:
        """Return the centred features of a chunk."""
        # Only the pilot keeps its features, as those of all statistics take much memory.
        known = chunk.recall(self.feature_map)
        features = self.feature_map(chunk) if known is None else known
        return features - self.centre if self.centre.any() else features

    def reserve(self, design: Design) -> None:
        refuse_if_too_large(
            3 * 4 * design.n_units * len(self.centre),  # float32, with working copies
            f"{len(self.centre)} features for each of {design.n_units:,} rows",
            "Use calibration='binned', or lower n_references.",
            self.centre.device,
        )

    def summarise(self, chunk: Chunk, units: np.ndarray) -> UnitSums:
        if not isinstance(self.feature_map, Summing) or (np.diff(units) > 0).all():
            return UnitSums.of(units, self.features(chunk))
        present, places = np.unique(units, return_inverse=True)
        sums = self.feature_map.sums(chunk, places)
        sizes = torch.from_numpy(np.bincount(places)).to(sums)
        return UnitSums(present, sums.addr_(sizes, self.centre, alpha=-1))

    def form(self, summary: UnitSums, design: Design, resources: Resources) -> Form:
        return self.readout.form(design.within_pairs(summary.sums))

    def restore(self, values: np.ndarray, n_contrasts: int) -> np.ndarray:
        return values * self.scale


def by_columns(function: Callable[[slice], Tensor], shape: tuple[int, ...]) -> Tensor:
    """Call a function on blocks of a matrix's columns, so that its copies stay small."""
    step = max(1, _COLUMN_BLOCK_VALUES // shape[0])
    first = function(slice(0, step))
    joined = first.new_empty(*first.shape[:-1], shape[1])
    joined[..., :step] = first
    for start in range(step, shape[1], step):
        joined[..., start : start + step] = function(slice(start, start + step))
    return joined
