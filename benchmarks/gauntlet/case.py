"""Two samples, and what is true of them."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

ROWS = 300  # on each side


class Unsuitable(Exception):
    """The check would prove nothing on this table."""


def require(condition):
    if not condition:
        raise Unsuitable


def parquet(table, stem):
    table.to_parquet(path := stem.with_suffix(".parquet"), index=False)
    return path


def csv(suffix=".csv", **options):
    def save(table, stem):
        table.to_csv(path := stem.with_suffix(suffix), **{"index": False, **options})
        return path

    return save


class Case(NamedTuple):
    """The library gets the frames. The command gets `old` in Parquet, and `new` as saved."""

    old: pd.DataFrame
    new: pd.DataFrame
    save: Callable = parquet
    flags: tuple = ()  # these settle a file that is truly ambiguous
    aligned: bool = False  # the rows match in order, so they may be paired
    independent: bool = False  # the sides differ by chance as well
    changed: float = 0  # the share of the rows that truly changed
    damaged: bool = False
    culprits: tuple = ()  # one of these columns must be named first
