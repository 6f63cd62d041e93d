"""Every fit, refit and split of the rows, and the rule that keeps p-values exact.

The rule: a row that the estimator has learned from keeps its label in every split, so
that what was learned is the same function of the data in all of them. A part that reads
no labels and has seen the whole pool is exempt, as it has learned nothing about any
label. Where it cannot be shown which rows a part has seen, it has seen them all. And if
that leaves too few rows to permute, a copy of the estimator is fitted afresh.
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator

from .._data.datasets import Dataset, Labels, stack, typed
from .._encoders.representations import shuffled
from .._encoders.transformers import may_disguise_rows, seed_unseeded
from .._engine.dependence import Dependence
from .._engine.pool import Pool
from .._notes import note, recorded, warn
from .._seeds import Seed, make_seed
from .budget import Counted
from .chain import Chain
from .diagnostics import warn_if_rescaled
from .leaks import Exposure
from .learning import MAX_POOLED_ROWS, encode, fit_on_pool, remember, resources_of
from .overlap import Overlap, flagged_rows
from .run import Run

_MAX_HELD = 0.25  # of any sample's rows
_MAX_TRAINING_ROWS = 10_000  # of each sample


@dataclass(frozen=True)
class Request:
    """The samples, and what the caller asked for."""

    datasets: list[Dataset]
    dependence: Dependence  # of the rows that an overlap leaves to be tested
    seed: Seed
    options: Mapping[str, object]  # these replace parameters of the test
    unread: list[Dataset]  # the samples with their ignored columns
    ignored: Labels
    counted: Counted | None = None
    overlap: Overlap | None = None

    def attach(self, chain: Chain, inputs: list[Dataset]) -> Run:
        """Use a fitted estimator as it is, on the `inputs` that its steps have given."""
        test = copy.copy(chain.test)
        test.__dict__.update(self.options)
        test._check_parameters()
        seed = make_seed(test.random_state, advance=False)
        pool = Pool(encode(test, inputs, seed), seed, resources_of(test))
        datasets = self.datasets if chain.steps else inputs
        return self._run(replace(chain, test=test), datasets, inputs, pool)

    def _run(
        self, chain: Chain, datasets: list[Dataset], inputs: list[Dataset], pool: Pool
    ) -> Run:
        return Run(
            chain,
            datasets,
            inputs,
            pool,
            self.dependence,
            tested=self._tested,
            overlap=self.overlap,
            counted=self.counted,
            unread=self.unread,
            ignored=self.ignored,
            seed=self.seed.entropy,
        )

    @property
    def _tested(self) -> np.ndarray | None:
        return self.overlap.tested if self.overlap else None

    def fit(self, estimator: BaseEstimator, with_labels: bool | None) -> Run:
        """Fit a clone: on the pool without labels, or with them on half of the rows.

        Where it is not known whether labels are needed, none are given unless that fails.
        """
        unfitted, chain = self._unfitted(estimator)
        if with_labels:
            return self._tune(unfitted, chain)
        datasets = self.datasets
        if self.overlap:
            # Learning from both copies of a shared row would set it apart from the others.
            datasets = flagged_rows(datasets, self.overlap.distinct)
        if not chain.steps:
            pool = fit_on_pool(chain.test, datasets)
            if self.overlap:
                return self._attach_own(unfitted)
            return self._run(chain, datasets, datasets, pool)
        try:
            # Steps see every row, so that no category is new to them.
            unfitted.fit(shuffled(datasets, self.seed, "pool")[0].native)
        except (TypeError, ValueError, IndexError, AttributeError):
            if with_labels is not None:
                raise
            return self.fit(estimator, with_labels=True)
        return self._attach_own(unfitted)

    def _unfitted(self, estimator: BaseEstimator) -> tuple[BaseEstimator, Chain]:
        estimator = seed_unseeded(clone(estimator), self.seed)
        chain = Chain.of(estimator)
        if chain.is_fitted:
            raise ValueError(
                "The test is frozen, so it cannot be refitted, but it has learned from the "
                "rows that it is to test, or from other columns. Fit it on separate rows."
            )
        chain.test.__dict__.update(self.options)
        return estimator, chain

    def _tune(self, estimator: BaseEstimator, chain: Chain) -> Run:
        datasets = flagged_rows(self.datasets, self._tested)
        sizes = list(map(len, datasets))
        labels = np.repeat(np.arange(len(sizes)), sizes)
        ties = self.dependence
        if self.overlap and self.overlap.has_twins:
            # A row and its copy stay in one half, or tuning would have seen a tested row.
            ties = replace(ties, edits=self.overlap.ids[self._tested])
        tuning = _draw_part(sizes, ties, 0.5, self.seed.rng("half"))
        if tuning is None:
            raise ValueError(
                "An estimator that learns from labels is tuned on half of the rows "
                "(or groups) and tests the rest, and there are too few for that. Fit "
                "it on separate data first, or use a test that needs no tuning."
            )
        order = self.seed.rng("pool").permutation(np.flatnonzero(tuning))
        order, extras = order[:MAX_POOLED_ROWS], {}
        if self.dependence.groups is not None and _splits_by_group(estimator):
            extras["groups"] = self.dependence.groups[order]
            if get_config()["enable_metadata_routing"]:
                chain.test.set_score_request(groups=True)
        estimator.fit(stack(datasets).take(order).native, labels[order], **extras)
        note(
            "tuned",
            f"The estimator learns from labels, so {tuning.sum():,} rows were set aside "
            "to tune it, and only the others were tested.",
        )
        run = self._attach_own(estimator)
        tested = np.ones(len(tuning), bool) if run.tested is None else run.tested.copy()
        tested[np.flatnonzero(tested)] = ~tuning
        return replace(run, tested=tested, dependence=self.dependence.subset(~tuning))

    def _attach_own(self, estimator: BaseEstimator) -> Run:
        """Attach an estimator that we have just fitted, and so need not check for leaks."""
        chain = Chain.of(estimator)
        remember(chain.test, replace(chain.memory, fingerprints=None))
        inputs = chain.inputs(self.datasets, self.seed)
        if not chain.memory.representation.covers(inputs):
            # Only rows that tuning did not see have missing cells. The kernel reads no labels,
            # so it may be fitted again on all the rows.
            fit_on_pool(chain.test, inputs)
        return self.attach(chain, inputs)


def start(request: Request, estimator: BaseEstimator, chain: Chain) -> Run:
    """Use the estimator as it is if it has been fitted on data like this, or fit it."""
    if not chain.is_fitted:
        return request.fit(estimator, chain.uses_labels)
    n_fitted_columns = getattr([*chain.steps, chain.test][0], "n_features_in_", 0)
    if request.ignored and n_fitted_columns > request.datasets[0].width:
        reason = "on columns that are now ignored or given. To save time, fit it without them"
    else:
        inputs = chain.inputs(request.datasets, request.seed)
        if chain.memory.representation.covers(inputs):
            return request.attach(chain, inputs)
        reason = "on data of another kind, or without missing cells"
    note(
        "refitted",
        f"A copy was fitted on the samples, as the estimator was fitted {reason}.",
    )
    return replace(request.fit(estimator, chain.uses_labels), refitted=True)


def make_exact(request: Request, estimator: BaseEstimator, run: Run) -> Run:
    """Apply the rule at the top of this file."""
    chain = run.chain
    exposure = Exposure.find(chain, run.datasets, run.inputs, run.everything)
    by_fit = exposure.fitted
    # The best estimator of a search can be known by the parameters that the search has set.
    is_scored = by_fit is not None and by_fit.labelled and not chain.searches
    tuned = chain.test._replaced if is_scored else {}
    # A cross-fitted step gives other codes in fit, so the rows could not be recognised.
    disguised = by_fit is not None and may_disguise_rows(chain.steps)

    seen = np.full(len(run.everything), disguised)
    for _, sighting in exposure.frozen:
        if not sighting.whole:
            seen |= sighting.rows
    if by_fit and not (by_fit.whole and chain.uses_labels is False and not tuned):
        seen |= by_fit.rows
    held = seen if run.tested is None else seen[run.tested]

    if not held.any() or _can_spare(run, held):
        _report(run, exposure, int(held.sum()))
        return replace(run, held=held) if held.any() else run

    labels, prints = chain.uses_labels, chain.memory.fingerprints
    if labels is None and prints and prints.classes is not None:
        labels = True  # It was given some, and may have used them.
    # Later frozen steps were trained on the output of a leaking one, so they are refitted too.
    leaking = exposure.leaking
    fresh = _unfreeze(estimator, leaking and [*leaking, *chain.steps])
    if tuned:
        Chain.of(fresh).test.set_params(**tuned)
    if chain.known_types and not chain.steps:
        # The columns' types too were learned from the seen rows.
        untyped = [replace(data, table=None) for data in request.datasets]
        request = replace(request, datasets=typed(untyped))
    again = request.fit(fresh, labels or Chain.of(fresh).uses_labels)
    unsure = disguised and by_fit is not None and not by_fit.rows.any()
    warn("refitted", _refit_message(again, unsure, list(tuned)))
    return make_exact(request, fresh, replace(again, refitted=True))


def _can_spare(run: Run, held: np.ndarray) -> bool:
    """Tell whether enough rows are left to permute, once some are held."""
    if run.chain.test.calibration == "asymptotic" or held.all():
        return False
    left = run.design.holding(run.pool.arrange(held)).movable_rows()
    return bool((left >= (1 - _MAX_HELD) * run.design.movable_rows()).all())


def _report(run: Run, exposure: Exposure, n_held: int) -> None:
    by_fit = exposure.fitted
    if n_held:
        note(
            "held",
            f"The estimator had learned from {n_held:,} of the tested rows. They count in "
            "the statistic, but keep their labels whenever the rows are permuted.",
        )
    elif by_fit and by_fit.labelled:
        warn(
            "labelled",
            "The estimator was fitted on the tested rows together with their sample labels. "
            "It did not use them, but if you or a search chose its parameters by them, the "
            "p-value is too small: give the search itself to two_sample_test. If nothing "
            "was tuned, fit without y.",
        )
    elif by_fit and not by_fit.rows.any():
        warn_if_rescaled(run.pool, run.chain.memory.scale)
    if exposure.unknown:
        note(
            "unverified",
            f"We cannot see which rows trained {', '.join(exposure.unknown)}. The p-value "
            "is exact if they were separate rows, or both samples without their labels.",
        )


def _refit_message(run: Run, unsure: bool, restored: list[str]) -> str:
    cause = "The estimator was fitted on rows that it is now testing, which"
    fix = "fit on separate rows, or on both samples whole and without labels"
    if unsure:
        cause = (
            "A step has its own fit_transform, so we cannot tell whether it was fitted on "
            "the rows that it is now testing. That"
        )
        fix = "fit that step on separate rows and wrap it in a FrozenEstimator"
    elif run.chain.uses_labels is None:
        fix += ". A step that never reads y can say so, with uses_labels = False"
    remedy = "refitted on the pooled samples"
    if any(made.code == "tuned" for made in recorded()):
        remedy = "tuned on half of the rows and tests the other half"
    if restored:
        remedy += f", with {' and '.join(restored)} as before the search"
        fix = "give the search itself to two_sample_test, or test other rows"
    return (
        f"{cause} would make the p-value too small, so a copy has been {remedy}. To avoid "
        f"this, {fix}."
    )


def train_members(run: Run) -> Run:
    """Train the members that learn from labels, on rows that then keep those labels."""
    # With `given`, they would learn the samples' mixes of strata, which are not to count.
    if run.dependence.given or run.chain.sources is None:
        return run
    plan, pool = run.plan, run.pool
    if not plan.learns:
        return run
    # Rows that keep their labels weaken the other members too, if there are any.
    share = _MAX_HELD if plan.leaves() else 0.5
    flags = _draw_part(pool.sizes, run.dependence, share, pool.seed.rng("training"))
    if flags is None and not plan.leaves():
        raise ValueError(
            "A view that learns from labels trains on half of the rows (or groups) and "
            "tests the rest, and there are too few for that. Choose another view."
        )
    if flags is None:
        return run
    order = pool.seed.rng("training", 1).permutation(np.flatnonzero(flags))
    by_sample = [order[pool.labels[order] == i] for i in range(len(pool.sizes))]
    index = np.concatenate([rows[:_MAX_TRAINING_ROWS] for rows in by_sample])
    note(
        "trained",
        f"{len(index):,} rows trained the trees, and so keep their labels whenever the rows "
        "are permuted.",
    )
    trained = plan.trained(pool.take(index), pool.labels[index])
    return replace(run, trained=(trained, np.isin(np.arange(len(pool)), index)))


def _draw_part(
    sizes: Sequence[int], dependence: Dependence, share: float, rng: np.random.Generator
) -> np.ndarray | None:
    """Flag a share of each sample, unless a sample would have under two rows in a part."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    flags = dependence.part(labels, share, rng)
    counts = np.bincount(2 * labels + flags, minlength=2 * len(sizes))
    return flags if counts.min() >= 2 else None


def _unfreeze(
    estimator: BaseEstimator, chosen: Sequence[BaseEstimator]
) -> BaseEstimator:
    """Clone an estimator, with unfitted copies in place of some FrozenEstimators."""

    def visit(value: object) -> object:
        if isinstance(value, FrozenEstimator):
            wanted = any(value is part for part in chosen)
            return visit(clone(value.estimator)) if wanted else value
        if isinstance(value, list | tuple) and type(value) in (list, tuple):
            return type(value)(map(visit, value))
        if isinstance(value, BaseEstimator):
            for name, parameter in value.get_params(deep=False).items():
                setattr(value, name, visit(parameter))
        return value

    return visit(clone(estimator))


def _splits_by_group(search: BaseEstimator) -> bool:
    splitter = getattr(search, "cv", None)
    routing = getattr(splitter, "get_metadata_routing", None)
    return routing is not None and bool(routing().consumes("split", ["groups"]))
