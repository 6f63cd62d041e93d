"""The Gaussian profile exp(−d² / 2σ²), at any bandwidth, in float32."""

import math
from dataclasses import dataclass

from torch import Tensor

# 2⁻⁵⁸ is negligible, and far above the subnormals that slow products 100-fold.
_REACH = 58.0
_FLATTEST = 1e-12


@dataclass(frozen=True)
class Affinity:
    """exp(−d² / 2σ²) = `level` + `scale` · self(d²), with self(d²) of order one.

    A narrow kernel would underflow, so its largest value is factored out. A wide one
    would round to 1, so we take away the 1, which weights that sum to zero ignore.
    """

    rate: float
    nearest: float
    level: float
    scale: float
    stretch: float = 1.0

    @classmethod
    def at(cls, sigma: float, typical: float, nearest: float = 0.0) -> "Affinity":
        """Suit squared distances that are about `typical`, and at least `nearest`."""
        sigma = min(max(sigma, 1e-15), 1e100)
        rate = 0.5 / sigma**2
        exponent = rate * typical
        if not 0 < exponent < 0.1:
            nearest = nearest if rate * nearest > 5 else 0.0
            return cls(rate, nearest, 0.0, math.exp(-rate * nearest))
        # Beyond _FLATTEST the profile is a straight line, and only its slope changes.
        flat = max(exponent, _FLATTEST)
        return cls(flat / typical, 0.0, 1.0, exponent, 1 / flat)

    def __call__(self, squares: Tensor, overwrite: bool = False) -> Tensor:
        if self.nearest:
            squares, overwrite = squares - self.nearest, True
        # Powers of two are three times as quick as those of e.
        rate = -self.rate if self.level else -self.rate / math.log(2)
        exponents = squares.mul_(rate) if overwrite else squares * rate
        exponents = exponents.clamp_(-_REACH, _REACH).float()
        if self.level:
            return exponents.expm1_().mul_(self.stretch)
        return exponents.exp2_()
