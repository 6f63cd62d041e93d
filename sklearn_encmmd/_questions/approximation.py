"""How closely the anisotropic kernel follows the encoder kernel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._checks import check_between
from .._engine.pool import Chunk
from .._estimators.anisotropic import AnisotropicMMDTest
from .._run.chain import Chain
from .._run.run import Run
from .._run.runner import answer
from .._seeds import RandomStateLike

_ROWS_A_SIDE = 500


@dataclass(frozen=True, repr=False, eq=False)
class ApproximationGaps:
    """Gaps between the two kernels beside their bounds, from :func:`approximation_gaps`.

    Below, a is the anisotropic affinity and φ the encoder's.

    Attributes
    ----------
    bandwidths : ndarray of shape (n_bandwidths,)
        σ, for both kernels.
    affinity_gap : ndarray of shape (n_bandwidths,)
        ε: the largest gap between a sample's mean a and its mean φ, over the reference
        points (the quantity in Theorem 15).
    affinity_bound : ndarray of shape (n_bandwidths,)
        The same for min(1, ‖f(x) − f(r) − J(r)(x − r)‖ / σ√e), which bounds ``|a − φ|``
        without that theorem's hypotheses.
    mmd2_gap, mmd2_bound : ndarray of shape (n_bandwidths,)
        The gap between the two MMD², and 6ε (Theorem 19).
    eigenvalue_gap, eigenvalue_bound : ndarray of shape (n_bandwidths,)
        The largest gap between the kernels' eigenvalues, and the largest gap between the
        kernels themselves (Theorem 20).
    mmd2 : ndarray of shape (n_bandwidths,)
        The encoder kernel's MMD², against which to read `mmd2_gap`.
    singular_values : ndarray of shape (n_references, min(n_latent, n_features))
        Those of each Jacobian, descending (Remark 16).
    null_dimensions : int
        The most directions in which any Jacobian is blind. Unless this is 0, Theorem 15
        does not apply: a stays near 1 along them, however small σ is.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.decomposition import PCA
    >>> from sklearn_encmmd import AnisotropicMMDTest, approximation_gaps
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 100, 5))
    >>> gaps = approximation_gaps(X, Y, AnisotropicMMDTest(PCA(2)), random_state=0)
    >>> bool(gaps.affinity_gap.max() < 1e-9), gaps.null_dimensions
    (True, 3)
    """

    bandwidths: np.ndarray
    affinity_gap: np.ndarray
    affinity_bound: np.ndarray
    mmd2_gap: np.ndarray
    mmd2_bound: np.ndarray
    eigenvalue_gap: np.ndarray
    eigenvalue_bound: np.ndarray
    mmd2: np.ndarray
    singular_values: np.ndarray
    null_dimensions: int

    def __repr__(self) -> str:
        line = "{:>9}{:>20}{:>20}{:>20}{:>10}".format
        titles = "bandwidth", "affinity gap", "MMD² gap", "eigenvalue gap", "MMD²"
        lines = [line(*titles)]
        gaps = np.c_[self.affinity_gap, self.mmd2_gap, self.eigenvalue_gap]
        bounds = np.c_[self.affinity_bound, self.mmd2_bound, self.eigenvalue_bound]
        for i, sigma in enumerate(self.bandwidths):
            pairs = map("{:.2g} ≤ {:.2g}".format, gaps[i], bounds[i])
            lines.append(line(f"{sigma:.3g}", *pairs, f"{self.mmd2[i]:.2g}"))
        lines.append(
            f"Singular values from {self.singular_values.min():.2g} to "
            f"{self.singular_values.max():.2g}; blind in {self.null_dimensions} directions."
        )
        return "\n".join(lines)


def approximation_gaps(
    X: ArrayLike,
    Y: ArrayLike,
    estimator: BaseEstimator | None = None,
    *,
    bandwidths: Sequence[float] | None = None,
    random_state: RandomStateLike = None,
) -> ApproximationGaps:
    """Compare the anisotropic kernel with the encoder kernel that it linearises.

    Parameters
    ----------
    X, Y : array-like of shape (n_rows, ...)
        The samples, as for :func:`two_sample_test`. Up to 500 random rows of each are
        used.
    estimator : AnisotropicMMDTest, Pipeline or None, default=None
        Gives the encoder and reference points. It is fitted as by
        :func:`two_sample_test`. None is an :class:`AnisotropicMMDTest`.
    bandwidths : sequence of float, default=None
        The values of σ. None is 1/16 to 4 times the test's own, doubling.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the fit and the choice of rows.

    Returns
    -------
    ApproximationGaps
        The gaps at each bandwidth, beside the thesis's bounds.

    Examples
    --------
    >>> import numpy as np, torch
    >>> from sklearn_encmmd import AnisotropicMMDTest, approximation_gaps
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 100, 5))
    >>> gaps = approximation_gaps(X, Y + 1, AnisotropicMMDTest(torch.nn.Tanh()))
    >>> bool((gaps.mmd2_gap <= gaps.mmd2_bound).all())
    True
    """
    estimator = AnisotropicMMDTest() if estimator is None else estimator
    chain = Chain.of(estimator)
    test = chain.test
    if not isinstance(test, AnisotropicMMDTest) or test.covariance != "jacobian":
        raise ValueError(
            "approximation_gaps needs an AnisotropicMMDTest with covariance='jacobian'; "
            f"got {test!r}."
        )
    for sigma in () if bandwidths is None else np.ravel(bandwidths):
        check_between("each of bandwidths", sigma, 0)
    question, verify = partial(_compare_kernels, bandwidths), bool(chain.steps)
    return answer(question, [X, Y], estimator, random_state=random_state, verify=verify)


def _compare_kernels(bandwidths: Sequence[float] | None, run: Run) -> ApproximationGaps:
    test, pool = run.chain.test, run.pool
    assert isinstance(test, AnisotropicMMDTest)
    if bandwidths is None:
        bandwidths = (np.max(test.bandwidth_) * 2.0 ** np.arange(-4, 3)).tolist()

    index = pool.choose_from_each(_ROWS_A_SIDE, "approximation")
    chunk, device = pool.take(np.concatenate(index)), pool.resources.device
    points = test.references_.reshape(len(test.references_), -1)
    codes, anchors = (
        test._linearised.codes(part).double().cpu().numpy()
        for part in (chunk, Chunk(points, device))
    )
    rows, lengths = chunk.rows.astype(float), []
    for point, anchor, jacobian in zip(points, anchors, test.jacobians_, strict=True):
        exact, linear = codes - anchor, (rows - point) @ jacobian.T
        lengths.append(np.linalg.norm([exact, linear, exact - linear], axis=2))
    distances = np.transpose(lengths, (1, 2, 0))
    table = [_gaps(distances / sigma, len(index[0])) for sigma in np.ravel(bandwidths)]
    singular = np.linalg.svd(test.jacobians_, compute_uv=False)
    rank = (singular > 1e-6 * singular[:, :1]).sum(axis=1).min()
    columns = {name: np.array([row[name] for row in table]) for name in table[0]}
    return ApproximationGaps(
        bandwidths=np.ravel(bandwidths),
        singular_values=singular,
        null_dimensions=int(rows.shape[1] - rank),
        **columns,
    )


def _gaps(distances: np.ndarray, n: int) -> dict[str, float]:
    """Take exact, linearised and remainder distances over σ, each (rows, points)."""
    affinities = np.exp(-np.minimum(distances[:2] ** 2 / 2, 300))
    # The slope of exp(-t² / 2) is at most 1 / √e.
    bounds = np.minimum(1, distances[2] / math.sqrt(math.e))
    means = np.array([affinities[:, :n].mean(1), affinities[:, n:].mean(1)])
    epsilon = np.abs(means[:, 0] - means[:, 1]).max()
    mmd2 = ((means[0] - means[1]) ** 2).mean(1)
    kernels = affinities @ affinities.transpose(0, 2, 1) / affinities.shape[2]
    eigenvalues = np.linalg.svd(affinities, compute_uv=False) ** 2 / affinities[0].size
    return {
        "affinity_gap": epsilon,
        "affinity_bound": max(bounds[:n].mean(0).max(), bounds[n:].mean(0).max()),
        "mmd2_gap": abs(mmd2[0] - mmd2[1]),
        "mmd2_bound": 6 * epsilon,
        "eigenvalue_gap": np.abs(eigenvalues[0] - eigenvalues[1]).max(),
        "eigenvalue_bound": np.abs(kernels[0] - kernels[1]).max(),
        "mmd2": mmd2[0],
    }
