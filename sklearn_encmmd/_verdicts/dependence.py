"""Refuse a rejection that rests on taking dependent rows for independent ones.

Dependence only ever makes a p-value too small. So where the data shows signs of it, a rejection
is checked under the cautious reading. It stands if that rejects too, and otherwise the two
readings disagree, and only the user can say which is right.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .._engine.dependence import Dependence
from .._engine.pool import Pool
from .._notes import recording
from .._run.learning import encode
from .._run.run import Run
from .entities import (
    entity_columns,
    find_copies,
    ignored_tables,
    look_alike,
    parts_are_clusters,
    unlike_sizes,
)

_DIGITS = re.compile(r"\d+")

_INDEPENDENT = "If every row is independent of the others, pass groups=False."
_COPIES = (
    "Many rows have exact copies in their own sample, and few in the other. The samples "
    "differ if each copy counts by itself, and not if copies count as one. Drop the copies, "
    f"or pass groups= to say which rows belong together. {_INDEPENDENT}"
)
_ENTITIES = (
    "The values of {!r} repeat within each sample, and seldom across them, as the ids of "
    "customers do. The samples differ if each row counts by itself, and not if rows with the "
    "same value count as one. If they belong together, keep one row for each value, or pass "
    f"groups= with that column's values, and leave it out with ignore=. {_INDEPENDENT}"
)
_CLUSTERS = (
    "Rows with the same group id are alike within a sample, but not across the samples. The "
    "samples differ if an id means the same group in each, and not otherwise. If each sample "
    "numbers its own subjects, make the ids distinct. If they are visits of the same "
    "subjects, pass paired=True as well."
)
_SIZES = (
    "The samples' groups differ in size (on average {} rows), which alone can make the test "
    "reject. One row from each group shows no difference. Keep the same number of rows from "
    "each group."
)
_HELD_ONLY = (
    " The cautious reading is of the held rows alone, and so misses rare or slight changes. "
    "AggregatedMMDTest(max_rows=None) puts it to all the rows."
)


def confirm_rejection(run: Run) -> None:
    with recording():  # The notes would be of runs that the user does not see.
        for cautious, doubt in _cautious_readings(run):
            if _pvalue(cautious) > run.chain.test.alpha:
                raise ValueError(doubt + _HELD_ONLY * bool(run.counted))


def _pvalue(run: Run) -> float:
    comparison = run.comparing(run.plan)
    return comparison.outcome.draws.pvalue if run.plan.leaves() else 0.0


def _cautious_readings(run: Run) -> Iterator[tuple[Run, str]]:
    """Yield each other way to read the rows, with what to say if it finds no difference."""
    dependence, pool = run.dependence, run.pool
    if dependence.is_declared or dependence.paired or dependence.serial:
        return
    if dependence.groups is None:
        yield from _as_entities(run)
        return
    if parts_are_clusters(pool, dependence.groups):
        parts = dependence.groups * len(pool.sizes) + pool.labels
        yield _grouped(run, parts), _CLUSTERS
    if means := unlike_sizes(run.design):
        yield _one_of_each(run, dependence.groups), _SIZES.format(means)


def _as_entities(run: Run) -> Iterator[tuple[Run, str]]:
    """Read copies of a row, or the rows that share a value in a column, as one entity."""
    if (ids := find_copies(run)) is not None:
        yield _grouped(run, ids), _COPIES
        return
    ignored = ignored_tables(run)
    if found := entity_columns(run, ignored):
        place = _coarsest(found)
        yield _grouped(run, found[place]), _ENTITIES.format(ignored[0].labels[place])
        return
    # A column that is compared may as well be one whose values have all been replaced. So its
    # values must look alike in the samples, as ids do and damage does not.
    tables = [data.table for data in run.datasets if data.table and not run.chain.steps]
    found = entity_columns(run, tables)
    found = {i: ids for i, ids in found.items() if look_alike(tables, i)}
    if found and len(found) < len(tables[0].types):
        place, others = _coarsest(found), _without_columns(run, list(found))
        doubt = _ENTITIES.format(tables[0].labels[place])
        type_ = tables[0].types[place]
        patterns = {_DIGITS.sub("#", level) for level in type_.levels}
        is_numbered = type_.kind == "identifier" or len(patterns) == 1
        # Unless they are as plainly ids as C-0412 is, the other columns must differ too.
        if is_numbered or _pvalue(others) <= max(0.05, run.chain.test.alpha):
            yield _grouped(others, found[place]), doubt
        elif not type_.has_levels:
            # Numbers that have truly moved differ group by group as well.
            yield _grouped(run, found[place]), doubt


def _coarsest(columns: dict[int, np.ndarray]) -> int:
    """Choose the column with the largest groups, which is the most cautious."""
    return min(columns, key=lambda place: len(np.unique(columns[place])))


def _grouped(run: Run, ids: np.ndarray) -> Run:
    groups = np.unique(ids, return_inverse=True)[1]
    if run.dependence.given:  # Strata hold single rows, and not groups.
        return _one_of_each(run, groups)
    return replace(run, dependence=Dependence(groups))


def _one_of_each(run: Run, groups: np.ndarray) -> Run:
    """Keep one row of each group in each sample."""
    pool = run.pool
    order = pool.seed.rng("one of each").permutation(len(pool))
    units = (groups * len(pool.sizes) + pool.labels)[order]
    return run.with_rows([order[np.unique(units, return_index=True)[1]]])


def _without_columns(run: Run, places: list[int]) -> Run:
    """Give some columns one value in all rows, so that the fitted test cannot see them."""
    tables = [data.table for data in run.inputs if data.table]
    inputs = []
    for data, table in zip(run.inputs, tables, strict=True):
        cells = table.cells.copy()
        cells[:, places] = tables[0].cells[0, places]
        inputs.append(replace(data, table=replace(table, cells=cells)))
    pool = run.everything
    samples = encode(run.chain.test, inputs, pool.seed)
    return replace(run, everything=Pool(samples, pool.seed, pool.resources))
