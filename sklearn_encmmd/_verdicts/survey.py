"""What a changed region may be made of: whatever the test's own statistics look at.

Events and measures read no labels. Witnesses do, so the rows are dealt into parts, and no
witness scores a row of a part that it was trained on. The parts alternate between two folds.
Each of three trees has witnesses of its own: one tree for each fold, which is trained on the
other fold's parts, and one that is trained on all of them.
"""

import operator
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from .._engine.codes import Encoder
from .._engine.counts import CountStatistic
from .._engine.features import FeatureStatistic
from .._engine.forms import Statistic
from .._engine.gram import GramStatistic
from .._engine.pool import Chunk, Pool, row_hashes
from .._engine.references import gaussian_statistics
from .._members.events import LOWEST, Conditions, Events, Ordered, in_cells
from .._run.run import Run

N_PARTS = 8
FOLDS = np.arange(N_PARTS) % 2
TRAINING = np.array([FOLDS == 1, FOLDS == 0, FOLDS >= 0])  # (trees, parts)
_OTHERS = TRAINING[:, None, :] & ~np.eye(N_PARTS, dtype=bool)
_MIXES = _OTHERS / _OTHERS.sum(2, keepdims=True)  # (trees, scored parts, parts)
_LANDMARKS = 128
_FEW_FEATURES = 40  # A scan of so few offers each of them as a measure.
_GRID = 256  # steps to a deviation, so that equal rows get equal values in any batch


@dataclass(frozen=True)
class Direction:
    """A statistic's witness, which tends to be larger in Y."""

    statistic: FeatureStatistic
    weights: Tensor  # (features, parts), which give it a deviation of about 1
    merit: float  # how well it sorts the rows that it was trained on


def contrasts(in_y: np.ndarray, parts: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Weigh the `used` rows so that each part sums to its mean in Y less that in X."""
    counts = np.bincount((2 * parts + in_y)[used], minlength=2 * N_PARTS)
    return used * np.where(in_y, 1, -1) / counts.clip(1)[2 * parts + in_y]


def learn_directions(
    statistics: Sequence[FeatureStatistic],
    chunk: Chunk,
    parts: np.ndarray,
    weights: np.ndarray,
) -> list[list[Direction]]:
    """Learn each statistic's witness for each tree, and list the best first."""
    in_part = parts == np.arange(N_PARTS)[:, None]
    mixes, by_part, signs = (
        torch.from_numpy(array).to(chunk.device, torch.float32)
        for array in (_MIXES, in_part * weights, TRAINING[:, parts] * weights)
    )
    part_of_row = torch.from_numpy(parts).to(chunk.device).long()[None, None, None]
    found: list[list[Direction]] = [[] for _ in TRAINING]
    for statistic in statistics:
        features, readout = statistic.features(chunk).float(), statistic.readout
        gaps = mixes @ readout.rotate(by_part @ features)
        filters = readout.filters / readout.filters.amax(0).clamp_min(1e-300)
        choices = [gaps * each.float() for each in filters.T]
        if readout.largest:
            # The features may differ all together, or only a few of them.
            terms = choices[0] * gaps
            choices[1:] = [choices[0] * (terms >= terms.amax(2, keepdim=True) / 2)]
        axes = torch.stack(choices, 1)  # (trees, choices, parts, features)
        if readout.basis is not None:
            axes = axes @ readout.basis.T
        axes = torch.nn.functional.normalize(axes, dim=3, eps=1e-30)
        scores = (axes @ features.T).take_along_dim(part_of_row, 2)[:, :, 0]
        lengths = (scores * (signs != 0)[:, None]).norm(dim=2).clamp_min(1e-30)
        merits = (scores * signs[:, None]).sum(2) / lengths
        for i, best in enumerate(merits.argmax(1).tolist()):
            scaled = axes[i, best].T * (len(parts) ** 0.5 / lengths[i, best])
            found[i].append(Direction(statistic, scaled, float(merits[i, best])))
    return [sorted(each, key=lambda direction: -direction.merit) for each in found]


def value_leanings(
    cells: np.ndarray, parts: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Score the rows by how their exact values lean: (trees, columns with repeats, rows).

    Intervals and kernels take near values for alike, and so miss that 1,400 has become 1,401,
    or that many levels have each moved a little.
    """
    found = [np.empty((len(TRAINING), 0, len(parts)))]
    for values in cells.T:
        distinct = np.unique(values)
        if 3 < len(distinct) < len(values) / 2:
            places = distinct.searchsorted(values)
            keys, size = parts * len(distinct) + places, N_PARTS * len(distinct)
            gaps, totals = (
                _MIXES @ np.bincount(keys, each, size).reshape(N_PARTS, -1)
                for each in (weights, np.abs(weights))
            )
            # A value that few rows have is drawn towards no leaning.
            leanings = gaps / (totals + 2 / len(values))
            found.append(leanings[:, None, parts, places].round(6))
    return np.concatenate(found, axis=1)


class Readings(NamedTuple):
    """What a survey found in some rows, which run along each array's first axis."""

    events: list[sparse.csr_array]
    cells: np.ndarray
    measures: np.ndarray
    witnesses: np.ndarray  # (rows, parts, directions)
    hashes: np.ndarray


@dataclass(frozen=True)
class Survey:
    """The test's statistics, and the events and measures that they scan. None reads labels."""

    statistics: list[FeatureStatistic]
    events: list[Events]
    cells: Encoder | None
    edges: dict[int, np.ndarray]  # of the levels and intervals in each scanned column
    views: dict[Encoder, list[int]]  # other measures, with their scanned columns
    scans: list[tuple[FeatureStatistic, Tensor]]  # and with their features' deviations
    seeks_copies: bool

    @classmethod
    def of(cls, run: Run) -> "Survey":
        pool, leaves = run.pool, _feature_statistics(run)
        is_table = run.chain.memory.schema.kind == "table"
        # That statistic flags a row with its copy, of which only one is a change.
        statistics = [leaf for leaf in leaves if list(leaf.names) != ["copies"]]
        events, scans, intervals = list[Events](), [], list[Conditions]()
        if run.plan.learns:  # Trees may cut any column anywhere.
            intervals.append(in_cells(pool, lambda *_: [(LOWEST, np.inf)]))
        # Of a large table, the cells say nearly as much as those features, for far less work.
        most_features = _FEW_FEATURES if pool.whole or not is_table else 0
        for statistic in statistics:
            scan = statistic.feature_map
            # A column with one condition, such as that it is missing, is only that event.
            if isinstance(scan, Conditions) and np.bincount(scan.columns).max() > 1:
                intervals.append(scan)
            elif isinstance(statistic, CountStatistic):
                events.append(cast(Events, scan))
            elif statistic.readout.largest and len(statistic.centre) <= most_features:
                scans.append((statistic, statistic.features(pool.pilot).std(0)))
        ends = _edges(intervals)
        cells = next((view for view in ends if isinstance(view, Ordered)), None)
        edges = ends.pop(cells) if cells else {}
        views = {view: list(columns) for view, columns in ends.items()}
        seeks_copies = len(statistics) < len(leaves)
        return cls(statistics, events, cells, edges, views, scans, seeks_copies)

    @property
    def width(self) -> int:
        """About how many values are kept for each row."""
        counts = [len(self.edges), *map(len, self.views.values())]
        counts += [len(deviations) for _, deviations in self.scans]
        return 1 + sum(counts) + int(sum(each.rates.sum() for each in self.events))

    def read(self, pool: Pool, directions: Sequence[Direction]) -> Readings:
        """Read a pool in its `order`, and score its rows along some directions."""
        read, tags = partial(self._read, directions), pool.arrange(pool.labels)
        parts = pool.fold(read, operator.add, tags, "Scoring")
        events, *arrays = zip(*parts, strict=True)
        stacked = [sparse.vstack(each, "csr") for each in zip(*events, strict=True)]
        return Readings(stacked, *map(np.concatenate, arrays))

    def _read(
        self, directions: Sequence[Direction], chunk: Chunk, _: np.ndarray
    ) -> list[Readings]:
        nothing = np.empty((len(chunk.rows), 0))
        events = [sparse.csr_array(_numpy(find(chunk)) > 0) for find in self.events]
        cells = _numpy(self.cells.codes(chunk)) if self.cells else nothing
        measures = [_numpy(v.codes(chunk))[:, kept] for v, kept in self.views.items()]
        measures += [_on_grid(s.features(chunk) / unit) for s, unit in self.scans]
        witnesses = np.empty((len(nothing), N_PARTS, len(directions)), np.float32)
        for statistic in {id(d.statistic): d.statistic for d in directions}.values():
            features = statistic.features(chunk).float()
            for i, direction in enumerate(directions):
                if direction.statistic is statistic:
                    witnesses[:, :, i] = _on_grid(features @ direction.weights)
        hashes = row_hashes(chunk.cells, chunk.texts) if self.seeks_copies else nothing
        kept = cells[:, list(self.edges)], np.hstack([nothing, *measures])
        return [Readings(events, *kept, witnesses, hashes)]


def _feature_statistics(run: Run) -> list[FeatureStatistic]:
    """List the test's statistics, with landmarks in place of any Gram matrix."""
    found = list[Statistic]()
    for leaf in run.plan.leaves():
        if isinstance(leaf, GramStatistic):
            bandwidths = [sigma * leaf.frame.unit for sigma in leaf.sigmas]
            found += gaussian_statistics(
                leaf.encoder, bandwidths, run.pool, n_landmarks=_LANDMARKS
            )
        else:
            found.append(leaf)
    return [leaf for leaf in found if isinstance(leaf, FeatureStatistic)]


def _edges(intervals: Sequence[Conditions]) -> dict[Encoder, dict[int, np.ndarray]]:
    """Gather the ends of intervals, by their views and columns."""
    found: dict[Encoder, dict[int, np.ndarray]] = defaultdict(dict)
    for each in intervals:
        with np.errstate(over="ignore"):
            ends = np.array([each.low, np.nextafter(each.high, np.inf)])
        for column in np.unique(each.columns).tolist():
            known = found[each.source].get(column, np.empty(0))
            added = ends[:, each.columns == column]
            found[each.source][column] = np.append(known, added)
    return found


def _on_grid(values: Tensor) -> np.ndarray:
    return _numpy((values * _GRID).nan_to_num_().round_())


def _numpy(values: Tensor) -> np.ndarray:
    return values.cpu().numpy()
