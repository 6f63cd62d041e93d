"""The `given` parameter: from columns or arrays to strata, with notes on them."""

from collections.abc import Hashable, Sequence
from itertools import compress
from typing import TypeAlias

import numpy as np

from .._backend.notes import note, warn
from .._backend.seeds import Seed
from .._data.columns import Column
from .._data.datasets import Dataset, Labels
from .._data.kinds import ColumnType
from .._data.reading import Kinds, as_labels, read, with_kinds
from .._designs.strata import Stratification

Given: TypeAlias = Hashable | Sequence[object] | None

_MAX_COLUMNS = 64


def given_labels(given: Given) -> Labels:
    """Return the columns that `given` names. It names none if it holds arrays."""
    entries = as_labels(given)
    return entries if all(map(np.isscalar, entries)) else []


def read_given(given: Given, samples: Sequence[Dataset], kinds: Kinds) -> list[Dataset]:
    """Take the given columns of each sample, or read the arrays that stand for them."""
    if len(samples) != 2:
        raise ValueError(f"given needs two samples; got {len(samples)}.")
    if labels := given_labels(given):
        own = {label: kind for label, kind in (kinds or {}).items() if label in labels}
        return with_kinds([_select(data, labels) for data in samples], own)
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
    if found.continuous.any():
        note(
            "given",
            "Rows were compared only with a few neighbours in what is given. As those are not "
            "exactly alike, the p-value is approximate.",
            names,
        )
    else:
        note(
            "given",
            "Rows were compared only with others that are alike in these.",
            names,
        )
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
    if all(data.is_numeric for data in given):
        cells = np.concatenate([data.numbers().load() for data in given]).astype(float)
        return cells, np.zeros(cells.shape[1], bool)
    values, categorical = [], []
    for own in zip(*map(_columns, given), strict=True):
        type_ = ColumnType.of(own)
        if type_.kind in ("identifier", "text"):  # only an equal value is alike
            type_ = ColumnType("category")
        values.append(np.concatenate(list(map(type_.cells, own))))
        categorical.append(type_.has_levels)
    return np.column_stack(values), np.array(categorical)


def _columns(data: Dataset) -> list[Column]:
    if data.columns is not None:
        return data.columns
    cells = np.asarray(data.native).reshape(len(data), -1)
    return [
        Column.of_objects(own.tolist(), i, data.name) for i, own in enumerate(cells.T)
    ]
