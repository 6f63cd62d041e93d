"""A fitted kernel, apart from the test that it belongs to."""

from dataclasses import dataclass

import numpy as np

from .._backend.encoders import Encoder
from .._backend.pool import Chunk, Pool
from .._kernels.bandwidth import median_bandwidth
from .._kernels.euclidean import EuclideanKernel
from .base import Statistic
from .gram import GramStatistic
from .readouts import mean_square
from .references import Distances, reference_statistics


@dataclass(frozen=True)
class FittedKernel:
    """A test's kernel by itself, from which explanations and monitors are made."""

    distances: Distances
    bandwidths: list[float]
    points: np.ndarray  # the reference points, in the shape of the rows
    pairwise: bool  # whether it joins rows to each other, rather than to the points

    @classmethod
    def stand_in(
        cls, encoder: Encoder, chunk: Chunk, shape: tuple[int, ...]
    ) -> "FittedKernel":
        """Make a kernel at the median bandwidth, for a test that has none of its own."""
        codes = encoder.codes(chunk)
        kernel = EuclideanKernel.at(codes[:128])
        sigma = median_bandwidth(kernel(codes[:512], 0.0))
        points = chunk.rows[:128].reshape(-1, *shape)
        return cls(
            Distances(encoder, kernel, sigma), [sigma * kernel.unit], points, False
        )

    def plain_statistic(self, pool: Pool) -> Statistic:
        """Return the unfiltered MMD² at the widest bandwidth."""
        widest = [max(self.bandwidths)]
        if self.pairwise:
            return GramStatistic.learn(self.distances.encoder, widest, pool)
        return reference_statistics(self.distances, widest, mean_square, pool)[0]
