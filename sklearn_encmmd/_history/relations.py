"""Measure how columns go together in each period.

Numbers are ranked within their period, so a change in a whole column does not show here.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
from scipy import special

from .._explain.summaries import ks_distance
from .measures import MIN_NAMED, Measure, share_of
from .stream import Column, Stream

_CODES = 24  # for a column's levels or ranks, and one more for a missing cell
_PILOT = 4096  # rows from which to choose the pairs of columns
_MAX_LINKED = 128  # columns
_PARTNERS = 2  # of each column
_SEGMENTS = 16  # of a column
_MAX_SEGMENT_MEASURES = 1024  # pairs of a segment and a column
# What each contrast is told as, and the variance of a normal score and of its absolute value.
_CONTRASTS: list[tuple[str, Callable[[np.ndarray], float], float]] = [
    ("mean", np.mean, 1),
    ("spread", np.std, 1 - 2 / np.pi),
]


def of_relations(stream: Stream) -> Iterator[Measure]:
    columns = [c for c in stream.columns if c.known.any() and not c.follows_periods]
    ranks = {c: _ranks(c) for c in columns if not c.heading.type.has_levels}
    coded = {c: _coded(c, ranks.get(c)) for c in columns}
    codes = {column: each for column, (each, _) in coded.items()}
    for first, second in _closest_pairs(columns[:_MAX_LINKED], codes):
        yield _link(first, second, codes[first], codes[second])

    fewest = MIN_NAMED * len(stream.names) / 2  # rows, in a segment and outside it
    # The largest segments come first, for a table with too many to measure them all.
    segments = [
        (count, column, code, level)
        for column, (each, levels) in coded.items()
        if len(levels) > 1
        for code, (level, count) in enumerate(
            zip(levels, np.bincount(each), strict=False)
        )
        if code < _SEGMENTS and fewest <= count <= len(each) - fewest
    ]
    segments.sort(key=lambda segment: -segment[0])
    scores = {column: special.ndtri(each) for column, each in ranks.items()}
    totals = {c: _sums(c, each, np.flatnonzero(c.known)) for c, each in scores.items()}
    for _, by, code, level in segments[: _MAX_SEGMENT_MEASURES // max(1, len(columns))]:
        segment = _Segment(by, level, np.flatnonzero(codes[by] == code))
        for column in (column for column in columns if column is not by):
            if not column.known.all():
                yield segment.missing(column)
            if column in scores:
                yield from segment.ranks(column, scores[column], totals[column])


def _ranks(column: Column) -> np.ndarray:
    """Return each cell's share of smaller cells in its period, counting ties as half."""
    periods, _, counts = column.runs
    before = (column.counts.cumsum() - column.counts)[periods]
    middles = (counts.cumsum() - counts / 2 - before) / column.counts[periods]
    ranks = np.full(len(column.cells), np.nan)
    ranks[column.order] = middles.repeat(counts)
    return ranks


def _coded(column: Column, ranks: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Return a small code for each row, and the levels of the codes if they have any."""
    _, cells, counts = column.runs
    values, places = np.unique(cells, return_inverse=True)
    codes = np.full(len(column.cells), _CODES)
    if ranks is not None and len(values) > _SEGMENTS / 2:
        codes[column.known] = ranks[column.known] * _CODES / 2
        return codes, values[:0]
    order = np.argsort(-np.bincount(places, counts), kind="stable")
    codes[column.order] = order.argsort().clip(max=_CODES - 1)[places].repeat(counts)
    return codes, values[order]


def _closest_pairs(
    columns: Sequence[Column], codes: dict[Column, np.ndarray]
) -> list[tuple[Column, Column]]:
    pilots = [codes[c][:: len(codes[c]) // _PILOT + 1] for c in columns]
    closeness = np.zeros((len(columns), len(columns)))
    for i, j in combinations(range(len(columns)), 2):
        joint = np.bincount(
            pilots[i] * (_CODES + 1) + pilots[j], minlength=(_CODES + 1) ** 2
        )
        table = joint.reshape(_CODES + 1, -1)
        information = (table * _lift(table)).sum() / table.sum()
        closeness[i, j] = closeness[j, i] = information
    pairs = {
        (min(i, j), max(i, j))
        for i, row in enumerate(closeness)
        for j in np.argsort(-row, kind="stable")[:_PARTNERS].tolist()
        if row[j] > 0.05
    }
    return [(columns[i], columns[j]) for i, j in sorted(pairs)]


def _lift(tables: np.ndarray) -> np.ndarray:
    """Return the log of how much likelier each pair of codes is than by chance."""
    rows, columns = tables.sum(-1, keepdims=True), tables.sum(-2, keepdims=True)
    by_chance = rows * columns / (rows.sum(-2, keepdims=True) + 1)
    return np.log((tables + 0.05 * by_chance + 0.5) / (1.05 * by_chance + 0.5))


def _link(first: Column, second: Column, a: np.ndarray, b: np.ndarray) -> Measure:
    """Measure how well a period's pairs of cells suit those of the other periods."""
    n_periods, size = len(first.counts), _CODES + 1
    cells = (first.periods * size + a) * size + b
    tables = np.bincount(cells, minlength=n_periods * size**2).reshape(-1, size, size)
    lifts = _lift(tables.sum(0) - tables)
    n = np.where(first.present & second.present, tables.sum((1, 2)), 0)
    n = np.where(n, n, np.nan)
    means, squares = ((tables * lifts**power).sum((1, 2)) / n for power in (1, 2))
    rare = (tables * (lifts < -1)).sum((1, 2))
    names = first.heading.name, second.heading.name
    pair = f"{first.title} and {second.title}"
    odd_pairs = share_of(
        "", (), f"{pair} do not suit each other", rare, np.nan_to_num(n)
    )

    def words(usual: np.ndarray, odd: np.ndarray) -> str:
        before, after = (
            np.median(np.nan_to_num(odd_pairs.values[s])) for s in (usual, odd)
        )
        if abs(after - before) < 0.1:
            return f"{pair} go together differently"
        return odd_pairs.words(usual, odd)

    noise = (np.nanmedian(squares - means**2) + 0.01) / n
    return Measure("link", names, means, noise, words)


def _sums(column: Column, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Add up some rows' scores in each period, and their absolute values."""
    periods, scores, length = column.periods[rows], scores[rows], len(column.counts)
    return np.array([np.bincount(periods, s, length) for s in (scores, abs(scores))])


@dataclass(frozen=True)
class _Segment:
    """The rows with one level of a column, which are measured against the other rows."""

    by: Column
    level: float
    rows: np.ndarray

    @property
    def where(self) -> str:
        return f"where {self.by.heading.title} is {self.by.heading.quote(self.level)}"

    def missing(self, column: Column) -> Measure:
        n_rows = column.count(slice(None)) * column.present
        inside = column.count(self.rows) * column.present
        missing = inside - column.count(self.rows[column.known[self.rows]])
        subject = f"{column.heading.title} is missing {self.where}"
        share = share_of("", (), subject, missing, inside)
        rest = share_of("", (), "", n_rows - column.counts - missing, n_rows - inside)
        return Measure(
            "segment",
            (column.heading.name, self.by.heading.name),
            share.values - rest.values,
            share.noise + rest.noise,
            share.words,
            lambda *sides: self._confinement(column, ~column.known, sides),
        )

    def ranks(
        self, column: Column, scores: np.ndarray, totals: np.ndarray
    ) -> Iterator[Measure]:
        """Measure how much higher the segment's cells rank, and how much further out."""
        rows = self.rows[column.known[self.rows]]
        counts, sums = column.count(rows), _sums(column, scores, rows)
        inside, outside = (
            np.where(n, n, np.nan) for n in (counts, column.counts - counts)
        )

        def words(
            word: str, statistic: Callable[[np.ndarray], float], *sides: np.ndarray
        ) -> str:
            cells = (
                column.cells[self.rows[np.isin(column.periods[self.rows], s)]]
                for s in sides
            )
            known = (each[~np.isnan(each)] for each in cells)
            old, new = (
                column.heading.show(statistic(k)) if len(k) else "none" for k in known
            )
            return f"the {word} of {column.title} {self.where}: {old} -> {new}"

        contrasts = sums / inside - (totals - sums) / outside
        for (word, statistic, variance), values in zip(
            _CONTRASTS, contrasts, strict=True
        ):
            yield Measure(
                "segment",
                (column.heading.name, self.by.heading.name),
                values,
                variance * (1 / inside + 1 / outside),
                partial(words, word, statistic),
                lambda *sides: self._confinement(column, column.cells, sides),
            )

    def _confinement(
        self, column: Column, cells: np.ndarray, sides: Sequence[np.ndarray]
    ) -> float:
        """Return how far the segment's cells moved, less twice as much as the others did."""
        is_inside = np.zeros(len(cells), bool)
        is_inside[self.rows] = True
        old, new = (np.isin(column.periods, side) & ~np.isnan(cells) for side in sides)
        inside, outside = (
            ks_distance(np.sort(cells[old & part]), np.sort(cells[new & part]))
            if (old & part).any() and (new & part).any()
            else np.nan
            for part in (is_inside, ~is_inside)
        )
        return float(np.nan_to_num(inside - 2 * outside))
