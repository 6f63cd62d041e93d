"""A statistic's kernel between single rows, in float64 and up to a constant."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from .._backend.pool import Chunk, Pool
from .._designs.design import Design
from .._kernels.euclidean import squared_distances
from .base import Statistic, summarise_pool
from .features import FeatureStatistic
from .gram import GramStatistic

MAX_GRAM_ROWS = 2048

RowFunction = Callable[[Chunk], Tensor]


class Embedding(Protocol):
    def gram(self, chunk: Chunk, count: int) -> Tensor:
        """Return the kernel among a chunk's first `count` rows."""

    def products(self, pool: Pool) -> RowFunction:
        """Map rows z to their mean kernel with each sample, then k(z, z)."""

    def witness(self, pool: Pool, means: Tensor | None) -> RowFunction:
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
    gram = embedding.gram(pilot, MAX_GRAM_ROWS)
    gram -= gram.mean(0)
    gram -= gram.mean(1, keepdim=True)
    return torch.linalg.eigvalsh(gram).flip(0).clamp_min(0).cpu().numpy() / (
        len(gram) - 1
    )


@dataclass(frozen=True)
class _Features:
    statistic: FeatureStatistic
    column: int

    @property
    def filters(self) -> Tensor:
        return self.statistic.scale * self.statistic.readout.filters[:, self.column]

    def features(self, filters: Tensor, chunk: Chunk) -> Tensor:
        return (
            self.statistic.readout.rotate(self.statistic.features(chunk))
            * filters.sqrt()
        )

    def gram(self, chunk: Chunk, count: int) -> Tensor:
        features = self.features(self.filters, chunk)[:count]
        return features @ features.T

    def products(self, pool: Pool) -> RowFunction:
        design = Design.of_samples(pool.arrange(pool.labels))
        (summary,) = summarise_pool([self.statistic], pool, design)
        sums = self.statistic.readout.rotate(summary.sums).double()
        means = sums / sums.new_tensor(pool.sizes)[:, None]
        filters = self._filters_at(means)
        return partial(self._products, filters, means * filters.sqrt())

    def witness(self, pool: Pool, means: Tensor | None) -> RowFunction:
        assert means is not None
        direction = self._filters_at(means.double()) * (means[0] - means[1])
        basis = self.statistic.readout.basis
        return partial(
            self._along, direction if basis is None else basis.double() @ direction
        )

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
        return torch.cat(
            [features @ means.T, features.square().sum(1, keepdim=True)], 1
        )


@dataclass(frozen=True)
class _Gaussian:
    """The kernel less 1, which keeps its digits at any bandwidth."""

    statistic: GramStatistic
    sigma: float

    def gram(self, chunk: Chunk, count: int) -> Tensor:
        codes = self._codes(chunk)[:count]
        return self._kernel(codes, codes).fill_diagonal_(0)

    def products(self, pool: Pool) -> RowFunction:
        return partial(self._products, pool.collect(self._codes))

    def witness(self, pool: Pool, means: Tensor | None) -> RowFunction:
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
