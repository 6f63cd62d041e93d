"""Conditions on a table's columns, and every pair of them."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..._engine.comparison import Comparison
from ..._engine.pool import Pool
from ..._members.events import LOWEST, MISSING, Conditions, Interval, above, in_cells
from ..summaries import Clue
from ..table import Heading
from .sheet import Sheet
from .signals import Family, of_counts

MAX_CONDITIONS = 128
_TAILS = 0.1, 0.25, 0.03, 0.01, 0.4  # in the order in which a budget allows them
_PENALTIES = 3.0, 8.0  # Pairs are far more numerous, so they must earn more χ².
_CLEAR = 14.0  # the χ² that singles out one of all the conditions

Rule = tuple[int, ...]  # the places of its conditions


@dataclass(frozen=True, eq=False)
class Rules:
    sheet: Sheet
    conditions: Conditions
    holds: np.ndarray  # (conditions, rows), 0 or 1

    @classmethod
    def of(cls, sheet: Sheet, pool: Pool) -> "Rules":
        conditions = _conditions(pool, sheet)
        holds = np.empty((len(conditions.columns), len(sheet.in_y)), np.float32)
        for i, row in enumerate(holds):
            row[:] = sheet.holds(conditions, i)
        return cls(sheet, conditions, holds)

    @classmethod
    def none(cls, sheet: Sheet) -> "Rules":
        conditions = Conditions(sheet.ordered, np.empty(0, int), *np.empty((3, 0)))
        return cls(sheet, conditions, np.empty((0, len(sheet.in_y)), np.float32))

    def family(self, comparison: Comparison) -> Family:
        """List the conditions alone, and their pairs from two columns."""
        columns = self.conditions.columns
        is_wanted = (columns[:, None] < columns) | np.eye(len(columns), dtype=bool)
        pairs, places = np.argwhere(is_wanted), np.flatnonzero(is_wanted)
        parts = (self.holds[:, a:b] for a, b in pairwise(self.sheet.bounds))
        counts = np.array([(part @ part.T).take(places) for part in parts])
        is_common = counts.sum(0) >= np.where(pairs[:, 0] == pairs[:, 1], 4, 10)
        pairs, counts = pairs[is_common], counts[:, is_common]
        penalties = np.where(pairs[:, 0] == pairs[:, 1], *_PENALTIES)

        def clue(i: int) -> Clue:
            return Clue("rule", rule=tuple(dict.fromkeys(pairs[i].tolist())))

        def read(i: int, _: frozenset[int]) -> np.ndarray:
            return self.flags(clue(i).rule)

        score = of_counts(comparison, counts, penalties)
        return Family(score, columns[pairs], clue, read)

    def flags(self, rule: Rule) -> np.ndarray:
        return np.all(self.holds[list(rule)] > 0, axis=0)

    def columns(self, rule: Rule) -> tuple[int, ...]:
        return tuple(self.conditions.columns[list(rule)].tolist())

    def locate(
        self, values: np.ndarray, rows: np.ndarray, allowed: np.ndarray, noise: float
    ) -> Rule:
        """Find the condition, if any, outside which the samples' mean values are alike.

        Only the flagged rows and the `allowed` conditions count.
        """
        in_x, in_y = rows & self.sheet.sides
        if not (in_x.any() and in_y.any() and allowed.any()):
            return ()
        centred = values - values[rows].mean()
        parts = np.array([in_x, in_y, in_x * centred, in_y * centred], np.float32)
        inside, whole = parts @ self.holds.T, parts.sum(1, keepdims=True)
        variance = noise * np.mean(centred[rows] ** 2) + 1e-12

        def compare(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            n, m = np.maximum(sums[:2], 1)
            gaps = (sums[3] / m - sums[2] / n) * (sums[:2].min(0) > 0)
            return np.abs(gaps), gaps**2 / (variance * (1 / n + 1 / m))

        (gaps, scores), (leaks, outside) = compare(inside), compare(whole - inside)
        best = int(np.argmax(scores * allowed))
        is_clearer = scores[best] + outside[best] - compare(whole)[1][0] > _CLEAR
        is_all = leaks[best] < gaps[best] * (0.3 if outside[best] < 6 else 0.03)
        return (best,) if is_clearer and is_all else ()

    def narrowed(self, rule: Rule, rows: np.ndarray, noise: float) -> Rule:
        """Add a condition to a rule, if all of its difference is in the rows that meet it."""
        inside, chi_square = self.flags(rule), self.sheet.chi_square
        # These are the counts of each sample's rows that meet each condition too.
        parts = rows & self.sheet.sides
        counts, sizes = (parts & inside).astype(np.float32) @ self.holds.T, parts.sum(1)
        rates = counts.sum(0) / max(1, sizes.sum())
        gaps = np.diff(counts / np.maximum(sizes, 1)[:, None], axis=0)[0]
        best = int(np.argmax(gaps**2 / (rates * (1 - rates) + 1e-9)))
        narrow = inside & self.flags((best,))
        gain = chi_square(narrow, rows) - chi_square(inside, rows)
        is_all = chi_square(inside, rows & ~narrow) < _CLEAR * noise / 2
        is_new = self.conditions.columns[best] not in self.columns(rule)
        is_better = gain > _CLEAR * noise and is_all and is_new
        return tuple(sorted([*rule, best])) if is_better else rule

    def words(self, rule: Rule, quoted: bool = True) -> str:
        return " and ".join(self._words(i, quoted) for i in rule)

    def _words(self, i: int, quoted: bool) -> str:
        column = self.conditions.columns[i]
        low, high = self.conditions.low[i], self.conditions.high[i]
        heading, keys = self.sheet.headings[column], self.sheet.ordered.keys
        name = heading.title
        if high == MISSING or (low, high) == (LOWEST, np.inf):
            return f"{name} is {'missing' if high == MISSING else 'present'}"
        if heading.type.kind == "text":
            name = f"length of {name}"
        if column in keys:
            level = heading.level(keys[column][int(low)])
            plain = level and level == level.strip() and level.isprintable()
            relation = "starts like" if heading.type.prefix else "="
            return f"{name} {relation} {level if plain and not quoted else repr(level)}"
        if low == LOWEST:
            return f"{name} <= {heading.show(high, 15)}"
        return f"{name} > {heading.show(np.nextafter(low, -np.inf), 15)}"


def _conditions(pool: Pool, sheet: Sheet) -> Conditions:
    """Share a budget of conditions among the columns, each column's most useful first."""
    keys = sheet.ordered.keys

    def propose(column: int, values: np.ndarray) -> list[Interval]:
        known = values[values.searchsorted(LOWEST) :]
        has_gaps = 0 < len(known) < len(values)
        found = [(MISSING, MISSING), (LOWEST, np.inf)] if has_gaps else []
        if column in keys:
            found += [(i, i) for i in range(min(len(keys[column]), MAX_CONDITIONS))]
        elif len(known):
            found += _cuts(known, sheet.headings[column])
        return [(low, high) for low, high in found if is_useful(values, low, high)]

    def is_useful(values: np.ndarray, low: float, high: float) -> bool:
        count = values.searchsorted(high, "right") - values.searchsorted(low)
        is_common = len(values) // 500 <= count <= 0.9 * len(values)
        return bool(count >= 4 and (is_common or high == MISSING))

    proposed = in_cells(pool, propose)
    columns = proposed.columns
    turn = np.arange(len(columns)) - columns.searchsorted(columns)
    # The columns take turns. A level covers fewer rows than a cut, so two count as one turn.
    turn = np.where(np.isin(columns, list(keys)), turn // 2, turn)
    return proposed.subset(np.sort(np.argsort(turn, kind="stable")[:MAX_CONDITIONS]))


def _cuts(known: np.ndarray, heading: Heading) -> list[Interval]:
    """Cut sorted numbers at round values near their quantiles."""
    span = known[-1 - len(known) // 10] - known[len(known) // 10]
    step = 10 ** np.floor(np.log10(span / 20)) if 1e-200 < span < 1e200 else 0.0
    if heading.type.kind in ("date", "duration"):
        step = max(unit for unit in (0, 1, 60, 3600, 86400) if unit <= span / 20)

    def cut(share: float) -> float:
        value = known[int(share * (len(known) - 1))]
        is_rounded = abs(value) < 1e15 * step
        return float(f"{round(value / step) * step if is_rounded else value:.15g}")

    found = [(LOWEST, cut(0.5)), above(cut(0.5))]
    for share in _TAILS:
        found += [(LOWEST, cut(share)), above(cut(1 - share))]
    return found
