"""The limiting null, Σ λᵢ χ²: the thesis's Corollary 29."""

import math

import numpy as np
from scipy import optimize, special

from .designs import Design
from .forms import Statistic, build_forms
from .pool import Pool
from .witness import embed, spectrum


def calibrate(
    statistic: Statistic, pool: Pool, n_draws: int, alpha: float
) -> tuple[float, float, float, np.ndarray]:
    """Return the sum of squares between samples, its p-value, threshold and draws."""
    design = Design.of_samples(pool.arrange(pool.labels))
    (form,) = build_forms([statistic], pool, design)
    weights = design.contrasts(design.labels[None], pool.resources.device)
    freedom = design.n_samples - 1
    observed = statistic.restore(form.evaluate(weights).cpu().numpy(), freedom).item()
    eigenvalues = spectrum(embed(statistic), pool.pilot)
    if not eigenvalues[0] > 0 or (pool.pilot.rows == pool.pilot.rows[0]).all():
        return observed, 1.0, math.inf, np.zeros(n_draws)
    limit = ChiSquareMixture(eigenvalues, freedom)
    draws = limit.draw(n_draws, pool.seed.rng("asymptotic"))
    return observed, limit.survival(observed), limit.threshold(alpha), draws


class ChiSquareMixture:
    """Σ λᵢ χ²(freedom), with tails by the saddlepoint approximation (Kuonen, 1999).

    Its relative error stays bounded however far out the tail is.
    """

    def __init__(self, eigenvalues: np.ndarray, freedom: int):
        self.largest = float(eigenvalues.max())
        self.weights = eigenvalues[eigenvalues > 1e-12 * self.largest] / self.largest
        self.freedom = freedom

    def survival(self, value: float) -> float:
        """Return P(sum ≥ value), never 0."""
        x, weights, freedom = value / self.largest, self.weights, self.freedom
        mean = freedom * weights.sum()
        if x < 1e-9 * mean:
            return 1.0
        if abs(x - mean) < 1e-4 * mean:  # the formula is 0 / 0 at the mean
            below, above = (self.survival(f * value) for f in (0.999, 1.001))
            return (below + above) / 2

        def slope(t: float) -> float:
            return freedom * (weights / (1 - 2 * t * weights)).sum() - x

        t = optimize.brentq(slope, -freedom * len(weights) / x, 0.5 - freedom / (4 * x))
        cumulant = -freedom / 2 * np.log1p(-2 * t * weights).sum()
        curvature = 2 * freedom * ((weights / (1 - 2 * t * weights)) ** 2).sum()
        w = math.copysign(math.sqrt(2 * (t * x - cumulant)), t)
        z = w + math.log(t * math.sqrt(curvature) / w) / w
        return max(float(special.ndtr(-z)), float(np.finfo(float).tiny))

    def threshold(self, alpha: float) -> float:
        """Return the value whose survival probability is `alpha`."""
        high = self.largest * 4 * (self.freedom * self.weights.sum() - math.log(alpha))
        share = optimize.brentq(lambda f: self.survival(f * high) - alpha, 0, 1)
        return float(share * high)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Simulate the sum, for pictures."""
        draws = np.zeros(count)
        for weight in self.weights:
            draws += weight * rng.chisquare(self.freedom, count)
        return self.largest * draws
