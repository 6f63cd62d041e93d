"""The size of a difference, its uncertainty, and the power to detect it.

With δ the gap between the samples' mean embeddings and Σ their covariances, the biased
MMD² is ‖δ + ε‖², where ε is about normal with covariance S = Σ_X / n + Σ_Y / m. So its

    mean      = ‖δ‖² + tr S,
    variance  = 4 δᵀSδ + 2 tr S²,
    third cumulant = 24 δᵀS²δ + 8 tr S³.

The first term of the variance is the thesis's Theorem 28, part 2; the second is all that
remains under the null.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from .pool import Chunk, Pool
from .witness import Embedding

_GRAM_ROWS = 1024
_MAX_SIZE = 2**40

Gram = Callable[[Chunk, int], Tensor]  # the kernel among the first so many rows


@dataclass(frozen=True)
class Moments:
    """Estimates for two samples. Each array has one axis for each Σ in its product."""

    sizes: np.ndarray
    mmd2: float  # ‖δ‖², unbiased
    along: np.ndarray  # δᵀΣδ / ‖δ‖²
    traces: np.ndarray  # tr Σ
    squares: np.ndarray  # tr ΣΣ'
    cube: Callable[[], float]  # tr (Σ_X + Σ_Y)³, which is costly and only power needs

    @classmethod
    def estimate(cls, embedding: Embedding, pool: Pool) -> "Moments":
        return cls.of(pool.collect(embedding.products(pool)), embedding.gram, pool)

    @classmethod
    def of(cls, products: Sequence[Tensor], gram: Gram, pool: Pool) -> "Moments":
        """Take, for each sample's rows, their mean kernel with each sample and k(z, z)."""
        x, y = (part.cpu().numpy() for part in products)
        sizes = np.array(pool.sizes, float)
        witness = [part[:, 0] - part[:, 1] for part in (x, y)]
        biased = witness[0].mean() - witness[1].mean()
        spreads = np.array([np.mean(x[:, 2] - x[:, 0]), np.mean(y[:, 2] - y[:, 1])])
        traces = spreads * sizes / (sizes - 1)
        variances = np.array([values.var(ddof=1) for values in witness])
        along = variances / biased if biased > 0 else np.zeros(2)
        mmd2 = float(biased - traces @ (1 / sizes))
        squares, cube = _higher_traces(gram, pool)
        if _rests_on_few_rows(x[:, 2], x[:, 0]) or _rests_on_few_rows(y[:, 2], y[:, 1]):
            # Pairs of such rows are too rare to estimate these traces from. We take their
            # upper bounds, which they reach if all the variance is in one direction.
            squares, cube = np.outer(traces, traces), lambda: float(traces.sum() ** 3)
        return cls(sizes, mmd2, along, traces, squares, cube)

    def interval(self) -> tuple[float, float]:
        """Return the values θ ≥ 0 of MMD² that are within 1.96 deviations of the estimate.

        The deviation is that at θ, not at the estimate, as in Wilson's interval. This
        keeps the coverage near the null, where the first-order variance vanishes.
        """
        z2 = stats.norm.ppf(0.975) ** 2
        shares = 1 / self.sizes
        slope, floor = 4 * self.along @ shares, 2 * shares @ self.squares @ shares

        # A very negative estimate would otherwise leave almost no interval.
        estimate = max(self.mmd2, 0.0)
        # The ends are the roots of (θ − estimate)² = z² (slope · θ + floor).
        centre = estimate + z2 * slope / 2
        half = math.sqrt(max(centre**2 - estimate**2 + z2 * floor, 0))
        return max(float(centre - half), 0.0), float(centre + half)

    def standardise(self, mmd2: float) -> float:
        """Express an MMD² as a distance in within-sample standard deviations."""
        within = float(self.traces.mean())
        if not within > 0:
            return math.inf if mmd2 > 0 else 0.0
        return math.sqrt(max(mmd2, 0) / within)

    def power(self, size: float, mmd2: float, alpha: float) -> float:
        """Predict the power with `size` rows a side, by matching three cumulants."""
        if size < 40 and 2 / math.comb(2 * int(size), int(size)) > alpha:
            return 0.0  # there are too few splits to reject
        mmd2, along = max(mmd2, 0) * size, self.along.sum()
        variance, third = 2 * self.squares.sum(), 8 * self.cube()
        if not variance > 0:
            return 1.0 if mmd2 > 0 else 0.0
        threshold = _three_cumulants(0, variance, third).isf(alpha)
        shifted = _three_cumulants(
            mmd2, variance + 4 * mmd2 * along, third + 24 * mmd2 * along**2
        )
        return float(shifted.sf(threshold))

    def required_size(self, power: float, mmd2: float, alpha: float) -> float:
        """Return the fewest rows a side that reach `power`; inf if over a trillion."""
        sizes = range(2, _MAX_SIZE + 1)
        if self.power(_MAX_SIZE, mmd2, alpha) < power:
            return math.inf
        place = bisect_left(sizes, power, key=lambda n: self.power(n, mmd2, alpha))
        return sizes[place]


def _three_cumulants(mean: float, variance: float, third: float) -> stats.rv_continuous:
    return stats.pearson3(max(third, 0) / variance**1.5, mean, math.sqrt(variance))


def _rests_on_few_rows(diagonal: np.ndarray, means: np.ndarray) -> bool:
    """Tell whether a sample's variance comes from rare rows, as that of a rare event does."""
    deviations = diagonal - 2 * means + means.mean()  # each row's, squared
    if not deviations.any():
        return False
    deviations = deviations / np.abs(deviations).max()
    effective = deviations.sum() ** 2 / (deviations @ deviations)
    drawn = _GRAM_ROWS / 2 / len(deviations)
    return bool(effective < 2 if drawn >= 1 else effective * drawn < 20)


def _higher_traces(kernel: Gram, pool: Pool) -> tuple[np.ndarray, Callable[[], float]]:
    """Estimate tr ΣΣ' and tr (Σ_X + Σ_Y)³ from the kernel between distinct rows."""
    index = pool.choose_from_each(_GRAM_ROWS // 2, "moments")
    counts = [len(rows) for rows in index]
    gram = kernel(pool.take(np.concatenate(index)), _GRAM_ROWS)
    halves = [slice(0, counts[0]), slice(counts[0], None)]
    for half in halves:
        # Centre without the diagonal, which dwarfs the rest in many dimensions.
        block = gram[half, half]
        block.diagonal().copy_((block.sum(1) - block.diagonal()) / (len(block) - 1))
    for half in halves:
        gram[half] -= gram[half].mean(0)
        gram[:, half] -= gram[:, half].mean(1, keepdim=True)
    gram.fill_diagonal_(0)
    freedom = np.array(counts) - 1.0
    sums = [[float(gram[a, b].square().sum()) for b in halves] for a in halves]

    @cache
    def cube() -> float:
        scaled = gram / torch.from_numpy(np.repeat(freedom, counts)).to(gram)
        return float(((scaled @ scaled) * scaled.T).sum())

    return np.array(sums) / np.outer(freedom, freedom), cube
