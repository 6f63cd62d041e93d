"""The thesis (Yu, 2023) as plain functions of tensors, which the estimators call.

An *affinity* says how near a row is to a reference point. Algorithm 1 compares the samples'
mean affinities, and Algorithm 2 turns that into a p-value. All but the p-value have gradients.

Examples
--------
>>> import torch
>>> from sklearn_encmmd import mmd
>>> encoder = torch.nn.Linear(5, 2)
>>> references, x, y = torch.randn(3, 100, 5)
>>> affinities_x = mmd.encoder_affinities(encoder(x), encoder(references), 1.0)
>>> affinities_y = mmd.encoder_affinities(encoder(3 * y), encoder(references), 1.0)
>>> mmd.empirical_mmd(affinities_x, affinities_y).backward()
>>> mmd.permutation_test(affinities_x, affinities_y)
0.001
"""

import math

import numpy as np
import torch
from torch import Tensor

__all__ = [
    "anisotropic_affinities",
    "empirical_mmd",
    "encoder_affinities",
    "permutation_test",
]


def encoder_affinities(
    codes: Tensor, reference_codes: Tensor, bandwidth: float | Tensor
) -> Tensor:
    """Compute φ(r, x) = exp(−‖f(x) − f(r)‖² / 2σ²), for an encoder f.

    Parameters
    ----------
    codes : Tensor of shape (n_rows, n_latent)
        f(x) for each row.
    reference_codes : Tensor of shape (n_references, n_latent)
        f(r) for each reference point.
    bandwidth : float or Tensor of shape (n_references,)
        σ, or one for each reference point.

    Returns
    -------
    Tensor of shape (n_rows, n_references)
        The affinities.

    Examples
    --------
    >>> import torch
    >>> from sklearn_encmmd import mmd
    >>> mmd.encoder_affinities(torch.tensor([[0.0], [2.0]]), torch.zeros(1, 1), 2.0)
    tensor([[1.0000],
            [0.6065]])
    """
    # Far from the origin, rounding would swamp the distances.
    origin = reference_codes.detach().mean(0)
    squares = squared_distances(codes - origin, reference_codes - origin)
    return gaussian(squares, bandwidth)


def anisotropic_affinities(
    rows: Tensor, references: Tensor, jacobians: Tensor, bandwidth: float | Tensor
) -> Tensor:
    """Compute a(r, x) = exp(−‖J(r)(x − r)‖² / 2σ²), for an encoder's Jacobian J.

    Parameters
    ----------
    rows : Tensor of shape (n_rows, ...)
        The rows x.
    references : Tensor of shape (n_references, ...)
        The reference points r.
    jacobians : Tensor of shape (n_references, n_latent, ...)
        J(r) for each reference point.
    bandwidth : float or Tensor of shape (n_references,)
        σ, or one for each reference point.

    Returns
    -------
    Tensor of shape (n_rows, n_references)
        The affinities.

    Examples
    --------
    >>> import torch
    >>> from sklearn_encmmd import mmd
    >>> encoder = torch.nn.Sequential(torch.nn.Linear(5, 2), torch.nn.Tanh())
    >>> rows, references = torch.randn(100, 5), torch.randn(20, 5)
    >>> jacobians = torch.vmap(torch.func.jacrev(encoder))(references)
    >>> mmd.anisotropic_affinities(rows, references, jacobians, 1.0).shape
    torch.Size([100, 20])
    """
    origin, jacobians = references.detach().mean(0), jacobians.flatten(2)
    anchors = jacobians @ (references - origin).flatten(1)[:, :, None]
    squares = linearised_distances((rows - origin).flatten(1), jacobians, anchors)
    return gaussian(squares, bandwidth)


def empirical_mmd(affinities_x: Tensor, affinities_y: Tensor) -> Tensor:
    """Compute Algorithm 1: the mean over r of (mean_X φ(r, x) − mean_Y φ(r, y))².

    Parameters
    ----------
    affinities_x, affinities_y : Tensor of shape (n_rows, n_references)
        Each sample's affinities to the same reference points.

    Returns
    -------
    Tensor of shape ()
        The biased estimate of MMD².

    Examples
    --------
    >>> import torch
    >>> from sklearn_encmmd import mmd
    >>> mmd.empirical_mmd(torch.ones(4, 3), torch.full((2, 3), 0.5))
    tensor(0.2500)
    """
    return mmd_of_splits(*_pool(affinities_x, affinities_y))


@torch.no_grad()
def permutation_test(
    affinities_x: Tensor,
    affinities_y: Tensor,
    n_permutations: int = 999,
    generator: torch.Generator | None = None,
) -> float:
    """Run Algorithm 2: rank the observed MMD² among those of shuffled samples.

    The p-value is exact for independent rows, provided that the encoder, the reference
    points and the bandwidth were chosen without knowing which sample a row is from.

    Parameters
    ----------
    affinities_x, affinities_y : Tensor of shape (n_rows, n_references)
        Each sample's affinities to the same reference points.
    n_permutations : int, default=999
        How many shuffles to draw.
    generator : torch.Generator, default=None
        Draws the shuffles, on the CPU. None is torch's global one.

    Returns
    -------
    float
        The p-value, which is at least ``1 / (n_permutations + 1)``.

    Examples
    --------
    >>> import torch
    >>> from sklearn_encmmd import mmd
    >>> mmd.permutation_test(torch.rand(50, 3), torch.rand(50, 3) / 2, 99)
    0.01
    """
    weights, affinities = _pool(affinities_x, affinities_y)
    statistics = [mmd_of_splits(weights, affinities)]
    for _ in range(n_permutations):
        shuffle = torch.randperm(len(weights), generator=generator)
        statistics.append(mmd_of_splits(weights[shuffle], affinities))
    return pvalue(values := torch.stack(statistics), 1e-5 * float(values.mean()))


# These are the steps of the four functions above. The estimators call the steps, so that they
# can share distances among bandwidths, and evaluate many splits in one matrix product.


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """Return ‖aᵢ − bⱼ‖² for rows near the origin."""
    squares = torch.addmm(b.square().sum(1), a, b.T, alpha=-2)
    return squares.add_(a.square().sum(1, keepdim=True)).clamp_min_(0)


def linearised_distances(rows: Tensor, jacobians: Tensor, anchors: Tensor) -> Tensor:
    """Return ‖J(r)x − J(r)r‖² in one matrix product, given J(r)r as the `anchors`."""
    gaps = torch.addmm(anchors.flatten(0, 1), jacobians.flatten(0, 1), rows.T, alpha=-1)
    return gaps.square_().unflatten(0, jacobians.shape[:2]).sum(1).T


def gaussian(squares: Tensor, bandwidth: float | Tensor) -> Tensor:
    """Return exp(−d² / 2σ²), as a power of two, which is three times as quick."""
    return (squares * (-0.5 / math.log(2) / bandwidth / bandwidth)).exp2_()


def mmd_of_splits(weights: Tensor, affinities: Tensor) -> Tensor:
    """Run Algorithm 1 for each row of `weights`, which has 1/n on X and −1/m on Y."""
    return (weights @ affinities).square().mean(-1)


def pvalue(statistics: Tensor | np.ndarray, tolerance: float) -> float:
    """Return the share of the statistics that reach the first, which is the observed one.

    The thesis leaves the observed split out of the count, but with it the level is exact.
    Statistics within `tolerance` are ties, as they may differ only by rounding.
    """
    return int((statistics >= statistics[0] - tolerance).sum()) / len(statistics)


def _pool(affinities_x: Tensor, affinities_y: Tensor) -> tuple[Tensor, Tensor]:
    """Return the weights of the observed split, and both samples' affinities."""
    x, y = affinities_x, affinities_y
    if not (x.ndim == 2 and x.shape[1:] == y.shape[1:] and x.numel() and y.numel()):
        raise ValueError(
            "Each sample's affinities must have shape (n_rows, n_references), with the same "
            f"reference points; got {tuple(x.shape)} and {tuple(y.shape)}."
        )
    affinities = torch.cat([x, y])
    if not affinities.isfinite().all():
        raise ValueError(
            "The affinities hold NaN or inf. Check the rows and the encoder."
        )
    weights = [x.new_full([len(x)], 1 / len(x)), y.new_full([len(y)], -1 / len(y))]
    # The weights sum to 0, so centring changes nothing but the rounding, which it lessens.
    return torch.cat(weights), affinities - affinities.detach().mean(0)
