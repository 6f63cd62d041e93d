"""The events of single columns, which are those that the test's members count."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..._encoders.text import MAX_TERMS
from ..._engine.comparison import Comparison
from ..._engine.counts import CountForm, CountStatistic
from ..._engine.features import UnitSums
from ..._engine.pool import Pool
from ..._members.events import MISSING, Conditions, count_statistics
from ..._members.levels import Forms, levels
from ..._members.member import MAX_SCANNED_COLUMNS, Sources
from ..._members.missing import missing
from ..._members.repeats import Multiples, is_multiple, repeats
from ..._members.tails import tails
from ..._members.terms import Terms, chosen_terms
from ..summaries import Clue
from .sheet import Sheet
from .signals import Family, squares

Events = Terms | Multiples | Conditions


def single_families(sheet: Sheet, comparison: Comparison) -> Iterator[Family]:
    """Yield the columns' locations, spreads, gaps, values, tails, rounding and terms."""
    yield from (_moments(sheet, comparison, power) for power in (1, 2))
    for statistic in _statistics(comparison.pool):
        yield _counted(sheet, comparison, statistic)


def _statistics(pool: Pool) -> list[CountStatistic]:
    members = [missing, levels] if pool.pilot.table is not None else []
    if len(pool.categorical) <= MAX_SCANNED_COLUMNS:
        members += [repeats, tails]
    planned = [s for plan in members for s in plan(pool, Sources()).statistics]
    for unit in MAX_TERMS:
        planned += count_statistics(unit, chosen_terms(pool, unit), pool)
    return [statistic for statistic in planned if isinstance(statistic, CountStatistic)]


def _counted(sheet: Sheet, comparison: Comparison, statistic: CountStatistic) -> Family:
    """List a statistic's events and then, if it has a partition, each column's as one."""
    events, design = statistic.feature_map, comparison.permuted
    assert isinstance(events, Events)
    units = np.arange(design.n_units)
    summary = UnitSums(units, _sums(sheet, events).to(statistic.centre))
    form = statistic.form(summary, design, comparison.pool.resources)
    if isinstance(events, Terms):
        form = replace(form, partition=None)
    together = [] if form.partition is None else list(sheet.ordered.keys)
    count, columns = len(events.columns), np.r_[events.columns, together].astype(int)

    def clue(i: int) -> Clue:
        return _clue(sheet, events, i) if i < count else Clue("levels")

    def read(i: int, _: frozenset[int]) -> np.ndarray:
        return _flags(sheet, events, i) if i < count else sheet.distinct[columns[i]][1]

    return Family(partial(_scores, form), columns[:, None], clue, read)


def _scores(form: CountForm, weights: Tensor) -> Tensor:
    each, together = form.scores(weights)
    return each if together is None else torch.cat([each, together], 1)


def _sums(sheet: Sheet, events: Events) -> Tensor:
    """Count each event in each unit."""
    sizes = np.diff(sheet.bounds, append=len(sheet.in_y))
    units = np.repeat(np.arange(len(sizes)), sizes)  # The last has the rows left out.
    if isinstance(events, Conditions):
        return events.sums(sheet.chunk, units)[: len(sizes) - 1]
    if isinstance(events, Terms):
        rows = np.arange(len(units))
        members = sparse.csr_array((np.ones(len(rows)), (units, rows)))
        counts = (members @ events.flags(sheet.chunk)).toarray()[: len(sizes) - 1]
    else:
        each = (_flags(sheet, events, i)[None] for i in range(len(events.columns)))
        counts = np.hstack(list(map(sheet.sums, each)))
    return torch.from_numpy(counts)


def _moments(sheet: Sheet, comparison: Comparison, power: int) -> Family:
    """Compare the means of the normal scores or of their squares. Gaps count as the mean."""
    is_known = ~np.isnan(sheet.cells)
    features = sheet.scores**power
    means = features.sum(1) / np.maximum(is_known.sum(1), 1)
    features = (features - means[:, None].astype(np.float32)) * is_known
    spreads = features[:, : sheet.bounds[-1]].std(1)
    sums = sheet.sums(features) / np.where(spreads > 1e-4, spreads, np.inf)
    device = comparison.pool.resources.device
    sums = comparison.permuted.within_pairs(torch.from_numpy(sums).float().to(device))
    clue = Clue("location" if power == 1 else "spread")
    columns = np.arange(len(features))[:, None]
    return Family(
        partial(squares, sums, 0.0), columns, lambda _: clue, lambda i, _: features[i]
    )


def _clue(sheet: Sheet, events: Events, i: int) -> Clue:
    if isinstance(events, Terms):
        shares = sheet.shares(_flags(sheet, events, i))
        return Clue("term", term=(events.names[i], *shares))
    if isinstance(events, Multiples):
        return Clue("rounding", events.steps[i])
    low, high = events.low[i], events.high[i]
    if isinstance(events.source, Forms):
        return Clue("form", low)
    if high == MISSING:
        return Clue("missing")
    if events.columns[i] in sheet.ordered.keys:
        return Clue("levels")
    if low == high:
        return Clue("value", low)
    if high == np.inf:
        return Clue("above", np.nextafter(low, -np.inf))
    return Clue("below", np.nextafter(high, np.inf))


def _flags(sheet: Sheet, events: Events, i: int) -> np.ndarray:
    if isinstance(events, Multiples):
        values, places = sheet.distinct[events.columns[i]]
        return is_multiple(values, events.steps[i])[places]
    if isinstance(events, Conditions):
        return sheet.holds(events, i)
    return events.flags(sheet.chunk)[:, [i]].toarray()[:, 0] > 0
