"""The typed table: what members, explanations, the monitor and the report all read."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .columns import RawColumn
from .kinds import ColumnType
from .precision import Precision, float_size


@dataclass(frozen=True, eq=False)
class Table:
    """One sample's rows, with a float for each cell and a type for each column.

    A cell is a number, a count of seconds, an identifier's digits, a level's `key` or a
    text's length, and NaN if it has none. `texts` has what else there is to a string: all of
    a free text, and a pattern that is not the column's usual one, such as a stray word.

    No cell depends on other rows, so any parts of a table can be counted apart and their
    counts added. The samples of one test share their `types`.
    """

    labels: Sequence[Hashable]
    types: Sequence[ColumnType]
    cells: np.ndarray
    texts: Mapping[int, np.ndarray] = field(default_factory=dict)  # by place
    # Why a column cannot be compared, by its place. Its cells are all missing. This is not
    # raised at once, as the user's own transformers may be able to read it.
    errors: Mapping[int, str] = field(default_factory=dict)
    # The type that holds every sample's cells, if they are all plain numbers.
    dtype: np.dtype | None = None

    @classmethod
    def of_numbers(cls, labels: Sequence[Hashable], numbers: np.ndarray) -> "Table":
        return cls(labels, [ColumnType("number")] * len(labels), numbers.astype(float))

    @property
    def categorical(self) -> np.ndarray:
        """Flag each column that holds levels."""
        return np.array([type_.has_levels for type_ in self.types])

    def take(self, index: slice | np.ndarray) -> "Table":
        texts = {place: strings[index] for place, strings in self.texts.items()}
        return replace(self, cells=self.cells[index], texts=texts)

    def followed_by(self, others: Sequence["Table"]) -> "Table":
        tables = [self, *others]
        texts = {i: np.concatenate([t.texts[i] for t in tables]) for i in self.texts}
        cells = np.concatenate([table.cells for table in tables])
        return replace(self, cells=cells, texts=texts)

    def readable(self) -> "Table":
        """Leave out the columns that cannot be compared."""
        if not self.errors:
            return self
        kept = [i for i in range(len(self.types)) if i not in self.errors]
        return Table(
            [self.labels[i] for i in kept],
            [self.types[i] for i in kept],
            self.cells[:, kept],
            {kept.index(i): strings for i, strings in self.texts.items()},
        )

    def require_readable(self) -> None:
        if self.errors:
            raise ValueError(self.errors[min(self.errors)])


def read_tables(
    columns: Sequence[Sequence[RawColumn]],
    known: Sequence[ColumnType | None] = (),
    *,
    revise: bool = True,
) -> list[Table]:
    """Take each column in every sample, decide its type, and return a table for each sample.

    The `known` types are those that a test was fitted with. Unless they may be revised, they
    are kept whatever the cells suggest, as a few rows are too few to decide a type by.
    """
    parts = [np.empty((len(c.values), len(columns)), order="F") for c in columns[0]]
    types, errors = [], {}
    texts: list[dict[int, np.ndarray]] = [{} for _ in parts]
    for i, by_sample in enumerate(columns):
        type_ = known[i] if known else None
        try:
            if type_ is None:
                type_ = ColumnType.of(by_sample)
            elif revise:
                type_ = type_.revised(by_sample)
            cells = _read_cells(by_sample, type_)
            if type_.has_texts:
                for strings, column in zip(texts, by_sample, strict=True):
                    strings[i] = type_.texts(column)
        except ValueError as error:
            type_, errors[i] = ColumnType("number"), str(error)
            cells = [np.array(np.nan)] * len(parts)
        types.append(type_)
        for part, values in zip(parts, cells, strict=True):
            part[:, i] = values
    dtype = None
    is_numeric = all(type_ == ColumnType("number") for type_ in types)
    if is_numeric and not any(np.isnan(part).any() for part in parts):
        dtype = np.result_type(*{c.values.dtype for each in columns for c in each})
    labels = [by_sample[0].label for by_sample in columns]
    return [
        Table(labels, types, part, strings, errors, dtype)
        for part, strings in zip(parts, texts, strict=True)
    ]


def _read_cells(columns: Sequence[RawColumn], type_: ColumnType) -> list[np.ndarray]:
    """Return one column of each sample, at a precision that all of them have."""
    parts = [type_.cells(column) for column in columns]
    if len(parts) == 1 or type_.kind != "number":
        return parts
    declared = np.array([[float_size(column.values.dtype)] for column in columns])
    pooled = np.concatenate(parts)[:, None]
    shared = Precision.learn(pooled, declared, [columns[0].label])
    return [shared(part[:, None])[:, 0] for part in parts]
