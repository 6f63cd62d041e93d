"""Checks of parameters, each with a message that names the parameter."""

import math
from collections.abc import Collection, Mapping, Sequence
from numbers import Integral, Real
from typing import TypeGuard

import numpy as np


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
        wanted = f"an integer of at least {least}" + (" or None" if or_none else "")
        raise ValueError(f"{name} must be {wanted}; got {value!r}.")


def check_between(name: str, value: object, low: float, high: float = math.inf) -> None:
    if not is_real(value) or not low < value < high:
        bounded = high < math.inf
        span = f"strictly between {low} and {high}" if bounded else f"above {low}"
        raise ValueError(f"{name} must be a number {span}; got {value!r}.")


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")


def refuse_with_key(arguments: Mapping[str, object]) -> None:
    for name in (name for name, value in arguments.items() if value is not None):
        raise ValueError(
            f"With key=, each row is compared with its match and nothing is tested, so {name} "
            "has no meaning. Leave one of the two out."
        )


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
