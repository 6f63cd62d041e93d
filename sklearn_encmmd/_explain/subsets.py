"""Subsets of the rows that were chosen without their labels, and the exact scan of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import sparse

from .._engine.comparison import Plan
from .._engine.counts import CountForm, likelihood_ratio
from .._run.run import Run
from .table import described_part, places_in

_TYPICAL = 20  # a χ² that hardly any of some thousand words would reach by chance


@dataclass(frozen=True, eq=False)
class Subsets:
    """Subsets of the pooled samples, each a union of cells such as bins or words."""

    cells: sparse.csr_array  # (rows, cells)
    unions: sparse.csc_array  # (cells, subsets); no row is in two cells of one subset
    columns: np.ndarray  # what each subset is about; those of one column are rivals

    @classmethod
    def of_intervals(
        cls, values: np.ndarray, columns: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> "Subsets":
        """Take the rows whose value in some column is from `low` to `high`."""
        stop, bins = np.nextafter(high, np.inf), np.empty(values.shape, np.int32)
        first, last, n_cells = np.empty_like(columns), np.empty_like(columns), 0
        for column in range(values.shape[1]):
            of_column = columns == column
            edges = np.unique([low[of_column], stop[of_column]])
            bins[:, column] = n_cells + edges.searchsorted(values[:, column], "right")
            first[of_column] = n_cells + edges.searchsorted(low[of_column], "right")
            last[of_column] = n_cells + edges.searchsorted(stop[of_column])
            n_cells += len(edges) + 1
        starts = np.arange(len(bins) + 1) * values.shape[1]
        parts = np.ones(bins.size, np.float32), bins.ravel(), starts
        places = np.arange(n_cells)[:, None]
        is_inside = (places >= first) & (places <= last)
        unions = sparse.csc_array(is_inside, dtype=np.float32)
        return cls(sparse.csr_array(parts, (len(bins), n_cells)), unions, columns)

    @classmethod
    def joined(cls, parts: Sequence["Subsets"]) -> "Subsets":
        cells = sparse.csr_array(sparse.hstack([part.cells for part in parts]))
        unions = sparse.csc_array(sparse.block_diag([part.unions for part in parts]))
        starts = np.cumsum([0, *(p.columns.max(initial=0) + 1 for p in parts[:-1])])
        columns = [p.columns + start for p, start in zip(parts, starts, strict=True)]
        return cls(cells, unions, np.concatenate(columns))

    def __len__(self) -> int:
        return len(self.columns)

    @cached_property
    def penalties(self) -> np.ndarray:
        """What each χ² loses, or a column of many subsets would crowd out the others."""
        return np.log(np.bincount(self.columns)[self.columns], dtype=np.float32)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Add up flags or vectors, one for each row, over each subset."""
        return self.unions.T @ (self.cells.T @ values.astype(np.float32, copy=False))

    def rows(self, subset: int) -> np.ndarray:
        """Flag the rows of one subset."""
        return self.cells @ self.unions[:, [subset]].toarray()[:, 0] > 0

    def typical_of(self, rows: np.ndarray) -> list[int]:
        """List the subsets that are far commoner in some rows than in the rest, best first."""
        flags = np.column_stack([~rows, rows])
        scores = _signed_scores(*self.sums(flags).T, *flags.sum(0))
        return np.argsort(-scores, kind="stable")[: np.sum(scores > _TYPICAL)].tolist()

    def largest_on_splits(self, sides: "Sides") -> np.ndarray:
        """Return the largest penalised χ² on each split, the observed one first."""
        run = sides.run
        comparison = run.comparing(Plan())
        design = comparison.permuted
        rows = run.pool.arrange(np.flatnonzero(sides.compared.any(1)))
        parts = np.ones(len(rows), np.float32), (design.unit_of_row, rows)
        units = sparse.csr_array(parts, (design.n_units, self.cells.shape[0]))
        counts = (units @ self.cells @ self.unions).toarray()
        sums, sizes, penalties = (
            torch.tensor(a, dtype=torch.float32, device=run.pool.resources.device)
            for a in (counts, design.sizes, self.penalties)
        )
        form = CountForm(sums, sizes, sums.sum(0), design.sample_sizes, penalties, None)
        return comparison.on_splits([form])[0]


@dataclass(frozen=True, eq=False)
class Sides:
    """Which of the caller's rows are compared, and in which sample each is."""

    run: Run  # of the compared rows
    is_in_x: np.ndarray  # flags on the rows of the caller's samples, laid end to end
    compared: np.ndarray  # (rows, 2) flags
    counted: np.ndarray  # likewise, for the rows of which shares are given

    @classmethod
    def of(cls, run: Run) -> "Sides":
        """Leave out the rows that were not tested and, with `given`, those without a match."""
        labels, given = run.everything.labels, run.dependence.given
        described, kept = described_part(run), np.zeros(len(labels), bool)
        kept[places_in(run.everything, described.pool)] = True
        everything = labels[:, None] == np.arange(2)
        compared = everything & kept[:, None]
        return cls(described, labels == 0, compared, compared if given else everything)

    def scores(self, subsets: Subsets, among: np.ndarray | bool = True) -> np.ndarray:
        """Return the signed χ² of each subset, on the compared rows `among` some."""
        flags = (self.compared.T & among).T
        return _signed_scores(*subsets.sums(flags).T, *flags.sum(0))

    def score(self, rows: np.ndarray, among: np.ndarray | bool = True) -> float:
        """Return the same for some flagged rows."""
        flags = self.compared.T & among
        return float(_signed_scores(*(flags & rows).sum(1)[:, None], *flags.sum(1))[0])

    def shares(self, rows: np.ndarray) -> list[float]:
        return (self.counted[rows].sum(0) / self.counted.sum(0)).tolist()


def _signed_scores(x: np.ndarray, y: np.ndarray, n: int, m: int) -> np.ndarray:
    """Return the χ² of `x` in `n` rows against `y` in `m`, negative if the share falls."""
    if not n or not m:
        return np.zeros(len(x))
    x, y = x.astype(float), y.astype(float)
    gaps = (x / n - y / m) * np.sqrt(n * m / (n + m))
    tensors = torch.from_numpy(gaps)[None, None], torch.from_numpy(x + y)
    return -np.sign(gaps) * likelihood_ratio(*tensors, np.array([n, m]))[0].numpy()
