"""Which of the rows to be tested a fitted estimator has already learned from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator

from .._backend.pool import Pool
from .._data.datasets import Dataset
from .._representations.declarations import parts
from .._representations.fingerprints import Sighting
from .._representations.pretrained import PretrainedEncoder
from .._representations.raw import AsNumbers
from .chain import Chain
from .frozen import Owners, inspect_steps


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
        memory, fitted = chain.memory, None
        if memory.fingerprints is not None:
            fitted = memory.fingerprints.find(pool)
            # A kernel learns only from the rows that it remembers, but a step from all.
            bare = not chain.steps and isinstance(memory.representation, AsNumbers)
            if not (memory.fingerprints.is_complete or bare) and fitted.rows.any():
                fitted = Sighting(
                    np.ones(len(pool), bool), fitted.whole, fitted.labelled
                )
        findings = list(inspect_steps(chain.steps, datasets))
        encoders = [getattr(test, "encoder_", None) for test in chain.tests]
        for encoder in {id(encoder): encoder for encoder in encoders}.values():
            findings += inspect_steps([encoder], inputs)
        unknown = [step for _, step, sighting in findings if sighting is None]
        unknown += [
            module
            for module in parts(chain.test)
            if isinstance(module, torch.nn.Module) and module.state_dict()
        ]
        unknown += [
            part
            for part in parts([*chain.steps, chain.test])
            if isinstance(part, PretrainedEncoder)
        ]
        return cls(
            fitted,
            [(owners, sighting) for owners, _, sighting in findings if sighting],
            list(dict.fromkeys(type(part).__name__ for part in unknown)),
        )

    @property
    def leaking(self) -> list[FrozenEstimator]:
        """The frozen parts that have seen some of the rows, but not simply all."""
        leaks = [
            owners for owners, seen in self.frozen if seen.rows.any() and not seen.whole
        ]
        return [owner for owners in leaks for owner in owners]


def unfreeze(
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
