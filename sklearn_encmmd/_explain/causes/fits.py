"""The simplest change that turns one sample's sorted numbers into the other's."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

_SHARES = special.expit(np.r_[np.linspace(-4, 4, 33), -9:-4, 5:10])
_PLACES = np.linspace(0.05, 0.95, 19)
# Changes of unit that are large enough to be told from a longer tail when few rows have them.
_UNITS = np.array([10, 60, 100, 1000, 3600, 1e4, 1e6, 1e9])
_UNITS = np.r_[_UNITS, 1 / _UNITS, -1]
CHANCE = 2.5  # the misfit that two samples of one distribution seldom exceed


class Fit(NamedTuple):
    kind: str
    amount: float  # the factor, the addend, or the value at which the numbers stop
    share: float = 1.0  # of the numbers that were changed


@dataclass(frozen=True)
class Curves:
    """Two distribution functions, compared at cuts between the second sample's values."""

    x: np.ndarray
    cuts: np.ndarray
    target: np.ndarray
    variance: float  # of a gap between the two, but for the factor F (1 − F)

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, noise: float) -> "Curves":
        wanted = np.r_[_at(x, _SHARES), _at(y, _SHARES)]
        # A cut that is halfway between two values is not moved by their rounding.
        places = y.searchsorted(wanted, "right")
        is_inner = (places > 0) & (places < len(y))
        halfway = y[places - 1] / 2 + y[places.clip(max=len(y) - 1)] / 2
        cuts = np.where(is_inner, halfway, wanted)
        variance = noise * (1 / len(x) + 1 / len(y))
        return cls(x, cuts, y.searchsorted(cuts, "right") / len(y), variance)

    def moved(
        self, factor: np.ndarray | float = 1, addend: np.ndarray | float = 0
    ) -> np.ndarray:
        """Return the distribution function of factor * x + addend, for each pair of them."""
        factor, addend = np.reshape(factor, (-1, 1)), np.reshape(addend, (-1, 1))
        with np.errstate(all="ignore"):
            before = (self.cuts - addend) / factor
        below = self.x.searchsorted(before, "right") / len(self.x)
        return np.where(factor > 0, below, 1 - below)

    def weights(self, curves: np.ndarray) -> np.ndarray:
        mean = (curves + self.target) / 2
        return 1 / (self.variance * (mean * (1 - mean) + self.variance / 4))

    def misfit(self, curves: np.ndarray) -> np.ndarray:
        """Return the mean χ² over the cuts, much as Anderson and Darling's statistic is."""
        return np.mean((curves - self.target) ** 2 * self.weights(curves), -1)


def misfit(x: np.ndarray, y: np.ndarray, noise: float) -> float:
    if not (len(x) and len(y)):
        return 0.0
    curves = Curves.of(x, y, noise)
    return float(curves.misfit(curves.moved())[0])


@np.errstate(all="ignore")
def best_fit(x: np.ndarray, y: np.ndarray, noise: float, has_zero: bool) -> Fit | None:
    """Return the change that leaves the least misfit for its complexity, if little is left.

    Only numbers on a scale that `has_zero`, unlike dates, can have been multiplied.
    """
    curves, before = Curves.of(x, y, noise), misfit(x, y, noise)
    found = []
    for fits, moved, cost in _candidates(curves, x, y, has_zero):
        if len(fits):
            misfits = curves.misfit(moved)
            # Of the amounts that fit about as well as the best, the roundest is reported.
            digits = np.array([_digits(fit.amount) for fit in fits])
            i = int(np.argmin(misfits + 0.3 * digits))
            cost = cost * (1 + before / 100) + 0.15 * digits[i]
            found.append((misfits.min() + cost, misfits[i], fits[i]))
    _, after, fit = min(found, key=lambda each: each[0])
    allowed = max(CHANCE, before / (12 if fit.share == 1 else 50))
    return fit if after < min(allowed, before - 1, before / 2) else None


def _candidates(
    curves: Curves, x: np.ndarray, y: np.ndarray, has_zero: bool
) -> Iterator[tuple[list[Fit], np.ndarray, float]]:
    """Yield kinds of change, each with its amounts, their curves, and its complexity."""
    old, new, same = _at(x, _PLACES), _at(y, _PLACES), curves.moved()
    addends = _around(new - old)
    yield [Fit("shifted", a) for a in addends], curves.moved(1, addends), 0.1
    ratios = _around(new / old)
    widths = _around(((new - new[::-1]) / (old - old[::-1]))[:7])
    widths = widths[widths > 0]
    for centre in (old[9] + new[9]) / 2, (old.mean() + new.mean()) / 2:
        moved = curves.moved(widths, centre * (1 - widths))
        yield [Fit("spread", width) for width in widths], moved, 0.3
    for end, kept in (y[-1], x <= y[-1]), (y[0], x >= y[0]):
        if kept.any():
            moved = x[kept].searchsorted(curves.cuts, "right") / kept.sum()
            yield [Fit("cut off", end)], moved[None], -0.8
    if has_zero:
        factors = np.r_[ratios[ratios > 0], _UNITS]
        yield [Fit("scaled", factor) for factor in factors], curves.moved(factors), 0.0
        # A few rows in another unit must stand apart from the others to be told from a tail.
        low, high = _at(x, np.array([0.01, 0.99]))
        changed = _UNITS[:, None] * old[old != 0]
        is_in_y = (y[0] <= changed) & (changed <= y[-1])
        is_apart = is_in_y & ((changed < low) | (changed > high))
        units = _UNITS[is_apart.sum(1) > changed.shape[1] / 5]
        steps, weights = curves.moved(units) - same, curves.weights(same)
        shares = (steps * weights) @ (curves.target - same[0])
        shares = (shares / ((steps**2 * weights).sum(1) + 1e-12)).clip(0, 1)
        fits = [Fit("scaled", *each) for each in zip(units, shares, strict=True)]
        yield fits, same + shares[:, None] * steps, 0.6


@np.errstate(all="ignore")
def exact_fit(x: np.ndarray, y: np.ndarray, has_zero: bool) -> Fit | None:
    """Find the addend or factor that takes X's repeated values to Y's, which X lacks."""
    (old, n_old), (new, n_new) = (np.unique(v, return_counts=True) for v in (x, y))

    def matched(values: np.ndarray) -> float:
        places = values.searchsorted(new - 1e-9 * np.abs(new)).clip(max=len(old) - 1)
        return float(n_new[np.isclose(values[places], new, 1e-9, 0)].sum() / len(y))

    if 2 * len(old) > len(x) or matched(old) > 0.4:
        return None
    # Where all values are about as common, only the ends show which became which.
    a = old[np.r_[np.argsort(-n_old)[:4], 0, -1], None]
    b = new[np.r_[np.argsort(-n_new)[:4], 0, -1]]
    fits = [(Fit("shifted", d), old + d) for d in np.unique(b - a)]
    factors = np.unique(b / a) if has_zero else ()
    fits += [(Fit("scaled", k), old * k) for k in factors if 0 < k < np.inf]
    fit, moved = max(fits, key=lambda f: matched(f[1]) - _digits(f[0].amount) / 1e3)
    is_exact = matched(moved) > 0.8 and misfit(np.repeat(moved, n_old), y, 1) < 20
    return fit if is_exact else None


def _at(ordered: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return ordered[(shares * len(ordered)).astype(int)]


def _around(estimates: np.ndarray) -> np.ndarray:
    """List amounts that span some estimates, each written with one to four digits."""
    estimates = estimates[np.isfinite(estimates)]
    if not len(estimates):
        return estimates
    low, high = np.quantile(estimates, [0.1, 0.9])
    spanned = np.r_[np.linspace(low, high, 15), estimates].tolist()
    return np.unique([float(f"{v:.{d}g}") for v in spanned for d in (1, 2, 3, 4)])


def _digits(amount: float) -> int:
    """Count the significant digits, of which a power of ten has none."""
    digits = f"{abs(amount):.8e}".partition("e")[0].replace(".", "").rstrip("0")
    return len(digits) - (digits == "1")
