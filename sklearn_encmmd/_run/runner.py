"""The one path from raw samples to an answer."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias, TypeVar, cast

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from .._checks import check_between
from .._data.arrays import require_rows
from .._data.datasets import Dataset, Labels, typed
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
from .._engine.codes import reusing_codes
from .._engine.dependence import Dependence, Groups
from .._engine.strata import Stratification
from .._notes import note, recording
from .._seeds import RandomStateLike, Seed, make_seed
from .._torch_modes import full_precision
from .budget import Budget
from .chain import Chain
from .diagnostics import report_grid_edges
from .exactness import Request, make_exact, start, train_members
from .given import Given, NoCounterpartError, given_labels, read_given, stratify
from .learning import Test
from .overlap import Overlap, flagged_rows
from .run import Run

Answer = TypeVar("Answer")
Hypothesis: TypeAlias = Callable[[Run], Answer]  # what is asked of the samples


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
    mind_overlap: bool = False,
) -> Answer:
    """Read samples, get the estimator ready for them, and put a question to the two.

    Those `options` that are not None replace parameters of the test. Only a question
    that has no p-value may choose not to `verify` what the estimator has seen. One
    whose answer refers to rows by their places needs them `ordered`. One that asks
    whether two samples differ must `mind_overlap`.
    """
    chain, ignored = Chain.of(estimator), as_labels(ignore)
    if isinstance(estimator, FrozenEstimator):
        estimator = estimator.estimator
    options, seed, alpha = _settings(chain.test, options or {}, random_state)
    with recording():
        unread = wrap_samples(samples, names, chain.labels, seed)
        for data in unread:
            require_rows(data.shape, data.name, min_rows)
        check_ignored(unread, ignored, chain.labels)

        # Decide which rows may trade labels.
        sizes, conditions = list(map(len, unread)), []
        dependence = Dependence.parse(sizes, groups, paired, block_size)
        if as_labels(given):
            unread = [data.opened() for data in unread]
            conditions = read_given(given, unread, kinds, dependence)
            if strata := _strata(conditions, given_labels(given), chain, seed):
                dependence = replace(dependence, given=strata)
                ignored += given_labels(given)
        if ordered or not dependence.is_free:
            _require_order(samples)

        # Decide which rows to test: a random part of large tables, and no shared ones.
        read = partial(_read, chain, ignored, kinds, min_rows)
        mind_overlap = mind_overlap and len(unread) == 2
        may_count = mind_overlap and not conditions
        budget = Budget.of(chain, unread, seed, options) if may_count else None
        counted = budget.spend(unread, dependence, read, ignored) if budget else None
        if counted:
            datasets, dependence = counted.held, counted.dependence
            unread = counted.unread
        else:
            unread = [data.opened() for data in unread]
            datasets = read(unread)
        request = Request(datasets, dependence, seed, options, unread, ignored, counted)
        if mind_overlap and not counted and dependence.groups is None:
            request = _less_shared_rows(request, conditions, alpha, budget)

        with reusing_codes(sum(map(len, datasets))):
            run = start(request, estimator, chain)
            if verify:
                run = make_exact(request, estimator, run)
            _describe(run)
            with full_precision(run.pool.resources.device):
                return hypothesis(train_members(run))


def _less_shared_rows(
    request: Request, given: list[Dataset], alpha: float, budget: Budget | None
) -> Request:
    """Leave out of the test the rows that both samples hold, if there are any."""
    datasets, sizes = request.datasets, list(map(len, request.datasets))
    if not (overlap := Overlap.find(datasets, given, request.seed.rng("overlap"))):
        return request
    overlap = overlap.with_enough_rows(sizes, request.dependence, alpha)
    overlap.describe(sizes)
    dependence = overlap.dependence(request.dependence, datasets)
    if budget:
        unshared = flagged_rows(datasets, overlap.tested)
        if counted := budget.spend(unshared, dependence, list, []):
            overlap, dependence = overlap.keeping(counted.is_held), counted.dependence
            request = replace(request, counted=counted)
    return replace(request, overlap=overlap, dependence=dependence)


def _settings(
    test: Test, options: Mapping[str, object], random_state: RandomStateLike
) -> tuple[dict[str, object], Seed, float]:
    """Return the parameters that replace the test's own, the call's seed, and its alpha."""
    settings = {name: value for name, value in options.items() if value is not None}
    alpha = cast(float, settings.get("alpha", test.alpha))
    check_between("alpha", alpha, 0, 1)
    is_default = test.n_permutations == 999 and test.calibration != "asymptotic"
    if is_default and alpha < 1 / 1000:  # So few permutations could never reach alpha.
        settings.setdefault("n_permutations", math.ceil(10 / alpha) - 1)
    if random_state is None and test.random_state is not None:
        return settings, make_seed(test.random_state, advance=False), alpha
    seed = make_seed(random_state)
    return settings | {"random_state": seed.integer("test")}, seed, alpha


def _strata(
    conditions: list[Dataset], labels: Labels, chain: Chain, seed: Seed
) -> Stratification | None:
    """Return None if the given columns have changed so much that they are the finding."""
    try:
        return stratify(conditions, seed)
    except NoCounterpartError as error:
        # The given columns can be compared instead, but only an unfitted default test is
        # sure to see a change in them.
        if chain.is_fitted or not chain.test._is_default or not labels:
            raise
        note("no_counterpart", f"{error} As it is, nothing was taken as given.")
        return None


def _describe(run: Run) -> None:
    """Make the notes on how the estimator was fitted, and on what it does with the rows."""
    for search in run.chain.searches:
        report_grid_edges(search, run.chain.kernels.get(""), run.pool)
    run.chain.memory.representation.describe(run.inputs)
    for from_fit in run.chain.memory.notes:
        note(*from_fit)


def _read(
    chain: Chain, ignored: Labels, kinds: Kinds, min_rows: int, unread: list[Dataset]
) -> list[Dataset]:
    """Match the samples' columns, less those that are ignored, and type them."""
    datasets = read_samples(unread, chain.labels, ignore=ignored, min_rows=min_rows)
    if kinds and chain.steps:
        raise ValueError(
            "kinds has no effect on a Pipeline, whose steps read the columns themselves."
        )
    datasets = with_kinds(datasets, kinds, but=ignored)
    return typed(datasets, () if chain.steps else chain.known_types)


def _require_order(samples: Sequence[object]) -> None:
    for value, name in zip(samples, sample_names(len(samples)), strict=True):
        if is_shuffled(value):
            raise ValueError(
                f"{name} is a DataLoader that draws its rows at random, so they would not "
                "match their groups, pairs, blocks or row numbers. Pass its dataset, or a "
                "torch.utils.data.Subset of that."
            )
