"""Notice that an estimator has learned from the rows that it is about to test."""

from collections.abc import Iterator
from typing import Any

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from .._core.fingerprints import Overlap
from .._core.pool import Pool
from .._core.sample import Sample
from .autoencoder import Autoencoder

ONE_SIDED = (
    "The estimator was fitted on rows that fall in one sample more than in the other, "
    "which would make the p-value too small, so a copy has been refitted on the pooled "
    "samples. To avoid this cost, fit on separate rows or on both samples. If you "
    "transformed the samples with steps fitted in the same way, pass the whole Pipeline "
    "to two_sample_test, which refits them too."
)
LABELLED = (
    "The estimator was fitted on the tested rows together with their sample labels, as "
    "a search's best estimator is. If those labels chose its parameters, the p-value is "
    "too small. Test other rows, or give the unfitted search to two_sample_test. If "
    "nothing was tuned, fit without y."
)


def find_overlap(test: Any, pool: Pool) -> Overlap:
    """Compare a pool with the rows given to a test's fit, and to its frozen encoders."""
    if thawed_encoders(test, pool):
        return Overlap.ONE_SIDED
    if test._fingerprints is None:  # fitted for this very pool
        return Overlap.BLIND
    return _overlap(test, pool)


def thawed_encoders(estimator: Any, pool: Pool) -> dict[str, Autoencoder]:
    """Return, by parameter, a fresh copy of each frozen autoencoder that saw one sample."""
    return {
        name: clone(inner)
        for name, inner in _frozen_autoencoders(estimator)
        if getattr(inner, "n_features_in_", None) == pool.samples[0].width
        and _overlap(inner, pool) is Overlap.ONE_SIDED
    }


def has_seen(test: Any, sample: Sample, own_rows: bool) -> bool:
    """Tell whether a test's frozen encoders, or with `own_rows` its fit, saw a sample."""
    learners = [inner for _, inner in _frozen_autoencoders(test)] + [test] * own_rows
    rows = sample.read(next(sample.slices()))
    return any(
        learner.n_features_in_ == sample.width
        and learner._fingerprints.recognises(rows)
        for learner in learners
    )


def has_frozen_autoencoder(estimator: Any) -> bool:
    return any(_frozen_autoencoders(estimator))


def _frozen_autoencoders(estimator: Any) -> Iterator[tuple[str, Autoencoder]]:
    for name, value in estimator.get_params().items():
        if isinstance(value, FrozenEstimator) and isinstance(
            value.estimator, Autoencoder
        ):
            yield name, value.estimator


def _overlap(fitted: Any, pool: Pool) -> Overlap:
    # Looking costs a pass over the rows, so it is done once for a pool.
    prints = fitted._fingerprints
    return pool.pilot.once(prints, lambda: prints.overlap(pool))
