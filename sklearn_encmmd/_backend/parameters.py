"""Checks of estimators' parameters, and their seeds."""

import copy
import math
import secrets
from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import TypeGuard

import numpy as np
import torch

from .device import Resources, resolve_device
from .seeds import Seed

RandomStateLike = int | np.random.RandomState | np.random.Generator | None


def check_option(name: str, value: object, options: Collection[str | None]) -> None:
    if not isinstance(value, str | None) or value not in options:
        allowed = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {allowed}; got {value!r}.")


def check_count(
    name: str, value: object, least: int = 1, *, or_none: bool = False
) -> None:
    if value is None and or_none:
        return
    if not is_integer(value) or value < least:
        raise ValueError(
            f"{name} must be an integer of at least {least}{' or None' * or_none}; "
            f"got {value!r}."
        )


def check_between(name: str, value: object, low: float, high: float = math.inf) -> None:
    if not is_real(value) or not low < value < high:
        span = (
            f"above {low}" if math.isinf(high) else f"strictly between {low} and {high}"
        )
        raise ValueError(f"{name} must be a number {span}; got {value!r}.")


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")


def check_bandwidth(value: object, rules: Collection[str]) -> None:
    if isinstance(value, str):
        valid = value in rules
    else:
        values = list(value) if np.iterable(value) else [value]
        valid = bool(values) and all(is_real(v) and 0 < v < math.inf for v in values)
    if not valid:
        raise ValueError(
            f"bandwidth must be {', '.join(map(repr, rules))}, a positive number or a "
            f"sequence of them; got {value!r}."
        )


def check_sizes(value: Sequence[int]) -> np.ndarray:
    if np.ndim(value) != 1 or not len(value):
        raise ValueError(f"sample_sizes must be a list of integers; got {value!r}.")
    for size in value:
        check_count("each of sample_sizes", size, 2)
    return np.array(value)


def is_integer(value: object) -> TypeGuard[int]:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_real(value: object) -> TypeGuard[float]:
    return isinstance(value, Real) and not isinstance(value, bool)


def make_seed(random_state: RandomStateLike, *, advance: bool = True) -> Seed:
    """Derive a seed. None takes fresh entropy, and leaves the global generator alone."""
    if random_state is None:
        return Seed(secrets.randbits(63))
    if is_integer(random_state) and random_state >= 0:
        return Seed(int(random_state))
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        generator = random_state if advance else copy.deepcopy(random_state)
        return Seed(int.from_bytes(generator.bytes(8), "little"))
    raise ValueError(
        "random_state must be None, a non-negative integer, or a NumPy RandomState or "
        f"Generator; got {random_state!r}."
    )


def make_resources(
    device: str | torch.device | None, n_jobs: int | None, verbose: int
) -> Resources:
    if n_jobs is not None and (not is_integer(n_jobs) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer; got {n_jobs!r}.")
    if not isinstance(verbose, bool):
        check_count("verbose", verbose, 0)
    return Resources(resolve_device(device), n_jobs, verbose=verbose)
