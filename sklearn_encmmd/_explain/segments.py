"""Short rules that pick out the rows in which the samples differ."""

import operator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._engine.comparison import Plan
from .._engine.counts import likelihood_ratio, pearson
from .._engine.designs import N_BINS, Design
from .._engine.draws import Scan
from .._engine.pool import Chunk, Pool
from .._members.events import LOWEST, MISSING, Conditions, Interval, Ordered, above
from .._notes import note
from .._run.run import Run
from .table import Heading, headings_of

_MAX_ROWS = 2**14
_MAX_CONDITIONS = 256
_MAX_SEGMENTS = 10
_SPLITS = 250
_CANDIDATES = 1000
_TAILS = 0.1, 0.25, 0.03, 0.01, 0.4  # in the order in which a budget allows them
_CLEAR = 8.0  # the χ² that a condition must add to the rest of its rule

# Longer rules are far more numerous, so each added condition must earn this much χ².
PENALTIES = 0.0, 6.0, 14.0
_BEAM = 3  # how many of the best pairs are given a third condition
_EXTENDED_VALUES = 2**22

Rule = tuple[int, ...]  # the places of its conditions


class Segment(NamedTuple):
    """Rows that are commoner in one sample than in the other."""

    rule: str
    share_x: float
    share_y: float
    adjusted_pvalue: float


def find_segments(run: Run, gate: float) -> tuple[Segment, ...]:
    """List the rules that stand out from the whole search. No p-value is below `gate`."""
    headings, most = headings_of(run), _MAX_CONDITIONS // 2
    if len(headings) > most:
        note("segments", f"Segments are not looked for among over {most} columns.")
        return ()
    searched = run.at_most(_MAX_ROWS)
    pool = searched.pool
    if searched is not run:
        note("segments", f"Segments were looked for in a random {len(pool):,} rows.")
    cells = Ordered.learn(pool)
    conditions = _conditions(cells, pool.census, headings)
    found = _search(searched, conditions, gate) if len(conditions.rates) else {}
    if not found:
        return ()
    words = partial(_words, conditions, cells, headings)
    shares = _shares(run.everything, conditions, list(found))
    return tuple(
        Segment(" and ".join(map(words, rule)), x, y, pvalue)
        for (rule, pvalue), (x, y) in zip(found.items(), shares, strict=True)
    )


def _conditions(
    cells: Ordered, census: np.ndarray, headings: list[Heading]
) -> Conditions:
    """Share a budget of conditions among the columns, each column's most useful first."""

    def propose(column: int, values: np.ndarray) -> list[Interval]:
        known = values[values.searchsorted(LOWEST) :]
        has_gaps = 0 < len(known) < len(values)
        found = [(MISSING, MISSING), (LOWEST, np.inf)] if has_gaps else []
        if column in cells.keys:
            ranks = range(min(len(cells.keys[column]), _MAX_CONDITIONS))
            found += [(rank, rank) for rank in ranks]
        elif len(known):
            found += _cuts(known, headings[column])
        return [(low, high) for low, high in found if is_useful(values, low, high)]

    def is_useful(values: np.ndarray, low: float, high: float) -> bool:
        count = values.searchsorted(high, "right") - values.searchsorted(low)
        is_common = len(values) // 500 <= count <= 0.9 * len(values)
        return bool(count >= 4 and (is_common or high == MISSING))

    proposed = Conditions.choose(cells, np.sort(cells.apply(census).T.copy()), propose)
    columns = proposed.columns
    turn = np.arange(len(columns)) - columns.searchsorted(columns)
    # A level says less than a cut, so columns of levels take two for each turn.
    turn = np.where(np.isin(columns, list(cells.keys)), turn // 2, turn)
    return proposed.subset(np.sort(np.argsort(turn, kind="stable")[:_MAX_CONDITIONS]))


def _cuts(known: np.ndarray, heading: Heading) -> list[Interval]:
    """Cut sorted numbers at round values near their quantiles."""
    span = known[-1 - len(known) // 10] - known[len(known) // 10]
    step = 10 ** np.floor(np.log10(span / 20)) if 1e-200 < span < 1e200 else 0.0
    if heading.type.kind in ("date", "duration"):
        step = max(unit for unit in (0, 1, 60, 3600, 86400) if unit <= span / 20)

    def cut(share: float) -> float:
        value = known[int(share * (len(known) - 1))]
        return float(f"{round(value / step) * step if step else value:.15g}")

    found = [(LOWEST, cut(0.5)), above(cut(0.5))]
    for share in _TAILS:
        found += [(LOWEST, cut(share)), above(cut(1 - share))]
    return found


def _search(run: Run, conditions: Conditions, gate: float) -> dict[Rule, float]:
    """Return the rules that are worth listing, each with its adjusted p-value."""
    pool, test = run.pool, run.chain.test
    # Each split repeats the whole search, so there are only as many as alpha needs.
    n_splits = max(_SPLITS, round(10 / test.alpha))
    comparison = replace(
        run.comparing(Plan()),
        calibration="binned" if run.design.n_units > 2 * N_BINS else "permutation",
        n_permutations=min(int(test.n_permutations), n_splits - 1),
    )
    holds = conditions.hold(pool.take(pool.arrange(np.arange(len(pool)))))
    search = RuleSearch.of(holds.float(), comparison.permuted)
    scan = Scan.of(comparison.on_splits([search]))
    candidates = search.best(comparison.observed, _CANDIDATES)
    in_y, threshold = pool.arrange(pool.labels) == 1, scan.largest.threshold(test.alpha)
    chosen = _select(candidates, holds.cpu().numpy(), in_y, threshold)
    return {rule: float(scan.adjusted(score, gate)) for rule, score in chosen.items()}


def _select(
    candidates: list[tuple[float, Rule]],
    holds: np.ndarray,
    in_y: np.ndarray,
    threshold: float,
) -> dict[Rule, float]:
    """Keep rules that need each of their conditions, and that earlier ones do not explain.

    The first such rule is kept even if it is not significant, as the best lead that there is.
    """
    chosen: dict[Rule, float] = {}
    unexplained = np.ones(len(holds), bool)
    for score, rule in candidates:
        if len(chosen) == _MAX_SEGMENTS or (chosen and score <= threshold):
            break
        flags = holds[:, list(rule)]
        inside = np.all(flags, axis=1)
        added = _chi_square(inside, in_y, unexplained) - PENALTIES[len(rule) - 1]
        if (not chosen or added > threshold) and _needs_all(flags, in_y):
            chosen[rule] = score
            unexplained &= ~inside
    return chosen


def _needs_all(holds: np.ndarray, in_y: np.ndarray) -> bool:
    """Tell whether a rule, given as its conditions' flags, is clearer than any shorter one."""
    inside, n_conditions = np.all(holds, axis=1), holds.shape[1]
    score = _chi_square(inside, in_y)
    shorter = (np.all(np.delete(holds, i, 1), axis=1) for i in range(n_conditions))
    if not score or n_conditions == 1:
        return score > 0
    return all(
        _chi_square(inside, in_y, rows) >= _CLEAR and score > _chi_square(rows, in_y)
        for rows in shorter
    )


def _chi_square(a: np.ndarray, b: np.ndarray, rows: np.ndarray | None = None) -> float:
    """Return Pearson's χ² for two flags, within the flagged rows or else all."""
    rows = np.ones_like(a) if rows is None else rows
    n, first, second, both = (np.count_nonzero(f & rows) for f in (rows, a, b, a & b))
    margins = float(first) * (n - first) * second * (n - second)
    return n * float(n * both - first * second) ** 2 / margins if margins else 0.0


def _shares(pool: Pool, conditions: Conditions, rules: list[Rule]) -> list[list[float]]:
    """Return, for each rule, the share of each sample's rows that it picks out."""

    def count(chunk: Chunk, labels: np.ndarray) -> np.ndarray:
        holds = conditions.hold(chunk).cpu().numpy()
        picked = [labels[holds[:, list(rule)].all(1)] for rule in rules]
        return np.array([np.bincount(part, minlength=2) for part in picked])

    counts = pool.fold(count, operator.add, pool.arrange(pool.labels), "Counting")
    return (counts / pool.sizes).tolist()


def _words(
    conditions: Conditions, cells: Ordered, headings: list[Heading], i: int
) -> str:
    column, low, high = conditions.columns[i], conditions.low[i], conditions.high[i]
    heading = headings[column]
    name = f"column {heading.name}" if heading.name.isdigit() else heading.name
    if high == MISSING or (low, high) == (LOWEST, np.inf):
        return f"{name} is {'missing' if high == MISSING else 'present'}"
    if heading.type.kind == "text":
        name = f"length of {name}"
    if column in cells.keys:
        level = heading.level(cells.keys[column][int(low)])
        plain = level and level == level.strip() and level.isprintable()
        relation = "starts like" if heading.type.prefix else "="
        return f"{name} {relation} {level if plain else repr(level)}"
    if low == LOWEST:
        return f"{name} <= {heading.show(high, 15)}"
    return f"{name} > {heading.show(np.nextafter(low, -np.inf), 15)}"


@dataclass(frozen=True)
class RuleSearch:
    """Every condition, every pair of them, and every extension of the best pairs."""

    holds: Tensor  # (rows, conditions), 0 or 1
    unit_of_row: Tensor
    pairs: Tensor  # (2, pairs); a condition paired with itself stands alone
    sums: Tensor  # (units, pairs)
    totals: Tensor
    sizes: np.ndarray

    @classmethod
    def of(cls, holds: Tensor, design: Design) -> "RuleSearch":
        width, device = holds.shape[1], holds.device
        pairs = torch.triu_indices(width, width, device=device)
        units = torch.from_numpy(design.unit_of_row).long().to(device)
        parts = holds[units.argsort(stable=True)].split(design.sizes.tolist())
        places = pairs[0] * width + pairs[1]
        sums = holds.new_empty(len(parts), len(places))
        for unit, part in enumerate(parts):
            sums[unit] = (part.T @ part).flatten().index_select(0, places)
        return cls(holds, units, pairs, sums, sums.sum(0), design.sample_sizes)

    def scores(self, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the penalised χ² of all pairs, the beam, and that of its extensions."""
        squares = self._squares(weights @ self.sums, self.totals)
        alone = self.pairs[0] == self.pairs[1]
        singles = squares[:, alone]
        parents = singles[:, self.pairs[0]].maximum(singles[:, self.pairs[1]])
        # A pair that is no better than one of its conditions would waste the beam.
        promising = squares * (squares > parents + 1)
        beam = promising.topk(min(_BEAM, squares.shape[1]), dim=1).indices
        step = max(1, _EXTENDED_VALUES // (_BEAM * len(self.holds)))
        triples = list(map(self._extend, weights.split(step), beam.split(step)))
        return squares - PENALTIES[1] * ~alone, beam, torch.cat(triples) - PENALTIES[2]

    def _extend(self, weights: Tensor, beam: Tensor) -> Tensor:
        first, second = self.pairs[:, beam]
        inside = self.holds.T[first] * self.holds.T[second]  # (splits, beam, rows)
        totals = (inside @ self.holds).flatten(1)
        gaps = inside.mul_(weights[:, :, self.unit_of_row]) @ self.holds
        return self._squares(gaps.flatten(1)[:, None], totals)

    def _squares(self, gaps: Tensor, totals: Tensor) -> Tensor:
        # Pearson's χ² is far cheaper, but overrates a few rows of a small sample.
        alike = self.sizes.max() < 1.5 * self.sizes.min()
        return (pearson if alike else likelihood_ratio)(gaps, totals, self.sizes)

    def evaluate(self, weights: Tensor) -> Tensor:
        short, _, long = self.scores(weights)
        return short.amax(1).maximum(long.amax(1)).double()[:, None]

    def best(self, weights: Tensor, count: int) -> list[tuple[float, Rule]]:
        """List the highest scores on one split, each with the conditions of its rule."""
        short, beam, long = (part[0] for part in self.scores(weights))
        scores, places = torch.cat([short, long]).sort(descending=True, stable=True)
        # The rules are listed in the order of the scores: pairs, and then extensions.
        pairs, conditions = self.pairs.T.tolist(), range(self.holds.shape[1])
        rules = pairs + [
            [*pairs[i], third] for i in beam.tolist() for third in conditions
        ]
        best = zip(scores[:count].tolist(), places[:count].tolist(), strict=True)
        return [(score, tuple(sorted(set(rules[place])))) for score, place in best]
