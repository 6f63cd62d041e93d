"""Which of the rows to be tested a fitted estimator has already learned from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import stats
from sklearn.base import BaseEstimator, clone
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from .._data.datasets import Array, Dataset, as_frame, stack
from .._data.reading import read
from .._data.sample import Sample
from .._encoders.autoencoder import Autoencoder
from .._encoders.fingerprints import Fingerprints, Sighting
from .._encoders.pretrained import PretrainedEncoder
from .._encoders.reference import Transform, shape_for
from .._encoders.representations import AsNumbers
from .._encoders.transformers import parts, uses_labels
from .._engine.devices import Resources
from .._engine.pool import Pool
from .._seeds import Seed
from .chain import Chain, active_steps

Owners = tuple[FrozenEstimator, ...]
Finding = tuple[Owners, BaseEstimator, Sighting | None]  # None if we cannot tell

_MAX_TRANSFORMED_VALUES = 2**26
_UNLIKELY = 1e-4


@dataclass(frozen=True)
class Exposure:
    """What each part of an estimator is known to have seen."""

    fitted: Sighting | None  # by its own fit; None if that was for this very pool
    frozen: list[tuple[Owners, Sighting]]
    unknown: list[str]  # the pretrained parts that keep no record of their rows

    @classmethod
    def find(
        cls,
        chain: Chain,
        datasets: Sequence[Dataset],
        inputs: Sequence[Dataset],
        pool: Pool,
    ) -> "Exposure":
        """Take samples as they were given, after the steps, and as floats."""
        findings = list(_inspect_steps(chain.steps, datasets))
        encoders = [getattr(test, "encoder_", None) for test in chain.tests]
        for encoder in {id(encoder): encoder for encoder in encoders}.values():
            findings += _inspect_steps([encoder], inputs)
        unknown = [step for _, step, sighting in findings if sighting is None]
        modules = [p for p in parts(chain.test) if isinstance(p, torch.nn.Module)]
        unknown += [module for module in modules if module.state_dict()]
        every_part = parts([*chain.steps, chain.test])
        unknown += [part for part in every_part if isinstance(part, PretrainedEncoder)]
        return cls(
            _seen_by_fit(chain, pool),
            [(owners, sighting) for owners, _, sighting in findings if sighting],
            list(dict.fromkeys(type(part).__name__ for part in unknown)),
        )

    @property
    def leaking(self) -> list[FrozenEstimator]:
        """The frozen parts that have seen some of the rows, and not just the unordered pool."""
        return [
            owner
            for owners, seen in self.frozen
            if seen.rows.any() and not seen.whole
            for owner in owners
        ]


def _seen_by_fit(chain: Chain, pool: Pool) -> Sighting | None:
    prints = chain.memory.fingerprints
    if prints is None:
        return None
    sighting = prints.find(pool)
    # A kernel learns only from the rows that it remembers, but a step learns from all.
    bare = not chain.steps and isinstance(chain.memory.representation, AsNumbers)
    if prints.is_complete or bare or not sighting.rows.any():
        return sighting
    return replace(sighting, rows=np.ones(len(pool), bool))


def _inspect_steps(
    steps: Sequence[BaseEstimator],
    datasets: Sequence[Dataset] | None,
    owners: Owners = (),
) -> Iterator[Finding]:
    """Follow samples through fitted steps, and inspect each frozen one that they reach.

    `owners` are the FrozenEstimators that the steps are in. None stands for samples that
    could not be followed this far.
    """
    for place, step in enumerate(steps):
        yield from _inspect(step, datasets, owners)
        later = list(steps[place + 1 :])
        if not (later and (owners or _holds_frozen(later))):
            return
        datasets = datasets and _transformed(step, datasets)


def _holds_frozen(value: object) -> bool:
    return any(isinstance(part, FrozenEstimator) for part in parts(value))


def _inspect(
    step: BaseEstimator, datasets: Sequence[Dataset] | None, owners: Owners
) -> Iterator[Finding]:
    if not (owners or _holds_frozen(step)) or isinstance(step, str):
        return
    if isinstance(step, FrozenEstimator):
        yield from _inspect(step.estimator, datasets, (*owners, step))
    elif isinstance(step, Pipeline):
        yield from _inspect_steps(active_steps(step.steps), datasets, owners)
    elif isinstance(step, FeatureUnion):
        for _, branch in step.transformer_list:
            yield from _inspect(branch, datasets, owners)
    elif isinstance(step, ColumnTransformer):
        for _, branch, columns in step.transformers_:
            selected = datasets and [_select(data, columns, step) for data in datasets]
            yield from _inspect(branch, selected, owners)
    else:
        yield owners, step, _sighting(step, datasets) if datasets and owners else None


def _select(data: Dataset, columns: object, owner: ColumnTransformer) -> Dataset:
    """Pick columns in any of the ways in which a ColumnTransformer can."""
    width = owner.n_features_in_
    probe = ColumnTransformer([("kept", "passthrough", columns)])
    places = np.arange(width, dtype=float)[None]
    names = getattr(owner, "feature_names_in_", None)
    kept = probe.fit_transform(places if names is None else as_frame(places, names))
    return data.select(np.asarray(kept, int).ravel().tolist())


def _transformed(
    step: BaseEstimator, datasets: Sequence[Dataset]
) -> list[Dataset] | None:
    if sum(len(data) * data.width for data in datasets) > _MAX_TRANSFORMED_VALUES:
        return None
    if not all(isinstance(data, Array) and data.is_numeric for data in datasets):
        return [read(step.transform(d.native), d.name, min_rows=1) for d in datasets]
    apply = Transform(step, shape_for(step, datasets[0].row_shape))
    return [Array(data.name, apply(data.numbers().load())) for data in datasets]


def _sighting(step: BaseEstimator, datasets: Sequence[Dataset]) -> Sighting | None:
    """Look for the samples in what a fitted step has kept. None means that we cannot."""
    sizes, width = list(map(len, datasets)), datasets[0].width
    if getattr(step, "n_features_in_", width) != width or not width:
        return None
    if uses_labels(step):
        repeated = len(sizes) > 1 and _learns_the_same(step, datasets)
        return Sighting(np.ones(sum(sizes), bool), labelled=True) if repeated else None
    if not all(data.is_numeric for data in datasets):
        return None
    samples = [data.numbers() for data in datasets]
    prints = _fingerprints_of(step)
    if prints is not None:
        return prints.find(Pool(samples, Seed(0), Resources()))
    count = getattr(step, "n_samples_", getattr(step, "n_samples_seen_", None))
    if count is None or getattr(step, "mean_", None) is None:
        return None
    return _by_mean(step.mean_, float(np.max(count)), samples)


def _fingerprints_of(step: BaseEstimator) -> Fingerprints | None:
    if isinstance(step, Autoencoder):
        return step._fingerprints
    rows = getattr(step, "X_fit_", None)  # KernelPCA keeps its rows under this name.
    if isinstance(rows, np.ndarray):
        return Fingerprints.of(rows.astype(float), rows.dtype, len(rows))
    return None


def _by_mean(
    mean: np.ndarray, count: float, samples: Sequence[Sample]
) -> Sighting | None:
    """PCA, scalers and their like keep the number and the mean of their rows.

    That mean is closer to a sample's if they share rows than chance would bring it. A small
    overlap does not show in this way, so finding none settles nothing.
    """
    shared, contained = [], []
    for sample in samples:
        distance, freedom = _distance_of_means(mean, sample)
        apart, within = 1 / len(sample) + 1 / count, 1 / len(sample) - 1 / count
        shared.append(stats.chi2.cdf(distance / apart, freedom) < _UNLIKELY)
        contained.append(distance <= within * stats.chi2.isf(_UNLIKELY, freedom))
    sizes = list(map(len, samples))
    whole = count >= sum(sizes) and all(contained)
    return Sighting(np.repeat(shared, sizes), whole) if any(shared) else None


def _distance_of_means(mean: np.ndarray, sample: Sample) -> tuple[float, float]:
    """Return a squared distance, and the ν for which one row's would be about χ²(ν)."""
    total = sum((sample.load(index) - mean).sum(0, float) for index in sample.slices())
    rows = sample.load(slice(0, len(sample), len(sample) // 256 + 1)).astype(float)
    usable = np.isfinite(total) & (np.ptp(rows, axis=0) > 0)
    if not usable.any():
        return np.inf, 1.0
    rows = rows[:, usable] - rows[:, usable].mean(0)
    deviations = rows.std(0, ddof=1)
    gram = (rows / deviations) @ (rows / deviations).T
    # Satterthwaite's approximation, from tr C and tr C² of the correlations C.
    trace, square = usable.sum(), np.mean(gram[~np.eye(len(gram), dtype=bool)] ** 2)
    freedom = min(trace, trace**2 / square)
    gaps = np.asarray(total)[usable] / len(sample) / deviations
    return float(gaps @ gaps * freedom / trace), float(freedom)


def _learns_the_same(step: BaseEstimator, datasets: Sequence[Dataset]) -> bool:
    """Tell whether a supervised step, fitted on these samples, comes out as it is."""
    labels = np.repeat(np.arange(len(datasets)), list(map(len, datasets)))
    try:
        again = vars(clone(step).fit(stack(datasets).native, labels))
    except (TypeError, ValueError):  # It was made for another kind of y.
        return False
    verdicts = []
    for name, value in vars(step).items():
        for a, b in zip(_floats(value), _floats(again.get(name)), strict=False):
            if name.endswith("_") and a.shape == b.shape and np.ptp(a) and np.ptp(b):
                ranked_alike = len(a) >= 10 and abs(stats.spearmanr(a, b)[0]) > 0.9
                verdicts.append(ranked_alike or np.allclose(a, b, atol=0))
    return bool(verdicts) and all(verdicts)


def _floats(value: object) -> list[np.ndarray]:
    arrays = value if isinstance(value, list) else [value]
    floats = [a for a in arrays if isinstance(a, np.ndarray) and a.dtype.kind == "f"]
    return [np.nan_to_num(a).ravel() for a in floats if a.size]
