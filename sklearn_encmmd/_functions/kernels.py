"""Questions about a single kernel, which have no p-value."""

from collections.abc import Sequence

from sklearn.base import BaseEstimator

from .._backend.parameters import RandomStateLike
from .._estimators.gaussian import GaussianMMDTest
from .._estimators.single_kernel import require_single_kernel
from .._run.chain import Chain
from .._run.runner import Answer, Hypothesis, answer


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
    require_single_kernel(chain.test, purpose)
    # A step that has learned the labels would make any answer meaningless.
    verify = verify or (bool(chain.steps) and len(samples) > 1)
    return answer(
        question, samples, estimator, random_state=random_state, verify=verify
    )
