"""Which words are commoner in one sample of text than in the other."""

import operator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._engine.draws import Scan
from .._members.terms import chosen_terms
from .._run.run import Run
from .subsets import Sides, Subsets
from .table import headings_of

_MAX_TERMS = 50
_OWN_WORDS = 4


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

    def compared(self, sides: Sides, gate: float) -> tuple[Term, ...]:
        """Compare each term with the clearest of all on each split."""
        scores = np.abs(sides.scores(self.subsets)) - self.subsets.penalties
        pvalues = Scan.of([self.largest]).adjusted(scores, gate).tolist()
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
            if len(chosen) == _OWN_WORDS:
                break
        return chosen


def compare_terms(run: Run, gate: float) -> tuple[Term, ...]:
    """Return the terms that differ most clearly. No p-value is below `gate`."""
    if not run.pool.pilot.texts:
        return ()
    words = Words.of(run, sides := Sides.of(run))
    return words.compared(sides, gate) if words else ()
