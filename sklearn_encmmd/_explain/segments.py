"""Short rules that pick out the rows in which the samples differ."""

import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from .._backend.notes import note
from .._backend.pool import Chunk
from .._designs.binned import N_BINS, coarsen
from .._designs.permutation import evaluate_splits
from .._representations.views.events import (
    LOWEST,
    MISSING,
    Conditions,
    Interval,
    Ordered,
    above,
)
from .._run.run import Run
from .._statistics.aggregation import Draws
from .._statistics.rules import PENALTIES, RuleSearch
from .table import Heading

_MAX_ROWS = 2**14
_MAX_CONDITIONS = 256
_MAX_SEGMENTS = 10
_SPLITS = 250
_CANDIDATES = 1000
_TAILS = 0.1, 0.25, 0.03, 0.01, 0.4  # in the order in which a budget allows them
_CLEAR = 8.0  # the χ² that a condition must add to the rest of its rule


class Segment(NamedTuple):
    """Rows that are commoner in one sample than in the other."""

    rule: str
    share_x: float
    share_y: float
    adjusted_pvalue: float


def find_segments(
    run: Run, headings: list[Heading], gate: float
) -> tuple[Segment, ...]:
    """List the rules that stand out from the whole search. No p-value is below `gate`."""
    if len(headings) > _MAX_CONDITIONS // 2:
        note(
            "segments",
            f"Segments are not looked for among over {_MAX_CONDITIONS // 2} columns.",
        )
        return ()
    searched = run.at_most(_MAX_ROWS)
    pool, design, test = searched.pool, searched.design, run.chain.test
    if searched is not run:
        note("segments", f"Segments were looked for in a random {len(pool):,} rows.")
    cells = Ordered.learn(pool)
    conditions = _conditions(cells, pool.census, headings)
    if not len(conditions.rates):
        return ()
    if design.n_units > 2 * N_BINS:
        design = coarsen(design, pool.seed.rng("bins"))
    holds = conditions.hold(pool.take(pool.arrange(np.arange(len(pool)))))
    search = RuleSearch.of(holds.float(), design)
    # Each split repeats the whole search, so there are only as many as alpha needs.
    count = min(int(test.n_permutations), max(_SPLITS, round(10 / test.alpha)) - 1)
    (values,) = evaluate_splits([search], design, count, pool.seed, pool.resources)
    draws = Draws.of_form(values[:, 0])
    candidates = search.best(
        design.contrasts(design.labels[None], holds.device), _CANDIDATES
    )
    in_y = pool.arrange(pool.labels) == 1
    chosen = list(
        _select(candidates, holds.cpu().numpy(), in_y, draws.threshold(test.alpha))
    )
    if not chosen:
        return ()

    def tally(chunk: Chunk, labels: np.ndarray) -> np.ndarray:
        own = conditions.hold(chunk)
        inside = (
            torch.stack([own[:, list(rule)].all(1) for _, rule in chosen]).cpu().numpy()
        )
        return np.array([inside[:, labels == label].sum(1) for label in (0, 1)])

    counts = run.pool.fold(
        tally, operator.add, run.pool.arrange(run.pool.labels), "Counting"
    )
    return tuple(
        Segment(
            " and ".join(_words(conditions, i, cells, headings) for i in rule),
            float(x / run.pool.sizes[0]),
            float(y / run.pool.sizes[1]),
            max(gate, float(draws.share_at_least(min(score, draws.values[0])))),
        )
        for (score, rule), (x, y) in zip(chosen, counts.T, strict=True)
    )


def _select(
    candidates: list[tuple[float, tuple[int, ...]]],
    holds: np.ndarray,
    in_y: np.ndarray,
    threshold: float,
) -> Iterator[tuple[float, tuple[int, ...]]]:
    """Keep rules that need each of their conditions, and that earlier ones do not explain.

    The first such rule is kept even if it is not significant, as the best lead that there is.
    """

    def rows_of(rule: Sequence[int]) -> np.ndarray:
        return np.asarray(holds[:, list(rule)].all(1))

    everything, count = np.ones(len(holds), bool), 0
    left = everything.copy()
    for score, rule in candidates:
        if count == _MAX_SEGMENTS or (count and score <= threshold):
            return
        inside = rows_of(rule)
        if (
            count
            and _chi_square(inside, in_y, left) - PENALTIES[len(rule) - 1] <= threshold
        ):
            continue
        shorter = [rows_of([i for i in rule if i != j]) for j in rule if len(rule) > 1]
        own = _chi_square(inside, in_y, everything)
        if own and all(
            _chi_square(inside, in_y, rows) >= _CLEAR
            and own > _chi_square(rows, in_y, everything)
            for rows in shorter
        ):
            left &= ~inside
            count += 1
            yield score, rule


def _chi_square(a: np.ndarray, b: np.ndarray, rows: np.ndarray) -> float:
    """Return Pearson's χ² for two flags, within some rows."""
    n, first, second, both = (np.count_nonzero(f & rows) for f in (rows, a, b, a & b))
    margins = float(first) * (n - first) * second * (n - second)
    return n * float(n * both - first * second) ** 2 / margins if margins else 0.0


def _conditions(
    cells: Ordered, census: np.ndarray, headings: list[Heading]
) -> Conditions:
    """Share a budget of conditions among the columns, each column's most useful first."""

    def propose(column: int, values: np.ndarray) -> list[Interval]:
        known = values[values.searchsorted(LOWEST) :]
        found = [(MISSING, MISSING), (LOWEST, np.inf)] * (0 < len(known) < len(values))
        if column in cells.keys:
            ranks = range(min(len(cells.keys[column]), _MAX_CONDITIONS))
            found += [(rank, rank) for rank in ranks]
        elif len(known):
            found += _cuts(known, headings[column])
        counts = [
            values.searchsorted(b, "right") - values.searchsorted(a) for a, b in found
        ]
        fewest, most = max(4, len(values) // 500), 0.9 * len(values)
        return [
            own
            for own, count in zip(found, counts, strict=True)
            if fewest <= count <= most or (own[1] == MISSING and count >= 4)
        ]

    proposed = Conditions.choose(cells, np.sort(cells.apply(census).T.copy()), propose)
    turn = np.arange(len(proposed.columns)) - proposed.columns.searchsorted(
        proposed.columns
    )
    # A level says less than a cut, so columns of levels take two for each turn.
    turn = np.where(np.isin(proposed.columns, list(cells.keys)), turn // 2, turn)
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


def _words(
    conditions: Conditions, i: int, cells: Ordered, headings: list[Heading]
) -> str:
    column, low, high = (
        int(conditions.columns[i]),
        conditions.low[i],
        conditions.high[i],
    )
    heading = headings[column]
    name = f"column {heading.name}" if heading.name.isdigit() else heading.name
    if high == MISSING or (low, high) == (LOWEST, np.inf):
        return f"{name} is {'missing' if high == MISSING else 'present'}"
    name = "length of " * (heading.type.kind == "text") + name
    if column in cells.keys:
        level = heading.level(cells.keys[column][int(low)])
        plain = level and level == level.strip() and level.isprintable()
        relation = "starts like" if heading.type.prefix else "="
        return f"{name} {relation} {level if plain else repr(level)}"
    if low == LOWEST:
        return f"{name} <= {heading.show(high, 15)}"
    return f"{name} > {heading.show(np.nextafter(low, -np.inf), 15)}"
