"""The `given` parameter: from columns or arrays to strata, with notes on them."""

from collections.abc import Hashable, Sequence
from itertools import compress
from typing import TypeAlias

import numpy as np

from .._data.datasets import Dataset, Labels, columns_of
from .._data.kinds import ColumnType
from .._data.reading import Kinds, as_labels, read, with_kinds
from .._data.table import read_tables
from .._engine.dependence import Dependence
from .._engine.strata import Stratification
from .._notes import note, warn
from .._seeds import Seed

Given: TypeAlias = Hashable | Sequence[object] | None

_MAX_COLUMNS = 64
# The largest shares of Y, beyond what chance gives, that may have levels which X lacks, and
# that may be in a stratum with no row of X.
_MAX_NEW, _MAX_ALONE = 0.1, 0.75


class NoCounterpartError(ValueError):
    """Much of Y is like no row of X, so that a pass would say nothing about it."""


def given_labels(given: Given) -> Labels:
    """Return the columns that `given` names. It names none if it holds arrays."""
    entries = as_labels(given)
    return entries if all(map(np.isscalar, entries)) else []


def read_given(
    given: Given, samples: Sequence[Dataset], kinds: Kinds, dependence: Dependence
) -> list[Dataset]:
    """Take the given columns of each sample, or read the arrays that stand for them."""
    if len(samples) != 2:
        raise ValueError(f"given needs two samples; got {len(samples)}.")
    if not dependence.is_free:
        raise ValueError(
            "given needs independent rows, so it cannot be combined with groups, paired or "
            "block_size."
        )
    if labels := given_labels(given):
        asked = {name: kind for name, kind in (kinds or {}).items() if name in labels}
        return with_kinds([_select(data, labels) for data in samples], asked)
    entries = as_labels(given)
    found = [
        read(entry, f"given[{i}]", min_rows=1) for i, entry in enumerate(entries[:2])
    ]
    if len(entries) != 2 or list(map(len, found)) != list(map(len, samples)):
        raise ValueError(
            "given must name columns, or hold one array for each of X and Y with an entry "
            f"for each row: expected lengths {list(map(len, samples))}."
        )
    found[1] = read(found[1], found[1].name, found[0].labels, min_rows=1)
    if found[0].width != found[1].width or found[0].width > _MAX_COLUMNS:
        raise ValueError(
            f"The arrays in given must have the same columns, and at most {_MAX_COLUMNS}; got "
            f"shapes {found[0].shape} and {found[1].shape}."
        )
    return found


def stratify(given: Sequence[Dataset], seed: Seed) -> Stratification:
    """Gather rows that are alike in what is given, and say how that went."""
    labels = np.repeat([0, 1], list(map(len, given)))
    names = given[0].labels or []
    found = Stratification.of(*_cells(given), labels, seed.rng("strata"))
    alone = found.alone(labels)
    if alone.all():
        raise ValueError(
            "No row has a counterpart in the other sample with the same given values, so "
            "nothing can be compared. Give fewer or coarser columns, and leave out dates and "
            "ids with ignore= instead."
        )
    for strata, most in (found.levels, _MAX_NEW), (found.strata, _MAX_ALONE):
        if share := _share_alone(strata, labels == 1, most):
            raise NoCounterpartError(
                f"{share:.0%} of the rows of {given[1].name} have given values that "
                f"{given[0].name} lacks, so the samples differ in {names or 'those'}. To "
                "compare the other rows with their like, drop these."
            )
    how = "Rows were compared only with others that are alike in these."
    if found.continuous.any():
        how = (
            "Rows were compared only with a few neighbours in what is given. As those are not "
            "exactly alike, the p-value is approximate."
        )
    note("given", how, names)
    if alone.any():
        x, y = np.bincount(labels[alone], minlength=2)
        note(
            "no_counterpart",
            f"{x:,} rows of X and {y:,} of Y have no counterpart in the other sample, and so "
            "do not count.",
        )
    if found.imbalance < 1e-3:
        warn(
            "confounded",
            "Even neighbouring rows differ between the samples in what is given, so the "
            "p-value may be too small. Give fewer continuous columns.",
            compress(names, found.continuous),
        )
    return found


def _share_alone(strata: np.ndarray, in_y: np.ndarray, most: float) -> float:
    """Return the share of Y whose strata have no row of X, if that is too large, or else 0."""
    sizes, from_y = np.bincount(strata), np.bincount(strata, in_y)
    # In small strata, some rows of Y are alone by chance.
    chances, n_rows = in_y.mean() ** sizes, in_y.sum()
    expected, deviation = sizes @ chances, np.sqrt(sizes**2 @ (chances * (1 - chances)))
    alone = sizes[sizes == from_y].sum()
    is_many = alone - expected > max(most * (n_rows - expected), 4 * deviation, 5)
    return float(alone / n_rows) if is_many else 0.0


def _select(data: Dataset, labels: Labels) -> Dataset:
    known = list(data.labels or range(data.width) if len(data.shape) == 2 else ())
    if unknown := [label for label in labels if label not in known]:
        raise ValueError(
            f"given has {unknown}, but {data.name} has no such columns. Name columns of both "
            "samples, or pass one array for each sample."
        )
    return data.select([known.index(label) for label in labels])


def _cells(given: Sequence[Dataset]) -> tuple[np.ndarray, np.ndarray]:
    """Return the pooled cells, and flag the columns of levels."""
    columns = list(zip(*map(columns_of, given), strict=True))
    # Of identifiers and texts, only an equal value is alike.
    types = [
        ColumnType("category") if type_.kind in ("identifier", "text") else type_
        for type_ in map(ColumnType.of, columns)
    ]
    first, second = read_tables(columns, types, revise=False)
    first.require_readable()
    return np.concatenate([first.cells, second.cells]), first.categorical
