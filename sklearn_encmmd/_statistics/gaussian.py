"""The Gaussian kernel's statistics: exact, or projected on landmarks."""

from collections.abc import Sequence
from functools import partial

from .._backend.encoders import Encoder
from .._backend.pool import Pool
from .._kernels.euclidean import EuclideanKernel
from .base import Statistic
from .gram import GramStatistic
from .readouts import nystroem
from .references import Distances, reference_statistics


def gaussian_statistics(
    encoder: Encoder,
    bandwidths: Sequence[float],
    pool: Pool,
    spectral_filter: str | None = None,
    n_landmarks: int | None = None,
) -> Sequence[Statistic]:
    """Use the whole Gram matrix, or the pilot's first `n_landmarks` rows."""
    if n_landmarks is None:
        return [GramStatistic.learn(encoder, bandwidths, pool)]
    kernel = EuclideanKernel.at(encoder.codes(pool.pilot)[:n_landmarks])
    distances = Distances(encoder, kernel, min(bandwidths) / kernel.unit)
    readout = partial(nystroem, spectral_filter=spectral_filter)
    return reference_statistics(distances, bandwidths, readout, pool)
