"""A bounded number of a table's rows, in memory and column by column."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ..._engine.comparison import Comparison
from ..._engine.counts import normal_deviate
from ..._engine.pool import Chunk, Pool
from ..._members.events import Conditions, Ordered, ordered_cells
from ..._run.run import Run
from ..table import Heading, headings_of, places_in


@dataclass(frozen=True, eq=False)
class Sheet:
    """The scanned rows, sorted by their units, and then some that the test left out."""

    headings: list[Heading]
    ordered: Ordered
    chunk: Chunk
    in_y: np.ndarray
    places: np.ndarray  # among the rows of its own sample
    weights: np.ndarray  # how many rows each stands for
    bounds: np.ndarray  # where each unit starts, and the last one stops
    twins: np.ndarray  # the row with which each is paired, or else itself
    uniform: np.ndarray  # a random number from 0 to 1 for each row

    @classmethod
    def of(
        cls, whole: Pool, run: Run, scanned: Run, comparison: Comparison, most: int
    ) -> "Sheet":
        """Lay out the `scanned` part of a run, with each row's place in the `whole` pool."""
        pool, design, rng = scanned.pool, comparison.permuted, whole.seed.rng("sheet")
        by_unit = design.unit_of_row.argsort(kind="stable")
        order = pool.arrange(np.arange(len(pool)))[by_unit]
        index = places_in(whole, pool)[order]
        weights = np.divide(run.pool.sizes, pool.sizes)[whole.labels[index]]
        if run.tested is not None:
            others = np.flatnonzero(~run.tested)
            drawn = rng.permutation(others)[:most]
            index = np.append(index, drawn)
            weights = np.r_[weights, [len(others) / max(1, len(drawn))] * len(drawn)]
        labels, twins = whole.labels[index], np.arange(len(index))
        ties = scanned.dependence
        if (ids := ties.groups if ties.paired else ties.edits) is not None:
            rows = np.flatnonzero(np.bincount(ids)[ids[order]] == 2)
            pairs = rows[ids[order][rows].argsort()].reshape(-1, 2)
            twins[pairs] = pairs[:, ::-1]
        table, device = whole.table(index), whole.resources.networks
        return cls(
            headings_of(run),
            ordered_cells(pool),
            Chunk(table.cells, device, table=table) if table else whole.take(index),
            labels == 1,
            index - whole.starts[labels],
            weights,
            np.append(0, design.sizes.cumsum()),
            twins,
            rng.random(len(index)),
        )

    @cached_property
    def sides(self) -> np.ndarray:
        """Flags (2, rows) on the rows of X, and on those of Y."""
        return np.array([~self.in_y, self.in_y])

    @cached_property
    def is_scanned(self) -> np.ndarray:
        return np.arange(len(self.in_y)) < self.bounds[-1]

    @cached_property
    def cells(self) -> np.ndarray:
        """(columns, rows), with NaN where a cell is missing."""
        columns = enumerate(self.chunk.cells.T)
        return np.array([self.ordered.rounded_column(cells, i) for i, cells in columns])

    @cached_property
    def distinct(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each column's sorted values with NaN last, and each row's place among them."""
        found = (np.unique(cells, return_inverse=True) for cells in self.cells)
        return [(values, places.astype(np.int32)) for values, places in found]

    @cached_property
    def scores(self) -> np.ndarray:
        """The normal scores of the cells, and 0 for levels and missing cells."""
        scores = np.zeros(self.cells.shape, np.float32)
        for i, (values, places) in enumerate(self.distinct):
            counts = np.bincount(places) * ~np.isnan(values)
            if i not in self.ordered.keys and counts.any():
                shares = (counts.cumsum() - counts / 2 + 0.5) / (counts.sum() + 1)
                normal = special.ndtri(shares)
                normal -= np.average(normal, weights=counts)
                scores[i] = np.where(counts, normal, 0)[places]
        return scores

    def holds(self, conditions: Conditions, i: int) -> np.ndarray:
        """Flag the rows that meet one of some conditions."""
        source, chunk = conditions.source, self.chunk
        columns = chunk.once(
            (source, "by column"), lambda: source.codes(chunk).T.contiguous()
        )
        values = columns[conditions.columns[i]].cpu().numpy()
        return (values >= conditions.low[i]) & (values <= conditions.high[i])

    def sums(self, features: np.ndarray) -> np.ndarray:
        """Add up features (features, rows) over each unit, into (units, features)."""
        scanned = features[:, : self.bounds[-1]]
        return np.add.reduceat(scanned, self.bounds[:-1], 1, np.float32).T

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.bincount(self.in_y, self.weights)

    def shares(self, flags: np.ndarray) -> tuple[float, float]:
        """Return the share of each sample's rows that is flagged."""
        x, y = np.bincount(self.in_y[flags], self.weights[flags], 2) / self._sizes
        return float(x), float(y)

    def gap(self, flags: np.ndarray) -> float:
        x, y = self.shares(flags)
        return y - x

    def samples(self, column: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each sample's sorted cells in the flagged rows."""
        cells = self.cells[column]
        return np.sort(cells[rows & ~self.in_y]), np.sort(cells[rows & self.in_y])

    def chi_square(self, values: np.ndarray, rows: np.ndarray) -> float:
        """Compare the samples' flags, numbers or levels (as integers) in the flagged rows."""
        in_y = self.in_y & rows
        n, m = np.count_nonzero(rows), np.count_nonzero(in_y)
        if not 0 < m < n:
            return 0.0
        balance = m * (n - m) / n
        if values.dtype == bool:
            total = np.count_nonzero(values & rows)
            total_y = np.count_nonzero(values & in_y)
            squares = float(total)
        elif values.dtype.kind == "f":
            inside = values * rows
            total, total_y, squares = inside.sum(), inside @ in_y, inside @ inside
        else:
            totals, totals_y = np.bincount(values, rows), np.bincount(values, in_y)
            each = (totals_y - totals * m / n) ** 2 / np.maximum(totals, 1)
            freedom = max(1, int(np.count_nonzero(totals)) - 1)
            # This brings the χ² of many levels to the scale of one.
            return (
                max(
                    0.0, normal_deviate(float(each.sum() * n / balance), float(freedom))
                )
                ** 2
            )
        variance = squares / n - (total / n) ** 2
        gap = total_y - total * m / n
        return float(gap**2 / (balance * variance)) if variance > 1e-9 else 0.0
