"""The one path from raw samples to an answer, and the rule that keeps p-values exact.

The rule: a row that the estimator has learned from keeps its label in every split, so
that what was learned is the same function of the data in all of them. A part that reads
no labels and has seen the whole pool is exempt, as it has learned nothing about any
label. Where it cannot be shown which rows a part has seen, it has seen them all. And if
that leaves too few rows to permute, a copy of the estimator is fitted afresh.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Protocol, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from .._backend.modes import full_precision
from .._backend.notes import note, recording, warn
from .._backend.parameters import RandomStateLike, make_seed
from .._backend.reuse import reusing_codes
from .._data.reading import (
    Ignored,
    Kinds,
    as_labels,
    check_ignored,
    read_samples,
    sample_names,
    with_kinds,
    wrap_samples,
)
from .._data.streams import is_shuffled
from .._designs.dependence import Dependence, Groups
from .._representations.declarations import may_disguise_rows
from . import diagnostics
from .chain import Chain
from .exposure import Exposure, unfreeze
from .given import Given, given_labels, read_given, stratify
from .request import Request
from .run import Run

Answer = TypeVar("Answer", covariant=True)

_MAX_HELD = 0.25  # of any sample's rows


class Hypothesis(Protocol[Answer]):
    """What is asked of the samples."""

    def __call__(self, run: Run, /) -> Answer: ...


def answer(
    hypothesis: Hypothesis[Answer],
    samples: Sequence[object],
    estimator: BaseEstimator,
    *,
    groups: Groups | None = None,
    paired: bool = False,
    block_size: int | None = None,
    ignore: Ignored = None,
    kinds: Kinds = None,
    given: Given = None,
    names: Sequence[str] | None = None,
    random_state: RandomStateLike = None,
    options: Mapping[str, object] | None = None,
    min_rows: int = 2,
    verify: bool = True,
    ordered: bool = False,
) -> Answer:
    """Read samples, get the estimator ready for them, and put a question to the two.

    Those `options` that are not None replace parameters of the test. Only a question
    that has no p-value may choose not to `verify` what the estimator has seen. One
    whose answer refers to rows by their places needs them `ordered`.
    """
    chain, ignored = Chain.of(estimator), as_labels(ignore)
    if isinstance(estimator, FrozenEstimator):
        estimator = estimator.estimator
    own_state = chain.test.random_state
    options = {
        name: value for name, value in (options or {}).items() if value is not None
    }
    if random_state is None and own_state is not None:
        seed = make_seed(own_state, advance=False)
    else:
        seed = make_seed(random_state)
        options["random_state"] = seed.integer("test")
    with recording(), ExitStack() as stack:
        whole = wrap_samples(samples, names, chain.labels, seed)
        known = read_given(given, whole, kinds) if as_labels(given) else None
        left_out = [*ignored, *given_labels(given)]
        check_ignored(whole, ignored, chain.labels)
        datasets = read_samples(whole, chain.labels, ignore=left_out, min_rows=min_rows)
        if kinds and chain.steps:
            raise ValueError(
                "kinds has no effect on a Pipeline, whose steps read the columns themselves."
            )
        datasets = with_kinds(datasets, kinds, but=given_labels(given))
        dependence = Dependence.parse(
            list(map(len, datasets)), groups, paired, block_size
        )
        if known and not dependence.is_free:
            raise ValueError(
                "given needs independent rows, so it cannot be combined with groups, paired "
                "or block_size."
            )
        if known:
            dependence = Dependence(given=stratify(known, seed))
        stack.enter_context(reusing_codes(sum(map(len, datasets))))
        if not dependence.is_free or ordered:
            _require_order(samples)
        request = Request(datasets, dependence, seed, options)
        run = _start(request, estimator, chain, bool(left_out))
        if verify:
            run = _make_exact(request, estimator, run)
        run.chain.memory.representation.describe(run.inputs)
        for from_fit in run.chain.memory.notes:
            note(*from_fit)
        with full_precision(run.pool.resources.device):
            return hypothesis(replace(run, ignored=left_out, seed=seed.entropy))


def _start(
    request: Request, estimator: BaseEstimator, chain: Chain, ignoring: bool
) -> Run:
    """Use the estimator as it is if it has been fitted on data like this, or fit it."""
    if not chain.is_fitted:
        return request.fit(estimator, chain.uses_labels)
    width = request.datasets[0].width
    if ignoring and getattr([*chain.steps, chain.test][0], "n_features_in_", 0) > width:
        reason = "on columns that are now ignored or given. To save time, fit it without them"
    else:
        inputs = chain.transform(request.datasets, request.seed)
        if chain.memory.representation.covers(inputs):
            return request.attach(chain, inputs)
        reason = "on data of another kind, or without missing cells"
    note(
        "refitted",
        f"A copy was fitted on the samples, as the estimator was fitted {reason}.",
    )
    return replace(request.fit(estimator, chain.uses_labels), refitted=True)


def _make_exact(request: Request, estimator: BaseEstimator, run: Run) -> Run:
    """Apply the rule at the top of this file."""
    chain = run.chain
    exposure = Exposure.find(chain, run.datasets, run.inputs, run.everything)
    seen, own = np.zeros(len(run.everything), bool), exposure.fitted
    for _, sighting in exposure.frozen:
        seen |= sighting.rows & (not sighting.whole)
    # A search leaves its mark on the best estimator by setting parameters.
    tuned = chain.test._replaced if own and own.labelled and not chain.searches else {}
    disguised = own is not None and may_disguise_rows(chain.steps)
    if own and not (own.whole and chain.uses_labels is False and not tuned):
        seen |= own.rows
    seen |= disguised
    held = seen if run.tested is None else seen[run.tested]

    holding = replace(run, held=held) if held.any() else run
    if holding is run or _can_spare(run, holding):
        _report(run, exposure, int(held.sum()))
        return holding

    labels = chain.uses_labels
    if labels is None and own and chain.memory.fingerprints.classes is not None:  # type: ignore[union-attr]
        labels = True  # it was given some, and may have used them
    # Later frozen steps were trained on what a leaking one gave, so they go with it.
    leaking = exposure.leaking
    fresh = unfreeze(estimator, leaking and [*leaking, *chain.steps])
    if tuned:
        Chain.of(fresh).test.set_params(**tuned)
    again = request.fit(fresh, labels or Chain.of(fresh).uses_labels)
    unsure = disguised and own is not None and not own.rows.any()
    warn("refitted", _refit_message(again, unsure, list(tuned)))
    return _make_exact(request, fresh, replace(again, refitted=True))


def _can_spare(run: Run, holding: Run) -> bool:
    """Tell whether enough rows are left to permute, once some are held."""
    if run.chain.test.calibration == "asymptotic" or holding.held.all():  # type: ignore[union-attr]
        return False
    left, movable = holding.design.movable_rows(), run.design.movable_rows()
    return bool((left >= (1 - _MAX_HELD) * movable).all())


def _report(run: Run, exposure: Exposure, n_held: int) -> None:
    own = exposure.fitted
    if n_held:
        note(
            "held",
            f"The estimator had learned from {n_held:,} of the tested rows. They count in "
            "the statistic, but keep their labels whenever the rows are permuted.",
        )
    elif own and own.labelled:
        warn(
            "labelled",
            "The estimator was fitted on the tested rows together with their sample labels. "
            "It did not use them, but if you or a search chose its parameters by them, the "
            "p-value is too small: give the search itself to two_sample_test. If nothing "
            "was tuned, fit without y.",
        )
    elif own and not own.rows.any():
        diagnostics.warn_if_rescaled(run.pool, run.chain.memory.scale)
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
    if run.tested is not None:
        remedy = "tuned on half of the rows and tests the other half"
    if restored:
        remedy += f", with {' and '.join(restored)} as before the search"
        fix = "give the search itself to two_sample_test, or test other rows"
    return (
        f"{cause} would make the p-value too small, so a copy has been {remedy}. To avoid "
        f"this, {fix}."
    )


def _require_order(samples: Sequence[object]) -> None:
    for value, name in zip(samples, sample_names(len(samples)), strict=True):
        if is_shuffled(value):
            raise ValueError(
                f"{name} is a DataLoader that draws its rows at random, so they would not "
                "match their groups, pairs, blocks or row numbers. Pass its dataset, or a "
                "torch.utils.data.Subset of that."
            )
