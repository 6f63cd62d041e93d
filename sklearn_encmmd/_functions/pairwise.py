"""MMD distances between many samples."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._backend.parameters import RandomStateLike
from .._designs.design import Design
from .._run.run import Run
from .._statistics.base import build_forms
from .kernels import ask_kernel


def pairwise_mmd(
    samples: Sequence[ArrayLike],
    estimator: BaseEstimator | None = None,
    *,
    random_state: RandomStateLike = None,
) -> np.ndarray:
    """Compute the MMD between every two samples, under one kernel.

    Parameters
    ----------
    samples : sequence of array-like
        Two or more samples, each as for :func:`two_sample_test`.
    estimator : test, Pipeline, search or None, default=None
        Gives the kernel, so it must have one bandwidth and no spectral filter. It is
        fitted as by :func:`two_sample_test`. None is a :class:`GaussianMMDTest`.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the fit.

    Returns
    -------
    ndarray of shape (n_samples, n_samples)
        The square roots of the biased MMD². They are Euclidean distances between the
        samples' mean embeddings, fit for ``metric="precomputed"``. Samples of one
        distribution are not 0 apart, but of the order of 1 / √n.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.cluster import AgglomerativeClustering
    >>> from sklearn_encmmd import pairwise_mmd
    >>> rng = np.random.default_rng(0)
    >>> days = [rng.normal(mean, 1, (100, 3)) for mean in (0, 0, 1, 0, 1)]
    >>> distances = pairwise_mmd(days, random_state=0)
    >>> clustering = AgglomerativeClustering(metric="precomputed", linkage="average")
    >>> clustering.fit_predict(distances).tolist()
    [1, 1, 0, 1, 0]
    """
    samples = list(samples)
    if len(samples) < 2:
        raise ValueError(f"samples must hold at least two samples; got {len(samples)}.")
    return ask_kernel(_distances, samples, estimator, random_state, "pairwise_mmd")


def _distances(run: Run) -> np.ndarray:
    pool, sizes = run.pool, np.array(run.pool.sizes, float)
    run.diagnose()
    (statistic,) = run.plan.leaves()
    (form,) = build_forms(
        [statistic], pool, Design.of_samples(pool.arrange(pool.labels))
    )
    distances, means = np.zeros((len(sizes), len(sizes))), np.diag(1 / sizes)
    for i in range(len(sizes) - 1):
        squared_lengths = 1 / sizes[i] + 1 / sizes[i + 1 :, None]
        weights = (means[i] - means[i + 1 :]) / np.sqrt(squared_lengths)
        contrasts = torch.from_numpy(weights[:, None]).float().to(pool.resources.device)
        values = form.evaluate(contrasts).cpu().numpy()
        squares = statistic.restore(values, 1) * squared_lengths
        distances[i, i + 1 :] = np.sqrt(squares[:, 0])
    return distances + distances.T
