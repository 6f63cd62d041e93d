"""Questions about a single kernel, which have no p-value."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._engine.designs import Design
from .._engine.forms import build_forms
from .._engine.witness import embed, spectrum
from .._estimators.gaussian import GaussianMMDTest
from .._estimators.single_kernel import single_kernel
from .._run.chain import Chain
from .._run.run import Run
from .._run.runner import Answer, Hypothesis, answer
from .._seeds import RandomStateLike


def kernel_spectrum(
    X: ArrayLike,
    estimator: BaseEstimator | None = None,
    *,
    random_state: RandomStateLike = None,
) -> np.ndarray:
    """Estimate the eigenvalues of the centred kernel (the thesis's Definition 25).

    Under the null, MMD² · nm / (n + m) tends to Σ λᵢ χ². A few large eigenvalues mean
    that the test looks in only a few directions.

    Parameters
    ----------
    X : array-like of shape (n_rows, ...)
        Rows from the distribution to centre on. Of a large sample, a random 2,048 are
        used.
    estimator : test, Pipeline or None, default=None
        Gives the kernel, so it must have one bandwidth and no spectral filter. If
        unfitted, a clone is fitted on `X`. None is a :class:`GaussianMMDTest`.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the fit and the choice of rows.

    Returns
    -------
    ndarray of shape (n_eigenvalues,)
        The eigenvalues λᵢ, in descending order.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import kernel_spectrum
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> eigenvalues = kernel_spectrum(X, random_state=0)
    >>> bool(eigenvalues[:2].sum() > 0.6 * eigenvalues.sum())
    True
    """
    return ask_kernel(_eigenvalues, [X], estimator, random_state, "kernel_spectrum")


def _eigenvalues(run: Run) -> np.ndarray:
    (statistic,) = run.plan.leaves()
    return spectrum(embed(statistic), run.pool.pilot)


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
    design = Design.of_samples(pool.arrange(pool.labels))
    (form,) = build_forms([statistic], pool, design)
    distances, means = np.zeros((len(sizes), len(sizes))), np.diag(1 / sizes)
    for i in range(len(sizes) - 1):
        squared_lengths = 1 / sizes[i] + 1 / sizes[i + 1 :, None]
        weights = (means[i] - means[i + 1 :]) / np.sqrt(squared_lengths)
        contrasts = torch.from_numpy(weights[:, None]).float().to(pool.resources.device)
        values = form.evaluate(contrasts).cpu().numpy()
        squares = statistic.restore(values, 1) * squared_lengths
        distances[i, i + 1 :] = np.sqrt(squares[:, 0])
    return distances + distances.T


def ask_kernel(
    question: Hypothesis[Answer],
    samples: Sequence[object],
    estimator: BaseEstimator | None,
    random_state: RandomStateLike,
    purpose: str,
    verify: bool = False,
) -> Answer:
    """Put a question to a test of one plain MMD², which is Gaussian by default."""
    estimator = GaussianMMDTest() if estimator is None else estimator
    chain = Chain.of(estimator)
    options = single_kernel(chain.test, purpose)
    # A step that has learned the labels would make any answer meaningless.
    verify = verify or (bool(chain.steps) and len(samples) > 1)
    return answer(
        question,
        samples,
        estimator,
        random_state=random_state,
        options=options,
        verify=verify,
    )
