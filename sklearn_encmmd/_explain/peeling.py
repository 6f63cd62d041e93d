"""From many overlapping subsets whose shares differ, to one for each cause."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._engine.draws import Scan
from .subsets import Sides, Subsets
from .traits import Tail

_MAX_STEPS = 24
# Two halves of one topic or class mostly have centres with a larger cosine than this, and
# two topics have a smaller one.
_ALIKE = 0.54
_MOST = 0.8


@dataclass(frozen=True, eq=False)
class Cause:
    """Rows that are commoner in one sample. They began as the subset `first`."""

    rows: np.ndarray  # flags
    first: int
    score: float  # the penalised χ² that it had when it was chosen
    sign: float  # 1 if its share has grown, and else -1
    is_widened: bool = False


@dataclass(frozen=True, eq=False)
class Peeling:
    """Take the clearest subset, set its rows aside, and look again at the rest.

    A subset that repeats an earlier one, or only made room for it, then no longer differs.
    No subset scores more than it does on all rows, so the scan's error rate holds.
    """

    subsets: Subsets
    n_groups: int  # The first subsets are groups of similar rows.
    tails: Mapping[int, Tail]  # the subsets that are ends of an image's measures
    directions: np.ndarray  # of the rows
    sides: Sides
    scan: Scan
    alpha: float

    def causes(self) -> list[Cause]:
        """Return the significant causes or, if there is none, the nearest to one."""
        causes: list[Cause] = []
        left = np.ones(len(self.directions), bool)
        for step in range(_MAX_STEPS):
            scores = self.sides.scores(self.subsets, left) * np.sign(self._overall)
            scores = np.minimum(scores, np.abs(self._overall)) - self.subsets.penalties
            if step and not self._is_significant(scores.max()):
                break
            subset = self._simplest(int(scores.argmax()), scores, self._squares(left))
            rows, sign = self.subsets.rows(subset), np.sign(self._overall[subset])
            if subset < self.n_groups:
                # A branch may hold an earlier one, which is no part of its cause.
                earlier = [c.rows for c in causes if c.first < self.n_groups]
                rows &= ~np.any([np.zeros_like(rows), *earlier], 0)
            causes = self._merged(causes, Cause(rows, subset, scores[subset], sign))
            left &= ~rows
        return self._without_echoes(causes)

    def excess(self, cause: Cause) -> np.ndarray:
        """Flag a cause's rows in the sample that has more of them."""
        return cause.rows & self.sides.compared[:, int(cause.sign > 0)]

    def centre(self, cause: Cause) -> np.ndarray:
        return _unit(self.directions[self.excess(cause)].sum(0))

    @cached_property
    def _overall(self) -> np.ndarray:
        return self.sides.scores(self.subsets)

    @cached_property
    def _sizes(self) -> np.ndarray:
        return self.subsets.sums(np.ones(len(self.directions)))

    @cached_property
    def _centres(self) -> np.ndarray:
        return _unit(self.subsets.sums(self.directions)[: self.n_groups])

    def _squares(self, left: np.ndarray) -> np.ndarray:
        """Measure each subset's change so that, unlike χ², those of its parts add up to it."""
        flags = self.sides.compared & left[:, None]
        x, y = (self.subsets.sums(flags) / flags.sum(0).clip(1)).T
        return (x - y) ** 2 / (x + y + 1e-12)

    def _is_significant(self, scores: np.ndarray | float) -> np.ndarray:
        return self.scan.adjusted(scores) <= self.alpha

    def _simplest(self, subset: int, scores: np.ndarray, squares: np.ndarray) -> int:
        """Pass over a subset for a significant part of it that is nearer to a cause."""
        is_part = self.subsets.sums(self.subsets.rows(subset)) > _MOST * self._sizes
        is_part &= self._is_significant(scores)
        is_part &= self._overall * self._overall[subset] > 0
        parts = np.flatnonzero(is_part)
        # A small image looks blurred once it is stretched, but a blurred one is not small.
        tails = [i for i in parts.tolist() if i in self.tails]
        exact = [i for i in tails if self.tails[i].measure.is_exact]
        if exact:
            return subset if subset in exact else max(exact, key=lambda i: scores[i])
        groups, others = parts[parts < self.n_groups], parts[parts >= self.n_groups]
        if not self.tails and squares[others].max(initial=0) >= squares[subset] > 0:
            return int(others[scores[others].argmax()])  # One word says it all.
        if subset in self.tails and len(groups):
            # Images of a new kind are extreme in some measure, which is then not the cause.
            best = int(groups[scores[groups].argmax()])
            if squares[best] > _MOST * squares[subset]:
                return self._simplest(best, scores, squares)
        # Two unlike groups that make up most of a subset are two causes.
        groups = groups[self._sizes[groups] < self._sizes[subset]]
        unions, centres = self.subsets.unions[:, groups], self._centres[groups]
        are_two = ((unions.T @ unions).toarray() == 0) & (centres @ centres.T < _ALIKE)
        together = (squares[groups, None] + squares[groups]) * are_two
        if together.max(initial=0) <= _MOST * squares[subset]:
            return subset
        pair = groups[list(divmod(together.argmax(), len(groups)))]
        return self._simplest(int(pair[scores[pair].argmax()]), scores, squares)

    def _merged(self, causes: list[Cause], part: Cause) -> list[Cause]:
        """Add a subset to the cause that it continues, or else as a cause of its own."""
        likenesses = [self._likeness(cause, part) for cause in causes]
        if max(likenesses, default=0) < _ALIKE:
            return [*causes, part]
        cause = causes[place := int(np.argmax(likenesses))]
        rows = cause.rows | part.rows
        gain = cause.sign * (self.sides.score(rows) - self.sides.score(cause.rows))
        if gain > 0 and cause.first not in self.tails:
            cause = replace(cause, rows=rows, is_widened=True)
        return [*causes[:place], cause, *causes[place + 1 :]]

    def _likeness(self, cause: Cause, part: Cause) -> float:
        """Return 1 if a part says what a cause does or is on its rows, and else a cosine."""
        a, b = (self.tails.get(each.first) for each in (cause, part))
        if a and b and a.kind(cause.sign) == b.kind(part.sign):
            return 1.0
        if part.sign != cause.sign:
            return 0.0
        earlier, added, whole = (
            part.sign * np.diff(self.sides.shares(rows)).item()
            for rows in (cause.rows, part.rows & ~cause.rows, part.rows)
        )
        if added <= (1 - _MOST) * whole:
            return 1.0
        if a and b:
            return 0.0
        # The fringe of a cause is less like its centre than one half is like the other.
        leniency = np.clip(earlier / added, 1, 10) ** 0.3
        return float(self.centre(cause) @ self.centre(part) * leniency)

    def _without_echoes(self, causes: list[Cause]) -> list[Cause]:
        """Drop the causes that only made room for others, beginning with the mildest."""
        for cause in sorted(causes, key=self._mildness, reverse=True):
            if opposed := [other.rows for other in causes if other.sign != cause.sign]:
                score = cause.sign * self.sides.score(cause.rows, ~np.any(opposed, 0))
                penalty = self.subsets.penalties[cause.first]
                if not self._is_significant(score - penalty):
                    causes = [other for other in causes if other is not cause]
        return causes

    def _mildness(self, cause: Cause) -> float:
        shares = self.sides.shares(cause.rows)
        return min(shares) / (max(shares) or 1.0)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)
