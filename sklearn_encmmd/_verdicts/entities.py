"""Signs in the data that rows belong together: copies, repeated ids, and unlike groups."""

import unicodedata

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from .._data.datasets import typed
from .._data.kinds import key
from .._data.table import Table
from .._encoders.scores import Standardised
from .._engine.designs import Design
from .._engine.features import UnitSums
from .._engine.pool import Chunk, Pool, row_hashes
from .._members.member import MAX_SCANNED_COLUMNS
from .._run.overlap import row_ids
from .._run.run import Run

_MAX_ROWS = 2**15  # in which to look for repeated entities
_MIN_ENTITIES = 5  # in each sample
_MIN_IDS = 10  # likewise, for a column that is compared to be taken for ids
_MIN_CONFINED = 0.3  # of a sample's repeated values, beyond chance
_UNLIKELY = 1e-4


def find_copies(run: Run) -> np.ndarray | None:
    """Number the tested rows by their values, if each sample has copies of its own rows."""
    if not _has_copies(run.pool) or (ids := row_ids(run.datasets)) is None:
        return None
    ids = ids if run.tested is None else ids[run.tested]
    return ids if len(ids) == len(run.pool) and _are_confined(ids, run.pool) else None


def _has_copies(pool: Pool) -> bool:
    """Tell whether equal rows are too finely measured to be equal by chance."""
    cells = pool.census[:_MAX_ROWS]
    first = np.unique(row_hashes(cells, {}), return_index=True)[1]
    if min(len(first), len(cells) - len(first)) < 2 * _MIN_ENTITIES:
        return False
    if pool.pilot.texts or cells.shape[1] > MAX_SCANNED_COLUMNS:
        return True
    numbers = cells[first][:, ~pool.categorical].astype(float)
    gaps = np.diff(np.sort(numbers, axis=0), axis=0)
    is_fine = (gaps > 0).mean(0) > 0.5
    if is_fine.sum() != 1:
        return bool(is_fine.any())
    # One column of counts, dates or tenths lies on a grid, and its values repeat by nature.
    steps = gaps[:, is_fine][gaps[:, is_fine] > 0]
    multiples = steps / steps.min()
    return bool((np.abs(multiples - multiples.round()) > 0.01).any())


def entity_columns(run: Run, tables: list[Table]) -> dict[int, np.ndarray]:
    """Return the tested cells of each column that could hold ids, by its place."""
    if not tables or len(tables[0].types) > MAX_SCANNED_COLUMNS:
        return {}
    found = {}
    for place, type_ in enumerate(tables[0].types):
        # Two periods have their own dates by design.
        if type_.kind in ("number", "category", "identifier"):
            cells = np.concatenate([table.cells[:, place] for table in tables])
            cells = cells if run.tested is None else cells[run.tested]
            if _are_confined(cells, run.pool):
                found[place] = cells
    return found


def ignored_tables(run: Run) -> list[Table]:
    """Return the columns that were left out of all the samples, if they have names."""
    labels = [data.labels or [] for data in run.unread]
    shared = [name for name in run.ignored if all(name in known for known in labels)]
    if not shared:
        return []
    pairs = zip(run.unread, labels, strict=True)
    parts = [data.select(list(map(known.index, shared))) for data, known in pairs]
    return [data.table for data in typed(parts) if data.table]


def _are_confined(ids: np.ndarray, pool: Pool) -> bool:
    """Tell whether repeated values keep to one sample far more than by chance."""
    some = pool.choose(_MAX_ROWS, "entities")
    values, labels = np.unique(ids[some], return_inverse=True)[1], pool.labels[some]
    totals = np.bincount(values)
    n_confined = n_expected = 0.0
    for label, size in enumerate(np.bincount(labels)):
        counts = np.bincount(values[labels == label], minlength=len(totals))[totals > 1]
        sizes = totals[totals > 1]
        is_confined, chances = counts == sizes, (size / len(some)) ** sizes
        excess, room = sizes @ (is_confined - chances), counts.sum() - sizes @ chances
        if is_confined.sum() < _MIN_ENTITIES or excess < _MIN_CONFINED * room:
            return False
        n_confined += is_confined.sum()
        n_expected += chances.sum()
    n_repeated = np.sum(totals > 1)
    chance = stats.binom.sf(n_confined - 1, n_repeated, n_expected / n_repeated)
    return bool(chance < _UNLIKELY)


def look_alike(tables: list[Table], place: int) -> bool:
    """Tell whether a column's values could have been dealt to the samples from one list."""
    type_, columns = tables[0].types[place], [table.cells[:, place] for table in tables]
    values = [np.unique(cells[~np.isnan(cells)]) for cells in columns]
    if min(map(len, values)) < _MIN_IDS:
        return False
    if type_.has_levels:
        names = {key(level): level for level in type_.levels}
        words = ["".join(names[cell] for cell in cells.tolist()) for cells in values]
        scripts = {frozenset(map(unicodedata.category, set(word))) for word in words}
        lengths = np.divide(list(map(len, words)), list(map(len, values)))
        return len(scripts) == 1 and bool(lengths.max() < 1.5 * lengths.min())
    # A new unit changes the gaps between values, and a shift keeps their pattern.
    gaps = [stats.gmean(np.diff(cells)) for cells in values]
    is_whole = all((cells == cells.round()).all() for cells in values)
    is_shifted = min(gaps) > 2 and _is_shifted(*columns[:2])
    return bool(is_whole and max(gaps) < 3 * min(gaps) and not is_shifted)


def _is_shifted(x: np.ndarray, y: np.ndarray) -> bool:
    """Tell whether most of y is x's values plus a constant, which their commonest suggest."""
    modes = []
    for cells in x, y:
        values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
        modes.append(values[np.argsort(-counts)[:8]])
    shifts = np.subtract.outer(modes[1], modes[0]).ravel()
    some, known = y[~np.isnan(y)][:1000], np.unique(x)
    return any(np.isin(some - shift, known).mean() > 0.75 for shift in shifts if shift)


def unlike_sizes(design: Design) -> str | None:
    """Return the samples' mean group sizes, if those alone tell the samples apart."""
    for strata in design.strata:
        sizes = design.sizes[strata.units]
        ends = np.cumsum(strata.counts)[:-1]
        parts = [part.ravel() for part in np.split(sizes, ends, axis=1) if part.size]
        means = [part.mean() for part in parts]
        if max(means) > 1.25 * min(means) and stats.kruskal(*parts).pvalue < 1e-3:
            return " and ".join(f"{mean:.3g}" for mean in means)
    return None


def parts_are_clusters(pool: Pool, groups: np.ndarray) -> bool:
    """Spot groups whose rows are alike within each sample, but not across samples."""
    ids, labels = groups[pool.pilot_index], pool.labels[pool.pilot_index]
    n_samples = len(pool.samples)
    spans = np.bincount(np.unique(ids * n_samples + labels) // n_samples) > 1
    if spans.sum() < 5:
        return False
    ids, labels, rows = (a[spans[ids]] for a in (ids, labels, pool.pilot.rows))
    parts = ids * n_samples + labels
    n_parts = len(np.unique(parts))
    freedom = n_parts - spans.sum() - n_samples + 1, len(rows) - n_parts
    if min(freedom) < 4:
        return False
    # Two-way analysis of variance: what sample and group leave, against what parts do.
    additive = values = Standardised.learn(chunk := Chunk(rows)).codes(chunk)
    for keys in [labels, ids] * 3:
        additive = _less_means(additive, keys)
    within = float(_less_means(values, parts).square().sum())
    between = float(additive.square().sum()) - within
    ratio = max(3, stats.f.isf(1e-4, *freedom))
    return bool(between / freedom[0] > ratio * within / freedom[1] + 1e-6)


def _less_means(values: Tensor, keys: np.ndarray) -> Tensor:
    _, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    means = UnitSums.of(places, values).sums / torch.from_numpy(counts)[:, None]
    return values - means[places]
