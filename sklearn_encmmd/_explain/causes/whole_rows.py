"""Events of whole rows: a cell that the others do not predict, and a row that has a copy."""

from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from ..._data.kinds import key
from ..._engine.comparison import Comparison
from ..._engine.pool import cell_hashes
from ..._members.events import MISSING
from ..summaries import Clue
from .rules import Rules
from .sheet import Sheet
from .signals import Family, of_counts

_FITTED_ROWS = 4096
_MAX_INDICATORS = 48
_RIDGE = 1e-4
_MIN_EXPLAINED = 0.15  # of a column's variance, for its errors to say anything new
_TAILS = np.array([0.3, 0.1, 0.03, 0.01, 0.002])
_PENALTY = 4.0
SIDES = "higher than", "lower than", "far from what"


@dataclass(frozen=True, eq=False)
class Relations:
    """The linear regression of each column on the others, fitted to the pooled rows."""

    sheet: Sheet
    predictors: np.ndarray  # (predictors, rows): standardised numbers, and indicators
    columns: np.ndarray  # of each predictor
    is_gap: np.ndarray  # flags those that say where their column is missing
    fitted: np.ndarray  # the places of some random rows
    _precisions: dict[frozenset[int], np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, rules: Rules, fitted: np.ndarray, ranked: bool) -> "Relations":
        """Fit to normal scores if `ranked`, and else to the numbers, whose sums stay exact."""
        sheet, conditions = rules.sheet, rules.conditions
        numeric = np.flatnonzero(sheet.scores[:, fitted].any(1))
        numbers = sheet.scores[numeric]
        for i, cells in enumerate([] if ranked else sheet.cells[numeric]):
            known = np.sort(cells[fitted][~np.isnan(cells[fitted])])
            low, middle, high = known[np.array([1, 25, 49]) * (len(known) - 1) // 50]
            with np.errstate(all="ignore"):
                scaled = (cells - middle) / (high - low or 1)
            numbers[i] = np.nan_to_num(scaled).clip(-4, 4)
        flagged = np.flatnonzero(conditions.low == conditions.high)
        count = np.clip(len(fitted) // 8 - len(numeric), 0, _MAX_INDICATORS)
        flagged = flagged[np.argsort(-conditions.rates[flagged], kind="stable")[:count]]
        predictors = np.concatenate([numbers, rules.holds[flagged]])
        predictors -= predictors[:, fitted].mean(1, keepdims=True)
        spreads = predictors[: len(numeric), fitted].std(1, keepdims=True)
        predictors[: len(numeric)] /= np.maximum(spreads, 1e-6)
        is_gap = np.pad(conditions.high[flagged] == MISSING, (len(numeric), 0))
        columns = np.r_[numeric, conditions.columns[flagged]]
        return cls(sheet, predictors, columns, is_gap, fitted)

    @cached_property
    def _covariance(self) -> np.ndarray:
        some = self.predictors[:, self.fitted].astype(float)
        return some @ some.T / len(self.fitted) + _RIDGE * np.eye(len(some))

    def _precision(self, without: frozenset[int]) -> np.ndarray:
        if without not in self._precisions:
            used = np.flatnonzero(~np.isin(self.columns, list(without)))
            block, precision = np.ix_(used, used), np.zeros_like(self._covariance)
            precision[block] = np.linalg.inv(self._covariance[block])
            self._precisions[without] = precision
        return self._precisions[without]

    def errors(self, column: int, without: frozenset[int] = frozenset()) -> np.ndarray:
        """Return a number's signed errors, or a level's squared ones.

        They are 0 if the columns that may be used do not predict this one.
        """
        targets = np.flatnonzero((self.columns == column) & ~self.is_gap)
        precision = self._precision(without - {column})[targets]
        # A column's indicators are predicted together, from the other columns alone.
        residual = np.linalg.inv(precision[:, targets])
        if (
            residual.trace()
            >= (1 - _MIN_EXPLAINED) * self._covariance[targets, targets].sum()
        ):
            return np.zeros(len(self.sheet.in_y), np.float32)
        errors = (residual @ precision).astype(np.float32) @ self.predictors
        has_levels = column in self.sheet.ordered.keys
        errors = np.square(errors).sum(0) if has_levels else errors[0]
        return errors * ~np.isnan(self.sheet.cells[column])

    def partners(self, column: int) -> list[int]:
        """List the other columns, with those that go most closely with this one first."""
        spreads = np.sqrt(self._covariance.diagonal())
        squares = (self._covariance / spreads / spreads[:, None]) ** 2
        ties = squares[(self.columns == column) & ~self.is_gap].sum(0) * ~self.is_gap
        order = np.argsort(-np.bincount(self.columns, ties), kind="stable").tolist()
        return [other for other in order if other != column and other in self.columns]

    def tails(self, errors: np.ndarray, side: int) -> np.ndarray:
        """Flag the rows (tails, rows) whose errors are largest on one of the `SIDES`."""
        sizes = on_side(errors, side)
        ordered = np.sort(sizes[self.fitted])
        cuts = ordered[-1 - (_TAILS * len(ordered)).astype(int)]
        # The margin keeps equal rows on one side of a cut, however they were rounded.
        return sizes > cuts[:, None] + 1e-5

    def family(self, comparison: Comparison) -> Family:
        targets, counts = [], [np.empty((comparison.permuted.n_units, 0))]
        for column in np.unique(self.columns).tolist():
            if (errors := self.errors(column)).any():
                for side in [2] if column in self.sheet.ordered.keys else range(3):
                    targets.append((column, side))
                    counts.append(self.sheet.sums(self.tails(errors, side)))
        events = np.repeat(np.array(targets, int).reshape(-1, 2), len(_TAILS), 0)

        def read(i: int, without: frozenset[int]) -> np.ndarray:
            column, side = events[i].tolist()
            return self.tails(self.errors(column, without), side)[i % len(_TAILS)]

        score = of_counts(comparison, np.hstack(counts), np.full(len(events), _PENALTY))
        return Family(
            score, events[:, :1], lambda i: Clue("relation", events[i, 1]), read
        )


def on_side(errors: np.ndarray, side: int) -> np.ndarray:
    return (errors, -errors, np.abs(errors))[side]


def relations(rules: Rules, comparison: Comparison) -> list[Relations]:
    """Fit the regressions on normal scores and on plain numbers, if the rows are enough."""
    sheet, pool = rules.sheet, comparison.pool
    if len(pool) < 4 * len(sheet.headings):
        return []
    fitted = np.sort(pool.choose(_FITTED_ROWS, "relations"))
    return [Relations.of(rules, fitted, ranked) for ranked in (True, False)]


def copies(sheet: Sheet, comparison: Comparison) -> Family:
    """Make the one event that a row is equal to another."""
    count = sheet.bounds[-1]
    cells = sheet.cells[:, :count].T.copy()
    for place, texts in sheet.chunk.texts.items():
        cells[:, place] = np.nan_to_num(cells[:, place]) + list(map(key, texts[:count]))
    terms = cell_hashes(cells)

    @cache
    def read(_: int, without: frozenset[int]) -> np.ndarray:
        hashes = terms.sum(1) - terms[:, list(without)].sum(1)
        places = np.unique(hashes, return_inverse=True)[1]
        return np.pad(np.bincount(places)[places] > 1, (0, len(sheet.in_y) - count))

    score = of_counts(comparison, sheet.sums(read(0, frozenset())[None]), np.zeros(1))
    return Family(score, np.empty((1, 0), int), lambda _: Clue("copies"), read)
