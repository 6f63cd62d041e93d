"""Get any estimator ready to test two samples, without letting it see their labels."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from .._backend.parameters import make_seed
from .._backend.pool import Pool
from .._backend.seeds import Seed
from .._backend.warn import warn
from .._data import containers, frames
from .._data.arrays import as_array, as_samples, richest_shape
from .._designs.dependence import Dependence
from .._estimators.aggregated import AggregatedMMDTest
from .._estimators.base import MAX_POOLED_ROWS, BaseMMDTest
from .._estimators.gaussian import GaussianMMDTest
from .._estimators.single_kernel import require_single_kernel
from .._representations import tables
from .._representations.fingerprints import Overlap
from .._representations.fitting import seed_unseeded
from .._statistics.comparison import Comparison
from . import exposure as leakage
from .chain import Anatomy

_RETUNED = (
    "The estimator was tuned on rows that it is now testing, which would make the p-value "
    "too small, so a copy has been tuned on half of the rows and tests the other half. "
    "To test all rows, tune on separate data."
)


@dataclass(frozen=True)
class Setup:
    """A fitted estimator, and the rows that it may validly test."""

    anatomy: Anatomy
    test: BaseMMDTest  # the anatomy's, with the caller's options
    originals: list[Any]  # the samples as given, or their untuned halves
    pool: Pool  # the same after the steps
    dependence: Dependence
    everything: list[Any] | None = None  # the whole samples, if those are halves
    refitted: bool = False

    @property
    def transform(self) -> Callable[[Any], Any]:
        """The map from rows like the caller's to the rows that the test takes."""
        return partial(_transform, self.anatomy)

    def compare(self) -> tuple[BaseMMDTest, Comparison]:
        test, comparison = self.test._compare(self.pool, self.dependence)
        return test, replace(comparison, refitted=self.refitted or comparison.refitted)


def _transform(anatomy: Anatomy, rows: Any) -> Any:
    (rows,) = containers.as_containers(
        [rows], min_rows=1, documents=bool(anatomy.steps)
    )
    return anatomy.transform(rows)


def set_up(
    values: Sequence[Any],
    estimator: Any,
    dependence: tuple[Any, Any, Any],
    random_state: Any,
    **options: Any,
) -> Setup:
    """Fit `estimator` if it is unfitted or has seen the rows. `options` go to its test."""
    estimator = AggregatedMMDTest() if estimator is None else estimator
    anatomy = Anatomy.of(estimator)
    own_state = anatomy.test.random_state
    seed = make_seed(random_state)
    if random_state is None:
        seed = make_seed(own_state, advance=False)
    options = {name: value for name, value in options.items() if value is not None}
    if random_state is not None or own_state is None:
        options["random_state"] = seed.integer("test")

    columns = anatomy.columns if anatomy.is_fitted else None
    parts = containers.as_containers(values, columns, documents=bool(anatomy.steps))
    sizes = [containers.n_rows(part) for part in parts]
    job = _Job(parts, Dependence.parse(sizes, *dependence), seed, options)
    job.dependence.require_order(values)
    if isinstance(estimator, FrozenEstimator):
        estimator = estimator.estimator
    steps = anatomy.steps if len(parts) > 1 else []
    if leaking := leakage.leaking_steps(steps, parts, anatomy.test):
        warn(leakage.ONE_SIDED)
        return replace(job.fit(leakage.thaw(estimator, leaking)), refitted=True)
    if not anatomy.is_fitted:
        return job.fit(clone(estimator))

    setup = job.attach(anatomy)
    if len(parts) == 1 or not (anatomy.steps or anatomy.searches):
        return setup  # one sample cannot leak, and a bare test looks after itself
    overlap = leakage.find_overlap(setup.test, setup.pool)
    tuned = overlap is Overlap.LABELLED or anatomy.hides_rows_of_sizes(sizes)
    if overlap is not Overlap.ONE_SIDED and not (tuned and anatomy.learns_from_labels):
        return setup
    warn(_RETUNED if anatomy.learns_from_labels else leakage.ONE_SIDED)
    return replace(job.fit(clone(estimator)), refitted=True)


def set_up_kernel(
    values: Sequence[Any], estimator: Any, random_state: Any, purpose: str
) -> Setup:
    """Set up for a function that needs one plain MMD², by default the Gaussian."""
    estimator = GaussianMMDTest() if estimator is None else estimator
    require_single_kernel(Anatomy.of(estimator).test, purpose)
    return set_up(values, estimator, (None, False, None), random_state)


@dataclass(frozen=True)
class _Job:
    """The samples, and what the caller asked for."""

    parts: list[Any]
    dependence: Dependence
    seed: Seed
    options: dict[str, Any]
    preparers: tuple[Any, ...] = ()  # fitted steps of ours, ahead of the estimator's

    def attach(self, anatomy: Anatomy) -> Setup:
        """Pass the samples through a fitted estimator's steps."""
        inputs = self.parts
        for preparer in self.preparers:
            inputs = list(map(preparer.transform, inputs))
        if anatomy.steps:
            # As one shuffled batch, so that even a step that couples rows is label-blind.
            ends = np.cumsum([containers.n_rows(part) for part in inputs])
            order = self.seed.rng("steps").permutation(ends[-1])
            rows = anatomy.transform(containers.take(containers.stack(inputs), order))
            rows = (
                rows if frames.is_frame(rows) else as_array(rows, "the steps' output")
            )
            inputs = [
                containers.take(rows, i) for i in np.split(order.argsort(), ends[:-1])
            ]
        test = copy.copy(anatomy.test).set_params(**self.options)
        pool = test._pool(test._samples(inputs))
        anatomy = replace(anatomy, steps=[*self.preparers, *anatomy.steps])
        return Setup(anatomy, test, self.parts, pool, self.dependence)

    def fit(self, estimator: Any) -> Setup:
        """Fit an estimator that is ours to change."""
        anatomy = Anatomy.of(seed_unseeded(estimator, self.seed))
        if anatomy.is_fitted:
            raise ValueError(
                "The test is frozen, so it cannot be refitted, but it has learned from "
                "the rows that it is to test. Fit it on separate rows."
            )
        test = anatomy.test.set_params(**self.options)
        job, inputs = self, self.parts
        if anatomy.takes_any_units and tables.need_preparing(inputs):
            preparer = tables.TablePreparer.learn(inputs)
            job = replace(self, preparers=(preparer,))
            inputs = list(map(preparer.transform, inputs))
        if anatomy.learns_from_labels:
            return job._tune(estimator, inputs)
        if not anatomy.steps:
            pool = test._pool(as_samples(inputs))
            columns = list(inputs[0].columns) if frames.is_frame(inputs[0]) else None
            test._fit_pool(pool, richest_shape(pool.samples), columns)
            anatomy = replace(anatomy, steps=list(job.preparers))
            return Setup(anatomy, test, self.parts, pool, self.dependence)
        # Steps see every row, so that no category is new to them.
        rows = containers.stack(inputs)
        order = self.seed.rng("pool").permutation(containers.n_rows(rows))
        estimator.fit(containers.take(rows, order))
        test._fingerprints = None
        return job.attach(anatomy)

    def _tune(self, estimator: Any, inputs: list[Any]) -> Setup:
        """Fit with labels on one half of the rows, and keep the other half to test."""
        sizes = [containers.n_rows(part) for part in inputs]
        labels = np.repeat(np.arange(len(sizes)), sizes)
        tuning = self.dependence.half(labels, self.seed.rng("half"))
        for half in tuning, ~tuning:
            if np.bincount(labels[half], minlength=len(sizes)).min() < 2:
                raise ValueError(
                    "An estimator that learns from labels is tuned on half of the rows "
                    "(or groups) and tests the rest, and there are too few for that. Fit "
                    "it on separate data first, or use a test that needs no tuning."
                )
        order = self.seed.rng("pool").permutation(np.flatnonzero(tuning))
        order = order[:MAX_POOLED_ROWS]
        extras = {}
        if self.dependence.groups is not None and _splits_by_group(estimator):
            extras["groups"] = self.dependence.groups[order]
            if get_config()["enable_metadata_routing"]:
                Anatomy.of(estimator).test.set_score_request(groups=True)
        estimator.fit(
            containers.take(containers.stack(inputs), order), labels[order], **extras
        )

        kept = [np.flatnonzero(~tuning[labels == label]) for label in range(len(sizes))]
        anatomy = Anatomy.of(estimator)
        anatomy.test._fingerprints = None
        originals = list(map(containers.take, self.parts, kept))
        rest = replace(
            self, parts=originals, dependence=self.dependence.subset(~tuning)
        )
        return replace(rest.attach(anatomy), everything=self.parts)


def _splits_by_group(search: Any) -> bool:
    splitter = getattr(search, "cv", None)
    routing = getattr(splitter, "get_metadata_routing", None)
    return routing is not None and bool(routing().consumes("split", ["groups"]))
