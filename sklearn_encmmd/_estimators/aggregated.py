"""Several tests, one exact p-value."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np
import torch
from sklearn.base import clone
from sklearn.utils import Bunch

from .._checks import check_between, check_count, is_real
from .._encoders.reference import EncoderLike, FittedEncoder, Reference, fit_encoder
from .._encoders.transformers import is_transformer, takes_tables
from .._engine.comparison import Plan
from .._engine.pool import Pool
from .._members.member import MEMBERS
from .._notes import warn
from .._run.learning import Needs
from .._seeds import RandomStateLike
from .anisotropic import AnisotropicMMDTest
from .base import BaseMMDTest
from .encoder_kernel import EncoderKernelMMDTest
from .view import ViewMMDTest, fit_view_encoder

_MIN_HELD_ROWS = 100
_THESIS: dict[str, Callable[..., BaseMMDTest]] = {
    "encoder": EncoderKernelMMDTest,
    "anisotropic": AnisotropicMMDTest,
}


class AggregatedMMDTest(BaseMMDTest):
    """Combine several tests into one exact p-value.

    Every member is evaluated on the same permutations. On each, the combined statistic
    is the strongest member's evidence, so the search over members is paid for exactly,
    and members that agree cost little. The default members need no tuning.

    Parameters
    ----------
    tests : list of (str, test) or None, default=None
        The named members. Their kernels' parameters can be set as ``name__bandwidth``;
        their `calibration` and the parameters after it give way to this estimator's.
        None chooses members that suit the data: see :ref:`default-members`.
    encoder : torch.nn.Module, transformer, callable, str or None, default=None
        The encoder of the default members, or of each member whose own is None. It is
        fitted and run once for all of them. None trains an :class:`Autoencoder` where
        one is needed, which the default members do for images only. A
        :class:`PretrainedEncoder` adds to what is compared: the members that take no
        encoder still see the pixels or the words.
    weights : dict, sequence of float or None, default=None
        Each member's share of `alpha`, up to a common factor. A sequence has an entry for
        each of `tests`. A dict has entries by name, where 0 drops a member. Without an
        entry, a default member keeps its usual weight, and any other has 1. An entry also
        adds a view that the default leaves out, if it can run on the data.
    max_rows : int or None, default=20_000
        How many random rows of each table the default members see; the larger of two unequal
        tables keeps up to four times as many. One more member, "counts", then looks at every
        cell, a batch at a time. None shows all rows to all members, as does giving `tests`,
        `encoder` or `weights`. See :doc:`/scale`.
    calibration : {"auto", "permutation", "binned"}, default="auto"
        "permutation" permutes rows. "binned" permutes several hundred bins of rows, which
        is as exact and far cheaper on large samples. "auto" uses bins above 2,048 rows.
    n_permutations, alpha, device, n_jobs, random_state, verbose : optional
        As for :class:`EncoderKernelMMDTest`.

    Attributes
    ----------
    tests_ : list of (str, test)
        The fitted members, in a form that `tests` takes.
    weights_ : dict
        Their weights by name, in a form that `weights` takes.
    named_tests_ : Bunch
        The fitted members by name. Of the default members, only "encoder" and
        "anisotropic" are here, as the rest learn when `test` is called.
    encoder_ : torch.nn.Module, transformer, str or None
        The shared encoder; None if no member needs one.
    n_features_in_ : int
        The number of values in a row.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if `fit` saw any.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import AggregatedMMDTest, GaussianMMDTest
    >>> reference, X, Y = np.random.default_rng(0).normal(size=(3, 200, 5))
    >>> members = [("wide", GaussianMMDTest()), ("narrow", GaussianMMDTest(bandwidth=1))]
    >>> test = AggregatedMMDTest(members, random_state=0).fit(reference)
    >>> result = test.test(X, 1.5 * Y)
    >>> result.reject, [member.name for member in result.members]
    (True, ['wide', 'narrow'])

    Drop one of the default members, and add your own:

    >>> default = AggregatedMMDTest(weights={"shapes": 0}).fit(reference)
    >>> members = [*default.tests_, ("narrow", GaussianMMDTest(bandwidth=1))]
    >>> test = AggregatedMMDTest(members, weights=default.weights_).fit(reference)
    >>> list(test.weights_)
    ['encoder', 'anisotropic', 'ranks', ..., 'narrow']
    """

    _most_permuted = 2048

    def __init__(
        self,
        tests: Sequence[tuple[str, BaseMMDTest]] | None = None,
        *,
        encoder: EncoderLike = None,
        weights: Mapping[str, float] | Sequence[float] | None = None,
        max_rows: int | None = 20_000,
        calibration: str = "auto",
        n_permutations: int = 999,
        alpha: float = 0.05,
        device: str | torch.device | None = None,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
    ):
        self.tests = tests
        self.encoder = encoder
        self.weights = weights
        self.max_rows = max_rows
        self.calibration = calibration
        self.n_permutations = n_permutations
        self.alpha = alpha
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """Get the parameters, with each member's under its name."""
        params = super().get_params(deep)
        for name, test in self._named_tests().items() if deep else ():
            params[name] = test
            params |= {f"{name}__{k}": v for k, v in test.get_params().items()}
        return params

    def _assign(self, params: dict[str, Any]) -> None:
        """Set parameters, a whole member by its name, or ``name__parameter``."""
        self.tests = params.pop("tests", self.tests)
        named = self._named_tests()
        if named.keys() & params.keys():
            self.tests = [(name, params.pop(name, old)) for name, old in named.items()]
        super()._assign(params)

    def _named_tests(self) -> dict[str, BaseMMDTest]:
        """Return the members; none if `tests` is malformed, which only `fit` reports."""
        if not _are_named_tests(self.tests):
            return {}
        # A member that shares a parameter's name stays out, as it would hide it.
        parameters = super().get_params(deep=False)
        return {name: test for name, test in self.tests if name not in parameters}

    def _fit(self, reference: Reference) -> None:
        if self.tests is None:
            shared = fit_view_encoder(self.encoder, reference, bool(reference.layout))
            offered = shared and shared.public
            usual = _default_weights(replace(reference, shared=shared))
            self.weights_ = self._weigh(usual)
            tests = {n: _default_member(n, reference, shared) for n in self.weights_}
        else:
            offered = reference.shared.public if reference.shared else self.encoder
            shared = self._fit_encoder(reference, offered)
            tests = {name: clone(test) for name, test in self.tests}
            self.weights_ = self._weigh(dict.fromkeys(tests, 1.0))
        self.tests_ = [(name, tests[name]) for name in self.weights_]
        self.encoder_ = shared and shared.public
        for name, test in self.tests_:
            wants_table = is_transformer(test.encoder) and takes_tables(test.encoder)
            if wants_table and not reference.is_raw:
                raise ValueError(
                    f"The encoder of the member {name!r} needs the raw rows, but members "
                    "get them as numbers. Make it the encoder of AggregatedMMDTest, or a "
                    "step before the test in a Pipeline."
                )
            sharing = test._takes_encoder(offered, reference)
            test._fit(reference.for_member(name, shared if sharing else None))

    def _fit_encoder(
        self, reference: Reference, offered: EncoderLike
    ) -> FittedEncoder | None:
        """Fit the encoder that the user's own members share, if any of them takes it."""
        if self._is_wanted(offered, reference):
            return fit_encoder(self.encoder, reference)
        makes_rows = reference.shared is not None and reference.chunk.codes is None
        if self.encoder is not None and not makes_rows:
            warn(
                "unused_encoder",
                "No member uses the encoder of AggregatedMMDTest, which goes only to "
                "those whose own is None. For a Gaussian member, pass "
                "GaussianMMDTest(encoder=None).",
            )
        return reference.shared

    def _weigh(self, usual: dict[str, float]) -> dict[str, float]:
        given = {} if self.weights is None else self.weights
        if not isinstance(given, Mapping):
            given = dict(zip(usual, given, strict=True))
        # Which views are among the default members depends on the data.
        if unknown := given.keys() - usual.keys() - set(() if self.tests else MEMBERS):
            raise ValueError(
                f"weights has {sorted(unknown)}, but the members are {list(usual)}."
            )
        weights = {name: float(given.get(name, usual[name])) for name in usual}
        if not any(weights.values()):
            raise ValueError(
                f"weights must leave at least one of {list(usual)} above 0."
            )
        return {name: weight for name, weight in weights.items() if weight}

    @property
    def named_tests_(self) -> Bunch:
        listed = self.tests is not None
        return Bunch(
            **{n: t for n, t in self.tests_ if listed or not isinstance(t, ViewMMDTest)}
        )

    def _plan(self, pool: Pool) -> Plan:
        plans = {name: test._plan(pool) for name, test in self.tests_}
        if any(plan.leaves() for plan in plans.values()):
            for name, test in self.tests_:
                is_view = isinstance(test, ViewMMDTest)
                if is_view and len(pool) < MEMBERS[test.view].min_rows:
                    del plans[name]
        return Plan(members=plans, weights=[self.weights_[name] for name in plans])

    @property
    def _needs(self) -> Needs:
        n_rows = max((test._needs.n_rows for _, test in self.tests or ()), default=0)
        return Needs(n_rows, raw_rows=True)

    @property
    def _max_rows(self) -> int | None:
        check_count("max_rows", self.max_rows, _MIN_HELD_ROWS, or_none=True)
        is_usual = self.tests is None and self.encoder is None and self.weights is None
        return self.max_rows if is_usual and self.calibration != "permutation" else None

    @property
    def _is_default(self) -> bool:
        return self.tests is None

    def _takes_encoder(self, offered: EncoderLike, reference: Reference) -> bool:
        is_useful = offered is not None or self._is_wanted(offered, reference)
        return self.encoder is None and is_useful

    def _is_wanted(self, offered: EncoderLike, reference: Reference) -> bool:
        return any(t._takes_encoder(offered, reference) for _, t in self.tests or ())

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.calibration == "asymptotic":
            raise ValueError(
                "calibration='asymptotic' needs a single statistic, and "
                "AggregatedMMDTest combines many. Use calibration='auto'."
            )
        check_count("max_rows", self.max_rows, _MIN_HELD_ROWS, or_none=True)
        if self.tests is not None:
            _check_tests(self.tests)
        if isinstance(self.weights, Mapping):
            for name, weight in self.weights.items():
                if not (is_real(weight) and weight == 0):
                    check_between(f"weights[{name!r}], unless it is 0,", weight, 0)
        elif self.weights is not None:
            if self.tests is None or np.shape(self.weights) != (len(self.tests),):
                raise ValueError(
                    f"weights must have one entry for each of tests; got {self.weights!r} "
                    f"for {'the default' if self.tests is None else len(self.tests)} tests. "
                    "Or pass a dict of weights by name."
                )
            for weight in self.weights:
                check_between("each of weights", weight, 0)


def _default_weights(reference: Reference) -> dict[str, float]:
    """Weigh the members that apply: the thesis's tests, and then the views, heaviest first."""
    weights = {
        name: float(member.weight(reference))
        for name, member in MEMBERS.items()
        if member.applies(reference)
    }
    views = sorted(weights.keys() - _THESIS, key=lambda name: (-weights[name], name))
    return {name: weights[name] for name in (*_THESIS, *views)}


def _default_member(
    name: str, reference: Reference, shared: FittedEncoder | None
) -> BaseMMDTest:
    settings = MEMBERS[name].settings
    if settings is None:
        return ViewMMDTest(name)
    return _THESIS[name](**settings(reference, shared))


def _are_named_tests(tests: object) -> TypeGuard[Sequence[tuple[str, BaseMMDTest]]]:
    def is_named_test(entry: Any) -> bool:
        pair = isinstance(entry, tuple | list) and len(entry) == 2
        return pair and isinstance(entry[0], str) and isinstance(entry[1], BaseMMDTest)

    return isinstance(tests, list | tuple) and all(map(is_named_test, tests))


def _check_tests(tests: object) -> None:
    if not (_are_named_tests(tests) and tests):
        raise ValueError(
            "tests must be None or a list of (name, test) pairs, such as "
            f"[('wide', GaussianMMDTest())]; got {tests!r}. To preprocess for one "
            "member, give it a Pipeline as its encoder."
        )
    names = [name for name, _ in tests]
    if len(set(names)) < len(names) or any("__" in name for name in names):
        raise ValueError(
            f"The names in tests must be unique and free of '__'; got {names}."
        )
    for _, test in tests:
        test._check_parameters()
