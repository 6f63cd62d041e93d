"""Statistics of the gap between the samples' mean features."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from .._backend.blocks import by_columns
from .._backend.device import Resources, refuse_if_too_large
from .._backend.forms import FeatureForm, Form
from .._backend.pool import Chunk
from .._backend.units import Units
from .._designs.design import Design
from .readouts import Readout, largest_of

FeatureMap = Callable[[Chunk], Tensor]


class Summing(ABC):
    """A feature map that can sum its features over units without making each row's."""

    @abstractmethod
    def sums(self, chunk: Chunk, units: Units) -> Tensor: ...


@dataclass(frozen=True)
class UnitSums:
    """The sum of the features over each unit met so far."""

    units: np.ndarray
    sums: Tensor

    @classmethod
    def of(cls, units: np.ndarray, features: Tensor) -> "UnitSums":
        if (np.diff(units) > 0).all():
            return cls(units, features)
        gathered = Units.of(units)
        return cls(gathered.ids, gathered.sum(features))

    def merge(self, later: "UnitSums") -> "UnitSums":
        if np.array_equal(self.units, later.units):
            return UnitSums(self.units, self.sums + later.sums)
        if self.units[-1] == later.units[0]:  # one unit was cut between two chunks
            sums = torch.cat([self.sums, later.sums[1:]])
            sums[len(self.units) - 1] += later.sums[0]
            return UnitSums(np.concatenate([self.units, later.units[1:]]), sums)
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
        names = [", ".join(filter(None, [name, own])) for own in readout.names]
        return cls(names, feature_map, centre, readout, scale**readout.degree)

    @classmethod
    def uncentred(cls, name: str, feature_map: FeatureMap, pilot: Chunk) -> Self:
        """Scan features that are of order one already, without keeping a copy of them."""
        features = feature_map(pilot)
        variances = by_columns(
            lambda block: features[:, block].double().var(0), features.shape
        )
        return cls(
            [f"{name}, max"],
            feature_map,
            features.new_zeros(len(variances)),
            largest_of(variances),
        )

    def features(self, chunk: Chunk) -> Tensor:
        """Return the centred features of a chunk."""
        # Only the pilot remembers: other chunks would hold every statistic's features.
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
        if (np.diff(units) > 0).all():
            return UnitSums(units, self.features(chunk))
        gathered = chunk.once(units.tobytes(), lambda: Units.of(units))
        if not isinstance(self.feature_map, Summing):
            return UnitSums(gathered.ids, gathered.sum(self.features(chunk)))
        sums = self.feature_map.sums(chunk, gathered)
        sizes = torch.from_numpy(gathered.sizes).to(sums)
        return UnitSums(gathered.ids, sums.addr_(sizes, self.centre, alpha=-1))

    def form(self, summary: UnitSums, design: Design, resources: Resources) -> Form:
        return FeatureForm(self.readout.rotate(summary.sums), self.readout)

    def restore(self, values: np.ndarray, n_contrasts: int) -> np.ndarray:
        return values * self.scale
