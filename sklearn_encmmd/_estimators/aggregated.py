"""Several tests, one exact p-value."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import clone
from sklearn.utils import Bunch

from .._backend.parameters import RandomStateLike, check_between
from .._backend.pool import Pool
from .._backend.warn import warn
from .._representations.encoding import Fitted, Reference, fit_encoder
from .._statistics.comparison import Plan
from .base import BaseMMDTest
from .defaults import DefaultMembers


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
    encoder : torch.nn.Module, transformer, "passthrough" or None, default=None
        The encoder of the default members, or of each member whose own is None. It is
        fitted and run once for all of them. None trains an :class:`Autoencoder` where
        one is needed, which the default members do for images only.
    weights : sequence of float or None, default=None
        Each of `tests`' share of `alpha`, up to a common factor. None is equal shares.
    calibration : {"auto", "permutation", "binned"}, default="auto"
        "permutation" permutes rows. "binned" permutes about 512 bins of rows, which is
        as exact and far cheaper on large samples. "auto" uses bins above 4,096 rows.
    n_permutations : int, default=999
        How many splits to draw. If there are no more than that, all are evaluated.
    alpha : float, default=0.05
        The level at which to reject.
    device : str, torch.device or None, default=None
        Where to compute: "cpu" (None) or "cuda". Fitted state is kept on the CPU.
    n_jobs : int or None, default=None
        How many joblib workers share the permutations, and the encoding of large
        samples. It does not change the result.
    random_state : int, RandomState, Generator or None, default=None
        Seeds `fit` and `test`.
    verbose : int, default=0
        Show progress.

    Attributes
    ----------
    named_tests_ : Bunch
        The fitted members. Of the default members, these are "encoder" and
        "anisotropic"; the rest learn from the pooled samples when `test` is called.
    encoder_ : torch.nn.Module, transformer, "passthrough" or None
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
    """

    def __init__(
        self,
        tests: Sequence[tuple[str, BaseMMDTest]] | None = None,
        *,
        encoder: Any = None,
        weights: Sequence[float] | None = None,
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
        self.calibration = calibration
        self.n_permutations = n_permutations
        self.alpha = alpha
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters, with each member's under its name.

        Parameters
        ----------
        deep : bool, default=True
            Include the members and their parameters.

        Returns
        -------
        dict
            Values by name.
        """
        params = super().get_params(deep)
        for name, test in self._named_tests().items() if deep else ():
            params[name] = test
            params |= {
                f"{name}__{key}": value for key, value in test.get_params().items()
            }
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, a whole member by its name, or ``name__parameter``.

        Parameters
        ----------
        **params : dict
            Values by name.

        Returns
        -------
        self
        """
        self.tests = params.pop("tests", self.tests)
        named = self._named_tests()
        if named.keys() & params.keys():
            self.tests = [
                (name, params.pop(name, test)) for name, test in named.items()
            ]
        return super().set_params(**params)

    def _named_tests(self) -> dict[str, BaseMMDTest]:
        """Return the members; none if `tests` is malformed, which only `fit` reports."""
        try:
            named = dict(self.tests or ())
        except (TypeError, ValueError):
            return {}
        valid = all(isinstance(test, BaseMMDTest) for test in named.values())
        # A member that shares a parameter's name stays out, as it would hide it.
        own = super().get_params(deep=False)
        return {n: test for n, test in named.items() if n not in own} if valid else {}

    def _fit(self, reference: Reference) -> None:
        self._defaults: DefaultMembers | None = None
        if self.tests is None:
            self._defaults = DefaultMembers.learn(self.encoder, reference)
            shared, tests = self._defaults.encoder, self._defaults.fit_tests(reference)
            self._weights = self._defaults.weights
        else:
            tests = {name: clone(test) for name, test in self.tests}
            sharing = [
                name
                for name, test in tests.items()
                if test._takes_encoder(self.encoder)
            ]
            shared = Fitted(*fit_encoder(self.encoder, reference)) if sharing else None
            if self.encoder is not None and not sharing:
                warn(
                    "No member uses the encoder of AggregatedMMDTest, which goes only to "
                    "those whose own is None. For a Gaussian member, pass "
                    "GaussianMMDTest(encoder=None)."
                )
            for name, test in tests.items():
                test._fit_as_member(
                    name, reference, shared if name in sharing else None
                )
            weights = np.ones(len(tests)) if self.weights is None else self.weights
            self._weights = [float(weight) for weight in weights]
        self.named_tests_ = Bunch(**tests)
        self.encoder_ = shared and shared.public

    def _plan(self, pool: Pool) -> Plan:
        plans = {name: test._plan(pool) for name, test in self.named_tests_.items()}
        extras = self._defaults.from_pool(pool) if self._defaults else {}
        return Plan(
            members=plans | {name: plan for name, (plan, _) in extras.items()},
            weights=[*self._weights, *(weight for _, weight in extras.values())],
        )

    def _members(self) -> list[Any]:
        return [
            m for test in self.named_tests_.values() for m in (test, *test._members())
        ]

    def _diagnose(self, pool: Pool) -> None:
        # The default members cover for each other, and users cannot retune them.
        for test in self.named_tests_.values() if self.tests is not None else ():
            test._diagnose(pool)

    def _rows_wanted(self, available: int) -> int:
        return max(
            (test._rows_wanted(available) for _, test in self.tests or ()), default=0
        )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.calibration == "asymptotic":
            raise ValueError(
                "calibration='asymptotic' needs a single statistic, and "
                "AggregatedMMDTest combines many. Use calibration='auto'."
            )
        if self.tests is not None:
            _check_tests(self.tests)
        if self.weights is not None:
            if self.tests is None or np.shape(self.weights) != (len(self.tests),):
                raise ValueError(
                    f"weights must have one entry for each of tests; got {self.weights!r} "
                    f"for {'the default' if self.tests is None else len(self.tests)} tests."
                )
            for weight in self.weights:
                check_between("each of weights", weight, 0)


def _check_tests(tests: Any) -> None:
    def is_named_test(entry: Any) -> bool:
        pair = isinstance(entry, tuple | list) and len(entry) == 2
        return pair and isinstance(entry[0], str) and isinstance(entry[1], BaseMMDTest)

    if not (
        isinstance(tests, list | tuple) and tests and all(map(is_named_test, tests))
    ):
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
