"""Ways to turn the gap δ between mean features into statistics."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .forms import AffinityForm, FeatureForm, Form

_RIDGES = (1e-1, 1e-3)
_RANKS = (4, 16, 64)


@dataclass(frozen=True)
class Readout:
    """Σⱼ wⱼ (δᵀvⱼ)², for each column w of `filters`; or the largest term of it.

    The vⱼ are the columns of `basis`, or the features themselves.
    """

    names: Sequence[str]
    filters: Tensor  # (directions, statistics), float64
    basis: Tensor | None = None
    largest: bool = False
    degree: int = 0  # scaling the features by c scales the statistic by c**degree

    def rotate(self, features: Tensor) -> Tensor:
        return features if self.basis is None else features @ self.basis

    def __call__(self, squares: Tensor) -> Tensor:
        if self.largest:
            return (squares[:, :, None] * self.filters).amax(1)
        return squares @ self.filters

    def form(self, sums: Tensor) -> Form:
        return FeatureForm(self.rotate(sums), self)


class _MeanSquare(Readout):
    """Equal filters, for which the splits are evaluated by the thesis's own function."""

    def form(self, sums: Tensor) -> Form:
        return AffinityForm(sums)


def mean_square(features: Tensor) -> Readout:
    """‖δ‖² / R: the thesis's Algorithm 1."""
    width = features.shape[1]
    filters = features.new_ones(width, 1, dtype=torch.float64) / width
    return _MeanSquare([""], filters, degree=2)


def ridge(features: Tensor, ridges: Sequence[float] = _RIDGES) -> Readout:
    """δᵀ(C + λ·λ_max·I)⁻¹δ, with C the features' covariance, for each λ."""
    variances, basis = principal_axes(features)
    floors = variances.new_tensor(ridges) * (float(variances[0]) or 1.0)
    names = [f"ridge={value:g}" for value in ridges]
    return Readout(names, 1 / (variances[:, None] + floors), basis)


def truncate(features: Tensor) -> Readout:
    """δᵀC⁻¹δ within the leading eigenvectors of C, for several ranks."""
    variances, basis = principal_axes(features)
    usable = max(1, int((variances > 1e-6 * variances[0]).sum()))
    ranks = sorted({min(rank, usable) for rank in _RANKS})
    variances, basis = variances[: ranks[-1]], basis[:, : ranks[-1]]
    kept = torch.arange(ranks[-1])[:, None] < torch.tensor(ranks)
    filters = kept.to(variances) * _reciprocal(variances)[:, None]
    return Readout([f"rank={rank}" for rank in ranks], filters, basis)


def nystroem(features: Tensor, spectral_filter: str | None = None) -> Readout:
    """The kernel's own MMD², projected on landmarks: δᵀK⁺δ, or that filtered.

    The features are the kernel at the landmarks, which must be the first rows.
    """
    gram = features[: features.shape[1]].double()
    gram = gram - gram.mean(0)
    values, vectors = torch.linalg.eigh(gram - gram.mean(1, keepdim=True))
    roots = torch.where(values > 1e-5 * values.abs().max(), values.rsqrt(), 0.0)
    basis = _flush(vectors * roots)
    if spectral_filter is None:
        return Readout([""], torch.ones_like(roots)[:, None], basis, degree=1)
    inner = SPECTRAL_FILTERS[spectral_filter](features @ basis)
    return replace(inner, basis=_flush(inner.rotate(basis)))


def standardised_max(features: Tensor) -> Readout:
    """maxⱼ δⱼ² / Cⱼⱼ: one feature differs clearly."""
    return largest_of(features.double().square().mean(0))


def largest_of(variances: Tensor) -> Readout:
    """The same, given the variances Cⱼⱼ."""
    return Readout(["max"], _reciprocal(variances)[:, None], largest=True)


def principal_axes(features: Tensor) -> tuple[Tensor, Tensor]:
    """Return the eigenvalues and vectors of centred features' covariance, descending."""
    exact = features.double()
    variances, basis = torch.linalg.eigh(exact.T @ exact / len(exact))
    return variances.flip(0).clamp_min_(0), _flush(basis.flip(1))


def _flush(basis: Tensor) -> Tensor:
    """Cast to float32, without the entries whose products would be subnormal."""
    return basis.masked_fill(basis.abs() < 1e-12 * basis.abs().max(), 0).float()


def _reciprocal(variances: Tensor) -> Tensor:
    """Invert variances, ignoring the directions that hold only rounding."""
    return torch.where(variances > 1e-12 * variances.max(), 1 / variances, 0.0)


SPECTRAL_FILTERS: dict[str | None, Callable[[Tensor], Readout]] = {
    None: mean_square,
    "ridge": ridge,
    "truncate": truncate,
}
