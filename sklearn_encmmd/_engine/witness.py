"""A statistic's kernel between single rows, and the witness that it gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from ..mmd import squared_distances
from .comparison import Comparison, Outcome
from .designs import Design
from .features import FeatureMap, FeatureStatistic
from .forms import Statistic, summarise_pool
from .gram import GramStatistic
from .pool import Chunk, Pool

_MAX_GRAM_ROWS = 2048
_MAX_MEMBERS = 3  # that a witness mixes


class Embedding(Protocol):
    """The kernel k(z, z') of which a statistic is the MMD²."""

    def gram(self, chunk: Chunk, count: int) -> Tensor:
        """Return the kernel among a chunk's first `count` rows."""

    def products(self, pool: Pool) -> FeatureMap:
        """Map rows z to their mean kernel with each sample, then k(z, z)."""

    def witness(self, pool: Pool, means: Tensor | None) -> FeatureMap:
        """Map rows to their mean kernel with X less that with Y. `means` are of features."""


def embed(statistic: Statistic, column: int = 0) -> Embedding:
    if isinstance(statistic, GramStatistic):
        return _Gaussian(statistic, statistic.sigmas[column])
    assert isinstance(statistic, FeatureStatistic)
    return _Features(statistic, column)


def spectrum(embedding: Embedding, pilot: Chunk) -> np.ndarray:
    """Return the centred kernel's eigenvalues, descending (the thesis's Definition 25)."""
    if isinstance(embedding, _Features):  # the same non-zero values, for far less work
        features = embedding.features(embedding.filters, pilot)
        values = torch.linalg.svdvals(features - features.mean(0)).square()
        return values.cpu().numpy() / (len(features) - 1)
    gram = embedding.gram(pilot, _MAX_GRAM_ROWS)
    gram -= gram.mean(0)
    gram -= gram.mean(1, keepdim=True)
    values = torch.linalg.eigvalsh(gram).flip(0).clamp_min(0)
    return values.cpu().numpy() / (len(gram) - 1)


@dataclass(frozen=True)
class _Features:
    """The dot product of a statistic's features, weighed by one of its filters."""

    statistic: FeatureStatistic
    column: int

    @property
    def filters(self) -> Tensor:
        return self.statistic.scale * self.statistic.readout.filters[:, self.column]

    def features(self, filters: Tensor, chunk: Chunk) -> Tensor:
        rotated = self.statistic.readout.rotate(self.statistic.features(chunk))
        return rotated * filters.sqrt()

    def gram(self, chunk: Chunk, count: int) -> Tensor:
        features = self.features(self.filters, chunk)[:count]
        return features @ features.T

    def products(self, pool: Pool) -> FeatureMap:
        design = Design.of_samples(pool.arrange(pool.labels))
        (summary,) = summarise_pool([self.statistic], pool, design)
        sums = self.statistic.readout.rotate(summary.sums).double()
        means = sums / sums.new_tensor(pool.sizes)[:, None]
        filters = self._filters_at(means)
        return partial(self._products, filters, means * filters.sqrt())

    def witness(self, pool: Pool, means: Tensor | None) -> FeatureMap:
        assert means is not None
        direction = self._filters_at(means.double()) * (means[0] - means[1])
        if (basis := self.statistic.readout.basis) is not None:
            direction = basis.double() @ direction
        return partial(self._along, direction)

    def _along(self, direction: Tensor, chunk: Chunk) -> Tensor:
        return self.statistic.features(chunk).double() @ direction

    def _filters_at(self, means: Tensor) -> Tensor:
        if not self.statistic.readout.largest:
            return self.filters
        terms = self.filters * means.var(0)
        # The largest term alone would ignore its near equals.
        return self.filters * (terms >= terms.max() / 2)

    def _products(self, filters: Tensor, means: Tensor, chunk: Chunk) -> Tensor:
        features = self.features(filters, chunk)
        diagonal = features.square().sum(1, keepdim=True)
        return torch.cat([features @ means.T, diagonal], 1)


@dataclass(frozen=True)
class _Gaussian:
    """The kernel less 1, which keeps its digits at any bandwidth."""

    statistic: GramStatistic
    sigma: float

    def gram(self, chunk: Chunk, count: int) -> Tensor:
        codes = self._codes(chunk)[:count]
        return self._kernel(codes, codes).fill_diagonal_(0)

    def products(self, pool: Pool) -> FeatureMap:
        return partial(self._products, pool.collect(self._codes))

    def witness(self, pool: Pool, means: Tensor | None) -> FeatureMap:
        return partial(self._gap, pool.collect(self._codes))

    def _gap(self, samples: list[Tensor], chunk: Chunk) -> Tensor:
        products = self._products(samples, chunk)
        return products[:, 0] - products[:, 1]

    def _codes(self, chunk: Chunk) -> Tensor:
        return self.statistic.frame(self.statistic.encoder.codes(chunk))

    def _kernel(self, a: Tensor, b: Tensor) -> Tensor:
        return squared_distances(a, b).div_(self.sigma).div_(-2 * self.sigma).expm1_()

    def _products(self, samples: list[Tensor], chunk: Chunk) -> Tensor:
        codes = self._codes(chunk)
        products = codes.new_zeros(len(codes), len(samples) + 1)
        for i, sample in enumerate(samples):
            for block in sample.split(512):
                products[:, i] += self._kernel(codes, block).sum(1) / len(sample)
        return products


@dataclass(frozen=True)
class Witness:
    """Σ weight · (mean_X k(z, ·) − mean_Y k(z, ·)), over one or a few kernels."""

    parts: Sequence[FeatureMap]
    weights: Sequence[float]

    @classmethod
    def of(cls, comparison: Comparison) -> "Witness":
        outcome, pool = comparison.outcome, comparison.pool
        singles = [part.strongest() for part in _strongest_parts(outcome)]
        parts = [embed(*o.source).witness(pool, o.means) for o in singles if o.source]
        if not outcome.parts:
            return cls(parts, [1.0])
        # Members have unrelated units, so each is scaled to a deviation of 1.
        deviations = [float(part(pool.pilot).std()) for part in parts]
        return cls(parts, [1 / (len(parts) * (d or 1.0)) for d in deviations])

    def __call__(self, chunk: Chunk) -> Tensor:
        values = torch.stack([part(chunk) for part in self.parts], 1)
        return values @ values.new_tensor(self.weights)


def _strongest_parts(outcome: Outcome) -> list[Outcome]:
    """List the few members that have at least half the evidence of the strongest."""
    if not outcome.parts:
        return [outcome]
    evidence = np.array([values[0] for values in outcome.evidence])
    order = np.argsort(-evidence)[:_MAX_MEMBERS]
    floor = evidence.max() - abs(evidence.max()) / 2
    return [outcome.parts[i] for i in order if evidence[i] >= floor]
