"""What attributions are to: the caller's columns or pixels, or the features of text."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from .._backend.sample import Sample
from .._data.columns import Column
from .._data.datasets import Dataset, Text, by_column
from .._data.kinds import ColumnType, texts
from .._data.pictures import Pictures
from .._data.reading import Schema
from .._representations.pictures import PictureEncoding
from .._representations.tables import TableEncoding
from .._representations.text import Vocabulary, label_blind
from .._run.run import Run
from .attribution import attribute

_ROWS = 5000
_VALUES = 2**25
_THUMBNAIL_SIDE = 32


class _Inputs(NamedTuple):
    """Some rows of both samples, with one float for each thing to attribute to."""

    cells: np.ndarray
    shape: tuple[int, ...]
    names: Sequence[Hashable] | None = None
    categorical: np.ndarray | None = None


def attributions(run: Run, witness: np.ndarray) -> tuple[np.ndarray, list[str] | None]:
    """Return the attributions, in the shape of a row, and their names if they have any."""
    width = max(run.datasets[0].width, run.everything.samples[0].width)
    index = run.pool.choose_from_each(
        min(_ROWS, max(64, _VALUES // width)), "attributions"
    )
    if given := run.dependence.given:
        pairs = given.pairs(run.pool.labels, run.pool.seed.rng("pairs"))
        kept = np.isin(pairs, np.unique(pairs[index[0]])) & (pairs >= 0)
        index = [np.flatnonzero(kept & (run.pool.labels == i)) for i in (0, 1)]
    if run.tested is not None:
        index = [np.flatnonzero(run.tested)[rows] for rows in index]
    witness = witness[np.concatenate(index)]
    in_x = np.arange(len(witness)) < len(index[0])
    index[1] -= len(run.datasets[0])

    cells, shape, names, categorical = _inputs(run, index)
    if categorical is None:
        categorical = np.zeros(cells.shape[1], bool)
    shares = attribute(cells, categorical, witness, in_x).reshape(shape)
    if run.ignored and names is None:  # an array's columns are known by their places
        places = np.sort(list(set(run.ignored)))
        shares = np.insert(shares, places - np.arange(len(places)), 0)
    return shares, None if names is None else list(map(str, names))


def _inputs(run: Run, index: list[np.ndarray]) -> _Inputs:
    first, chain = run.datasets[0], run.chain
    representation = chain.memory.representation

    def parts() -> list[Dataset]:
        return [data.take(own) for data, own in zip(run.datasets, index, strict=True)]

    if isinstance(first, Pictures):
        if isinstance(representation, PictureEncoding) and not chain.steps:
            return _numbers(run.everything.samples, index)
        small = PictureEncoding.learn(run.datasets, _THUMBNAIL_SIDE)
        samples = small.encode(parts(), run.pool.seed, run.pool.resources)
        return _numbers(samples, [np.arange(len(own)) for own in index])
    if isinstance(first, Text):
        if isinstance(representation, TableEncoding) and not chain.steps:
            if representation.topics:
                return _words(parts())
        elif names := chain.feature_names(None):
            return _numbers(run.everything.samples, index)._replace(names=names)
        else:
            return _words(parts())
    if all(data.columns is not None for data in run.datasets):
        columns = by_column(parts())
        values, flags = zip(*map(_cells, columns), strict=True)
        labels = [own[0].label for own in columns]
        return _Inputs(np.column_stack(values), (len(labels),), labels, np.array(flags))
    if all(data.is_numeric for data in run.datasets):
        cells = _numbers([data.numbers() for data in run.datasets], index).cells
        return _Inputs(cells, Schema.of(run.datasets).row_shape, first.labels)
    cells = _numbers(run.everything.samples, index).cells
    return _Inputs(cells, cells.shape[1:], chain.feature_names(None))


def _numbers(samples: Sequence[Sample], index: list[np.ndarray]) -> _Inputs:
    # Not `read`: a pipeline may have imputed missing values for the test.
    parts = [sample.load(own) for sample, own in zip(samples, index, strict=True)]
    return _Inputs(np.concatenate(parts), samples[0].row_shape)


def _words(parts: list[Dataset]) -> _Inputs:
    (column,) = by_column(parts)
    strings = np.concatenate(list(map(texts, column))).tolist()
    words = Vocabulary.learn(label_blind(strings), "words")
    return _Inputs(words(strings).toarray(), (len(words.terms),), words.terms)


def _cells(columns: Sequence[Column]) -> tuple[np.ndarray, bool]:
    """Return one column of both samples, and whether it holds categories."""
    try:
        type_ = ColumnType.of(columns)
        return np.concatenate(list(map(type_.cells, columns))), type_.has_levels
    except ValueError:  # only the user's own steps can read it
        return np.zeros(sum(len(column.values) for column in columns)), False
