"""Read a data frame of one row, without making a series of each cell."""

from dataclasses import dataclass
from functools import cached_property

from ..._data.columns import RawColumn
from ..._data.datasets import Dataset, RawTable


@dataclass(frozen=True, eq=False)
class _OneRow(RawTable):
    @cached_property
    def columns(self) -> list[RawColumn]:
        if self.frame.implementation.is_pandas():
            (cells,) = self.frame.to_native().to_numpy(object).tolist()
        else:
            (cells,) = self.frame.rows()
        # A missing cell would lose its column's type as an object, and a time its nanoseconds.
        return [
            RawColumn.of_objects([cell], label, self.name)
            if type(cell) in (bool, int, float, str) and cell == cell
            else self._read_column(self.frame.get_column(label))
            for label, cell in zip(self.frame.columns, cells, strict=True)
        ]


def by_cell(data: Dataset) -> Dataset:
    """Make one row of a frame quicker to read, and leave other rows as they are."""
    if type(data) is not RawTable or len(data) > 1 or data.kinds or data.stated:
        return data
    return _OneRow(data.name, data.frame, table=data.table)
