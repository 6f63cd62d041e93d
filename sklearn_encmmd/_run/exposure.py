"""Notice that an estimator has learned from the rows that it is about to test."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._backend.pool import Pool
from .._backend.sample import Sample
from .._data.arrays import as_samples
from .._representations.autoencoder import Autoencoder
from .._representations.encoding import Transform
from .._representations.fingerprints import Overlap

ONE_SIDED = (
    "The estimator was fitted on rows that fall in one sample more than in the other, "
    "which would make the p-value too small, so a copy has been refitted on the pooled "
    "samples. To avoid this cost, fit on separate rows or on both samples. If you "
    "transformed the samples with steps fitted in the same way, pass the whole "
    "Pipeline to two_sample_test, which refits them too."
)
LABELLED = (
    "The estimator was fitted on the tested rows together with their sample labels, as "
    "a search's best estimator is. If those labels chose its parameters, the p-value "
    "is too small. Test other rows, or give the unfitted search to two_sample_test. If "
    "nothing was tuned, fit without y."
)

_MAX_TRANSFORMED_VALUES = 2**26


def find_overlap(test: Any, pool: Pool) -> Overlap:
    """Compare a pool with the rows given to a test's fit, and to its frozen encoders."""
    if leaking_encoders(test, pool):
        return Overlap.ONE_SIDED
    if test._fingerprints is None:  # fitted for this very pool
        return Overlap.BLIND
    return _overlap(test, pool)


def leaking_encoders(test: Any, pool: Pool) -> list[FrozenEstimator]:
    """List a test's frozen encoders that learned from one sample of the pool."""
    return [part for part in _frozen_parts(test) if _saw_one_sample(part, pool)]


def leaking_steps(
    steps: Sequence[Any], parts: list[Any], test: Any
) -> list[FrozenEstimator]:
    """List the frozen steps at a pipeline's head, if any learned from one of `parts`."""
    frozen = []
    for step in steps:
        if not isinstance(step, FrozenEstimator):
            break
        frozen.append(step)
    for step in frozen:
        try:
            pool = test._pool(as_samples(parts))
            if _saw_one_sample(step, pool):
                return frozen
        except ValueError:
            pass  # the rows are not finite numbers until a later step
        if step is not frozen[-1]:
            parts = [step.transform(part) for part in parts]
    return []


def thaw(estimator: Any, leaking: Sequence[FrozenEstimator]) -> Any:
    """Clone an estimator, with unfitted copies in place of the `leaking` parts."""

    def visit(value: Any) -> Any:
        if isinstance(value, FrozenEstimator):
            return clone(value.estimator) if any(value is p for p in leaking) else value
        if type(value) in (list, tuple):
            return type(value)(map(visit, value))
        for name, parameter in _parameters(value).items():
            setattr(value, name, visit(parameter))
        return value

    return visit(clone(estimator))


def has_frozen_parts(estimator: Any) -> bool:
    return any(True for _ in _frozen_parts(estimator))


def _parameters(value: Any) -> dict[str, Any]:
    is_estimator = hasattr(value, "get_params") and not isinstance(value, type)
    return value.get_params(deep=False) if is_estimator else {}


def _frozen_parts(value: Any) -> Iterator[FrozenEstimator]:
    if isinstance(value, FrozenEstimator):
        yield value
        return
    for part in value if type(value) in (list, tuple) else _parameters(value).values():
        yield from _frozen_parts(part)


def _saw_one_sample(fitted: Any, pool: Pool) -> bool:
    """Look for what a transformer has kept of its training rows, as far as we can."""
    width = pool.samples[0].width
    if isinstance(fitted, FrozenEstimator):
        return _saw_one_sample(fitted.estimator, pool)
    if isinstance(fitted, Pipeline):
        steps = [step for _, step in fitted.steps if step not in (None, "passthrough")]
        for step in steps:
            if _saw_one_sample(step, pool):
                return True
            if step is steps[-1] or len(pool) * width > _MAX_TRANSFORMED_VALUES:
                break
            apply = Transform(step, (pool.samples[0].width,))
            samples = [Sample(s.name, apply(s.read())) for s in pool.samples]
            pool = Pool(samples, pool.seed, pool.resources)
        return False
    if getattr(fitted, "n_features_in_", None) != width:
        return False
    if len(pool.samples) == 1:  # a baseline, whose other sample is the stream to come
        if isinstance(fitted, Autoencoder):
            return fitted._fingerprints.recognises(pool.samples[0])
        return _has_mean_of(fitted, pool.samples[0])
    if isinstance(fitted, Autoencoder):
        return _overlap(fitted, pool) is Overlap.ONE_SIDED
    matches = [_has_mean_of(fitted, sample) for sample in pool.samples]
    return any(matches) and not all(matches)


def _has_mean_of(fitted: Any, sample: Sample) -> bool:
    """PCA, scalers and their like keep the number and the mean of their rows."""
    count = getattr(fitted, "n_samples_", getattr(fitted, "n_samples_seen_", None))
    mean = getattr(fitted, "mean_", None)
    if mean is None or count is None or np.any(count != len(sample)):
        return False
    gap = sum(
        (sample.read(index) - mean).sum(0, dtype=float) for index in sample.slices()
    )
    spread = np.abs(sample.read(next(sample.slices())) - mean).mean(0)
    # The mean of other rows would be about spread / √n away.
    return bool(
        np.linalg.norm(gap) < 1e-3 * len(sample) ** 0.5 * np.linalg.norm(spread)
    )


def _overlap(fitted: Any, pool: Pool) -> Overlap:
    # Looking costs a pass over the rows, so it is done once for a pool.
    prints = fitted._fingerprints
    return pool.pilot.once(prints, lambda: prints.overlap(pool))
