"""Which of the caller's columns, pixels or words account for the gap in the witness."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._data.datasets import Text, by_column
from .._data.images import Pictures
from .._data.kinds import texts
from .._data.sample import Sample
from .._data.schema import Schema
from .._encoders.pixels import PictureEncoding
from .._encoders.tables import TableEncoding
from .._encoders.text import Vocabulary, label_blind
from .._members.terms import chosen_terms
from .._run.run import Run

_ROWS = 5000
_VALUES = 2**25
_THUMBNAIL_SIDE = 32
_QUANTILES = np.linspace(0, 1, 7)[1:-1]
_MAX_CATEGORIES = 64


class _Inputs(NamedTuple):
    """Some rows of both samples, with one float for each thing to attribute to."""

    cells: np.ndarray | sparse.csr_array  # as the attributions are shaped; or flags
    names: Sequence[Hashable] | None = None
    categorical: np.ndarray | None = None


def attributions(run: Run, witness: np.ndarray) -> tuple[np.ndarray, list[str] | None]:
    """Return the attributions, in the shape of a row, and their names if they have any.

    With g(v) the mean witness of the rows whose cell falls in the same bin as v, a column's is
    (mean_X g − mean_Y g) / (mean_X witness − mean_Y witness). It needs no gradient, so it
    works through any encoder or pipeline, and for categories and missing cells.
    """
    x, y = _choose_rows(run)
    cells, names, categorical = _inputs(run, [x, y - len(run.datasets[0])])
    witness = witness[np.r_[x, y]] - witness[np.r_[x, y]].mean()
    weights = np.repeat([1 / len(x), -1 / len(y)], [len(x), len(y)])
    if not (gap := weights @ witness) > 0:
        predicted = np.zeros(cells.shape[1:])
    elif isinstance(cells, np.ndarray):
        flat = cells.reshape(len(cells), -1)
        predicted = _gaps_by_bins(flat, categorical, witness, weights)
    else:
        predicted = _gaps_by_flags(cells, witness, weights)
    # Sampling error, or bins that only approximate a cell, can carry a share past its ends.
    shares = (predicted / (abs(gap) or 1)).clip(0, 1).reshape(cells.shape[1:])
    if run.ignored and names is None:  # An array's columns are known by their places.
        places = np.sort(list(set(run.ignored)))
        shares = np.insert(shares, places - np.arange(len(places)), 0)
    return shares, None if names is None else list(map(str, names))


def _choose_rows(run: Run) -> list[np.ndarray]:
    """Draw tested rows of each sample, and return their places among all the rows."""
    pool, width = run.pool, max(run.datasets[0].width, run.everything.samples[0].width)
    index = pool.choose_from_each(min(_ROWS, max(64, _VALUES // width)), "attributions")
    # The rows then come in matched pairs, so that both samples have one mix.
    if run.dependence.given:
        pairs = run.dependence.given.pairs(pool.labels, pool.seed.rng("pairs"))
        kept = np.isin(pairs, pairs[index[0]]) & (pairs >= 0)
        index = [np.flatnonzero(kept & (pool.labels == i)) for i in (0, 1)]
    if run.tested is None:
        return index
    return [np.flatnonzero(run.tested)[rows] for rows in index]


def _inputs(run: Run, index: list[np.ndarray]) -> _Inputs:
    """Choose what to attribute to: the caller's pixels, words or cells if we can."""
    first, chain = run.datasets[0], run.chain
    encoding = None if chain.steps else chain.memory.representation
    # The rows are taken only if they are needed.
    chosen = (data.take(rows) for data, rows in zip(run.datasets, index, strict=True))

    def load(samples: Sequence[Sample], shape: tuple[int, ...]) -> np.ndarray:
        # They are loaded unchecked, as a pipeline may have imputed missing values.
        parts = [sample.load(rows) for sample, rows in zip(samples, index, strict=True)]
        return np.concatenate(parts).reshape(-1, *shape)

    tested = run.everything.samples
    if isinstance(encoding, PictureEncoding):
        return _Inputs(load(tested, tested[0].row_shape))
    if isinstance(first, Pictures):
        small = PictureEncoding.learn(run.datasets, _THUMBNAIL_SIDE)
        samples = small.encode(list(chosen), run.pool.seed, run.pool.resources)
        pixels = np.concatenate([sample.load() for sample in samples])
        return _Inputs(pixels.reshape(-1, *samples[0].row_shape))
    # Strings that the test has read as levels or as numbers are a table of one column.
    by_table = encoding if isinstance(encoding, TableEncoding) else None
    if isinstance(first, Text) and (by_table is None or by_table.topics):
        names = None if by_table else chain.feature_names(None)
        if names:
            return _Inputs(load(tested, tested[0].row_shape), names)
        (column,) = by_column(list(chosen))
        strings = np.concatenate(list(map(texts, column))).tolist()
        known = chosen_terms(run.pool, "words").vocabularies if by_table else {}
        words = known.get(0) or Vocabulary.learn(label_blind(strings), "words")
        return _Inputs(words(strings), words.terms)
    if first.table:
        parts = zip(run.datasets, index, strict=True)
        cells = np.concatenate([d.table.cells[rows] for d, rows in parts if d.table])
        return _Inputs(cells, first.table.labels, first.table.categorical)
    if all(data.is_numeric for data in run.datasets):
        samples = [data.numbers() for data in run.datasets]
        return _Inputs(load(samples, Schema.of(run.datasets).row_shape), first.labels)
    return _Inputs(load(tested, (tested[0].width,)), chain.feature_names(None))


def _gaps_by_flags(
    flags: sparse.csr_array, witness: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return mean_X g − mean_Y g where each column's only bins are 0 and 1."""
    counts, totals = flags.sum(0), witness @ flags
    # The witness sums to 0, so the rows without a flag sum to minus those with it.
    steps = totals / counts.clip(1) + totals / (len(witness) - counts).clip(1)
    return np.asarray(steps * (weights @ flags))


def _gaps_by_bins(
    cells: np.ndarray,
    categorical: np.ndarray | None,
    witness: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Return mean_X g − mean_Y g for each column."""
    gaps = np.zeros(cells.shape[1])
    categorical = np.zeros(len(gaps), bool) if categorical is None else categorical
    for start in range(0, cells.shape[1], 256):
        block = slice(start, start + 256)
        bins = _bins(cells[:, block], categorical[block])
        # Each column's bins get numbers of their own, so that one count serves them all.
        starts = (int(bins.max()) + 1) * np.arange(bins.shape[1])
        bins = (bins + starts).ravel()
        totals = np.bincount(bins, witness.repeat(len(bins) // len(cells)))
        leads = np.bincount(bins, weights.repeat(len(bins) // len(cells)))
        terms = leads * totals / np.bincount(bins).clip(1)
        gaps[block] = np.add.reduceat(terms, starts)
    return gaps


def _bins(cells: np.ndarray, categorical: np.ndarray) -> np.ndarray:
    """Number each cell's bin; 0 is for missing cells."""
    missing = np.isnan(cells)
    quantile = np.nanquantile if missing.any() else np.quantile  # which is far quicker
    edges = quantile(np.where(missing.all(0), 0, cells), _QUANTILES, axis=0)
    # A value that a quantile lands on, such as a blank pixel, gets a bin of its own.
    bins = np.ones(cells.shape, np.int8)
    for edge in edges:
        bins += cells > edge
        bins += cells >= edge
    for column in np.flatnonzero(categorical):
        levels = cells[:, column]
        _, value, counts = np.unique(levels, return_inverse=True, return_counts=True)
        rank = np.argsort(np.argsort(-counts, kind="stable"))
        # Rare categories share a bin, or a column of ids would predict everything.
        common = (counts >= 5) & (rank < _MAX_CATEGORIES)
        bins[:, column] = np.where(common, rank + 2, 1)[value]
    return np.where(missing, 0, bins)
