"""A named change, and the rows and cells that no named change accounts for yet."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..finding import Scatter
from ..histograms import Histogram
from ..summaries import Clue
from .rules import Rule, Rules
from .sheet import Sheet

_USUAL_THRESHOLD = 13.0  # of the scan, when the rows are independent
_STRATA = 12


@dataclass(frozen=True, eq=False)
class Cause:
    """What happened, as in "price multiplied by 10", and an event that shows it."""

    kind: str
    columns: tuple[int, ...]
    what: str  # follows the names of the columns
    event: str  # the rows whose shares are given, if `what` does not say
    flags: np.ndarray
    # The rows whose cells in `columns` it accounts for. None is all of them.
    cells: np.ndarray | None = None
    where: Rule = ()
    clarity: np.ndarray | None = None  # The best examples are the rows with the most.
    clue: Clue | None = None  # for the summary of its first column
    # It is drawn as its `chart`, as bars of the flagged rows with this `label`, or else as the
    # histogram of its first column.
    chart: Histogram | Scatter | None = None
    label: str = ""
    # Groups of rows whose sizes it has changed. None is the flagged rows and the others.
    strata: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Remainder:
    """What is left to explain."""

    rules: Rules
    threshold: float  # the score above which the scan finds an event significant
    kept: np.ndarray  # flags the rows that are still compared
    explained: Mapping[int, np.ndarray]  # by column, flags the cells that have a cause

    @property
    def sheet(self) -> Sheet:
        return self.rules.sheet

    @property
    def noise(self) -> float:
        """How much more a χ² varies than it would among independent rows."""
        return max(1.0, self.threshold / _USUAL_THRESHOLD)

    @cached_property
    def spoiled(self) -> frozenset[int]:
        """The columns with too few cells left to predict others."""
        return frozenset(i for i, cells in self.explained.items() if cells.mean() > 0.3)

    def rows(self, columns: Iterable[int]) -> np.ndarray:
        """Flag the rows whose cells in some columns are all left."""
        rows = self.kept
        for column in self.explained.keys() & columns:
            rows = rows & ~self.explained[column]
        return rows

    def without(self, columns: Iterable[int], cells: np.ndarray | None) -> "Remainder":
        """Set aside the flagged cells of some columns, in both rows of any pair."""
        cells = np.ones_like(self.kept) if cells is None else cells
        cells = cells | cells[self.sheet.twins]
        more = {column: cells | self.explained.get(column, False) for column in columns}
        return replace(self, explained={**self.explained, **more})

    def balanced(self, strata: np.ndarray) -> "Remainder":
        """Drop random rows, until both samples have the same mix of some strata."""
        sheet = self.sheet
        places = 2 * strata.astype(int) + sheet.in_y
        n_strata = int(strata.max()) + 1
        counts = np.bincount(places, self.kept, 2 * n_strata).reshape(-1, 2)
        shares = counts / np.maximum(counts.sum(0), 1)
        chances = shares.min(1, keepdims=True) / np.maximum(shares, 1e-12)
        is_kept = sheet.uniform * chances.max(0)[places % 2] < chances.ravel()[places]
        return replace(self, kept=self.kept & is_kept & is_kept[sheet.twins])

    def imbalance(self) -> float:
        """Sum the columns' squared gaps in mean score, beyond two standard errors."""
        parts = self.kept & self.sheet.sides
        sizes = np.maximum(parts.sum(1), 1)
        gaps = self.sheet.scores @ ([-1, 1] / sizes @ parts).astype(np.float32)
        gaps = np.delete(gaps, list(self.explained))
        return float(np.maximum(gaps**2 - 4 * np.sum(1 / sizes), 0).sum())

    def strata(self, column: int) -> np.ndarray:
        """Number a column's common values, and narrow ranges of its others."""
        places = self.sheet.distinct[column][1]
        counts = np.bincount(places)
        if column in self.sheet.ordered.keys:
            return np.where(counts < 10, len(counts), np.arange(len(counts)))[places]
        middles = (counts.cumsum() - counts / 2) / len(places)
        return (middles * max(_STRATA, len(places) ** 0.5 / 4)).astype(int)[places]

    def locate(
        self, values: np.ndarray, rows: np.ndarray, columns: Iterable[int]
    ) -> Rule:
        """Find the segment, by some other column, that holds all of a difference."""
        conditions = self.rules.conditions
        allowed = ~np.isin(conditions.columns, [*columns, *self.spoiled])
        if values.dtype != bool:
            # A cut in a correlated column would pick out this one's large values, and be
            # taken for a segment. So only single values and dates may locate a number.
            headings = self.sheet.headings
            is_time = [headings[i].type.kind == "date" for i in conditions.columns]
            allowed &= (conditions.low == conditions.high) | np.array(is_time, bool)
        return self.rules.locate(values, rows, allowed, self.noise)

    def located(self, cause: Cause, rows: np.ndarray) -> Cause:
        """Narrow a cause to the segment, if any, that holds all of its change."""
        if not (where := self.locate(cause.flags, rows, cause.columns)):
            return cause
        inside = self.rules.flags(where)
        cells = None if cause.cells is None else cause.cells | inside
        return replace(cause, where=where, flags=cause.flags & inside, cells=cells)
