"""Subsets that have names: the texts with a term, and the images at one end of a measure."""

import operator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from .._data.images import Pictures
from .._data.schema import ImageLayout
from .._encoders.pixels import SIDE, PictureEncoding
from .._engine.draws import Scan
from .._engine.pool import Pool
from .._members.measures import ImageMeasures, Measure, extreme_images
from .._members.terms import chosen_terms
from .._run.run import Run
from .subsets import Sides, Subsets
from .table import headings_of

_MAX_TERMS = 50
_TYPICAL_WORDS = 4  # that name a group


class Term(NamedTuple):
    """A word or a pair of words, and the share of each sample's texts that hold it."""

    term: str
    share_x: float
    share_y: float
    adjusted_pvalue: float


@dataclass(frozen=True, eq=False)
class Words:
    """The texts that hold each term."""

    names: list[str]
    subsets: Subsets
    largest: np.ndarray  # of their scores, on each split

    @classmethod
    def of(cls, run: Run, sides: Sides) -> "Words | None":
        """Return None if the run's rows have no terms."""
        pool = run.everything
        terms = chosen_terms(pool, "words")
        if not (names := terms.names):
            return None
        if len(terms.vocabularies) > 1:
            owners = np.array([h.name for h in headings_of(run)], object)[terms.columns]
            names = list(map("{}: {}".format, owners, names))
        parts = pool.fold(
            lambda chunk, _: [terms.flags(chunk)], operator.add, pool.labels, "Counting"
        )
        flags = sparse.csr_array(sparse.vstack(parts))
        flags = flags[pool.arrange(np.arange(len(pool))).argsort()]
        each = sparse.csc_array(sparse.identity(len(names), np.float32))
        subsets = Subsets(flags, each, terms.columns)
        return cls(names, subsets, subsets.largest_on_splits(sides))

    def compared(self, sides: Sides, floor: float) -> tuple[Term, ...]:
        """Compare each term with the clearest of all on each split."""
        scores = np.abs(sides.scores(self.subsets)) - self.subsets.penalties
        pvalues = Scan.of([self.largest]).adjusted(scores, floor).tolist()
        x, y = (self.subsets.sums(sides.counted) / sides.counted.sum(0)).T.tolist()
        return tuple(
            Term(self.names[i], x[i], y[i], pvalues[i])
            for i in np.argsort(-scores, kind="stable")[:_MAX_TERMS].tolist()
        )

    def typical_of(self, rows: np.ndarray) -> list[str]:
        """List the terms that tell some rows from the others best, each word only once."""
        chosen: list[str] = []
        for i in self.subsets.typical_of(rows):
            if set(self.names[i].split()).isdisjoint(" ".join(chosen).split()):
                chosen.append(self.names[i])
            if len(chosen) == _TYPICAL_WORDS:
                break
        return chosen


def compare_terms(run: Run, floor: float) -> tuple[Term, ...]:
    """Return the terms that differ most clearly. No p-value is below `floor`."""
    if not run.pool.pilot.texts:
        return ()
    words = Words.of(run, sides := Sides.of(run))
    return words.compared(sides, floor) if words else ()


class Tail(NamedTuple):
    """One end of a measure."""

    measure: Measure
    column: int
    is_low: bool

    def kind(self, sign: float = 1) -> str:
        """Say what its images are or, for a negative sign, what the others are."""
        return self.measure.low if self.is_low == (sign > 0) else self.measure.high


@dataclass(frozen=True, eq=False)
class Tails:
    each: list[Tail]
    subsets: Subsets
    values: np.ndarray  # (rows, measures)

    @classmethod
    def of(cls, run: Run) -> "Tails | None":
        """Return None unless the run's datasets are images."""
        pool, layout = run.everything, run.chain.memory.schema.layout
        if layout is None and isinstance(run.datasets[0], Pictures):
            # The test has seen only their codes.
            size = PictureEncoding.learn(run.datasets, SIDE)
            samples = size.encode(run.datasets, pool.seed, pool.resources)
            pool = Pool(samples, pool.seed, pool.resources)
            layout = ImageLayout(size.channels, size.height, size.width)
        if layout is None or min(layout.height, layout.width) < 4:
            return None
        events = extreme_images(pool, layout)
        view = events.source
        assert isinstance(view, ImageMeasures)
        values = torch.cat(pool.collect(view.codes)).cpu().numpy()
        ends = zip(events.columns.tolist(), np.isinf(events.low).tolist(), strict=True)
        each = [Tail(view.measures[column], column, is_low) for column, is_low in ends]
        subsets = Subsets.of_intervals(values, events.columns, events.low, events.high)
        return cls(each, subsets, values)

    def depths(self, tail: Tail) -> np.ndarray:
        """Return a number for each row, which grows toward the end of a tail."""
        return self.values[:, tail.column] * (-1 if tail.is_low else 1)

    def describe(self, tail: Tail, rows: np.ndarray) -> str:
        if not tail.measure.name:
            return tail.kind()
        values = self.values[rows, tail.column]
        bound, edge = ("most", values.max()) if tail.is_low else ("least", values.min())
        number = f"{edge:,.0f}" if abs(edge) >= 100 else f"{edge + 0.0:.2g}"
        return f"{tail.kind()} ({tail.measure.name} at {bound} {number})"

    def typical_of(self, rows: np.ndarray) -> list[str]:
        """Name the tail that is most nearly the same as some rows, if any is near."""
        for i in self.subsets.typical_of(rows)[:1]:
            in_tail = self.subsets.rows(i)
            if 2 * np.sum(in_tail & rows) > max(in_tail.sum(), rows.sum()):
                return [self.each[i].kind()]
        return []
