"""The rows as the model sees them: each column counts as much as it moves the predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import narwhals as nw
import numpy as np
from scipy import stats
from sklearn.neighbors import NearestNeighbors

from ..._data.datasets import Array, RawTable
from ..._data.table import Table
from ..._encoders.tables import LevelCode, NumberCode
from ..._encoders.text import TextCode
from .scoring import Predictions

_N_PROBED = 1000
_N_TOPICS = 12
# In standard deviations, how far a value can lie from the old ones, and how far a level
# or a missing cell lies if the old rows had none.
_FAR = 10.0
_MIN_RADIUS = 1.0  # in standard deviations of the model's main column


@dataclass(frozen=True, eq=False)
class Inputs:
    """The codes of each column, for the old rows and then the new ones."""

    table: Table
    codes: list[np.ndarray]
    # An importance is 1 for the model's main column, and 0 for one that it ignores.
    importances: np.ndarray
    n_old: int

    @classmethod
    def learn(
        cls,
        predictions: Predictions,
        table: Table,
        n_old: int,
        rng: np.random.Generator,
    ) -> "Inputs":
        places = range(len(table.types))
        rows = rng.permutation(len(table.cells))[:_N_PROBED]
        # These are predicted again, as rounding may depend on the batch.
        usual, donors = swapped(predictions, rows, [], rows).outputs, np.roll(rows, 1)
        probes = (swapped(predictions, rows, [i], donors).outputs for i in places)
        moves = np.array([np.abs(outputs - usual).mean() for outputs in probes])
        codes = [_encode(table, i, n_old) for i in places]
        return cls(table, codes, moves / (moves.max() or 1.0), n_old)

    def nearest(
        self,
        rows: np.ndarray,
        rng: np.random.Generator,
        without: Sequence[int] = (),
        count: int = 1,
        n_searched: int = 4000,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the nearest old rows to each of `rows`, itself aside, and the distances."""
        known = rng.permutation(self.n_old)[:n_searched]
        used = np.setdiff1d(np.flatnonzero(self.importances), without)
        # Noise settles ties, or else all rows that are alike would share one neighbour.
        noise = rng.random((len(self.table.cells), 1)) / 100
        points = np.hstack(
            [noise, *(self.codes[i] * self.importances[i] for i in used)]
        )
        search = NearestNeighbors(algorithm="brute").fit(points[known])
        distances, places = search.kneighbors(points[rows], count + 1)
        others = np.argsort(known[places] == rows[:, None], kind="stable")[:, :count]
        chosen = np.arange(len(rows))[:, None], others
        return known[places[chosen]], distances[chosen]

    def novel_rows(self, rng: np.random.Generator) -> np.ndarray:
        """Find the new rows that resemble no old one, less as many as do so by chance."""
        n_old, n_rows = self.n_old, len(self.table.cells)
        distances = self.nearest(np.arange(n_rows), rng)[1][:, 0]
        radius = max(1.5 * np.quantile(distances[:n_old], 0.99), _MIN_RADIUS)
        n_remote = (distances[n_old:] > 2 * max(radius, distances[:n_old].max())).sum()
        is_far = distances > radius
        # However little the old levels matter, they say nothing of a new one.
        for cells in self.table.cells.T[
            self.table.categorical & (self.importances > 0)
        ]:
            levels = np.unique(cells, return_inverse=True)[1]
            counts = np.bincount(levels[:n_old], minlength=n_rows)[levels]
            is_far |= counts == (np.arange(n_rows) < n_old)
        old, new = is_far[:n_old].sum(), is_far[n_old:].sum()
        chance = stats.hypergeom.sf(new - 1, n_rows, old + new, n_rows - n_old)
        excess = round(new - old * (n_rows - n_old) / n_old) if chance < 0.01 else 0
        order = np.lexsort((-distances[n_old:], ~is_far[n_old:]))
        return order[: max(excess, n_remote)]


def swapped(
    predictions: Predictions,
    rows: np.ndarray,
    columns: Sequence[int],
    donors: np.ndarray,
) -> Predictions:
    """Predict some rows, each with its donor's cells in `columns`."""
    data, given = predictions.data.take(rows), predictions.data.take(donors)
    if isinstance(data, RawTable) and isinstance(given, RawTable):
        frame, other = map(nw.maybe_reset_index, (data.frame, given.frame))
        cells = [other.get_column(other.columns[i]) for i in columns]
        data = replace(data, frame=frame.with_columns(cells) if cells else frame)
    else:
        flags = np.isin(np.arange(data.width), columns)
        data = Array(data.name, np.where(flags, given.native, data.native))
    return Predictions(predictions.model, data, predictions.scorer)


def _encode(table: Table, place: int, n_old: int) -> np.ndarray:
    """Encode one column on the scale of its old cells."""
    cells, type_ = table.cells[:, place], table.types[place]
    if type_.has_levels:
        levels, _ = LevelCode.learn(cells[:n_old], type_, open_ended=True)
        numbers, flags = [], levels(cells)[:, None] == np.arange(levels.width)
    else:
        code = NumberCode.learn(cells[:n_old], rescale=True, open_ended=True)
        numbers, flags = [code(cells)], np.isnan(cells)[:, None]
    if type_.kind == "text":
        texts = table.texts[place]
        numbers += list(TextCode.learn(texts[:n_old], _N_TOPICS)(texts).T)
    flags = (flags * np.where(flags[:n_old].any(0), 1, _FAR))[:, flags.any(0)]
    return np.column_stack([*numbers, flags]).clip(-_FAR, _FAR).astype(np.float32)
