"""What the rows of a finding have in common, and other rows do not."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import stats

from ..._data.datasets import Dataset, by_column
from ..._data.table import Table, read_tables
from ..histograms import FEWEST
from ..summaries import listed
from ..table import Heading

_MAX_LEVELS = 3
_UNLIKELY = 1e-4  # over all the columns


def some_of(rows: np.ndarray) -> np.ndarray:
    return rows[:: len(rows) // 256 + 1]


def typed_rows(data: Dataset, rows: np.ndarray) -> Table:
    return read_tables(by_column([data.take(rows)]))[0]


def locate(
    data: Dataset, rows: np.ndarray, others: np.ndarray, places: Sequence[int]
) -> dict[int, str]:
    """Find up to two conditions, by column, that all the `rows` meet and few `others` do.

    A column is chosen on some of the rows, the earliest of `places` among equals, and is then
    read in them all.
    """
    found: dict[int, str] = {}
    some = some_of(rows)
    while len(found) < 2 and len(others):
        sample = typed_rows(data, np.r_[some, others])
        tried = {i: _best(sample, i, len(some), data.width) for i in places}
        n_like = {i: best[1].sum() for i, best in tried.items() if best}
        if not n_like:
            break
        place = min(n_like, key=n_like.__getitem__)
        whole = typed_rows(data.select([place]), np.r_[rows, others])
        if not (best := _best(whole, 0, len(rows), data.width)):
            break
        found[place], others = best[0], others[best[1]]
    return found


def _best(
    table: Table, place: int, n: int, width: int
) -> tuple[str, np.ndarray] | None:
    """Describe the first `n` cells of a column, and flag the others that are like them."""
    heading = Heading(str(table.labels[place]), table.types[place])
    own, others = np.split(table.cells[:, place], [n])
    best, most = None, len(others) / 2
    for words, flags in _conditions(heading, own, others):
        if (n_like := flags.sum()) <= most:
            # A condition is fitted to the rows, so two of them are no evidence.
            chance = stats.hypergeom.pmf(
                n - 2, n - 2 + len(others), n - 2 + n_like, n - 2
            )
            if chance * width < _UNLIKELY:
                best, most = (f"{heading.title} {words}", flags), n_like / 2 - 1
    return best


def _conditions(
    heading: Heading, own: np.ndarray, others: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    if np.isnan(own).all():
        yield "is missing", np.isnan(others)
    if np.isnan(own).any():
        return
    yield "is present", ~np.isnan(others)
    if heading.type.kind in ("text", "identifier"):
        return
    values, counts = np.unique(own, return_counts=True)
    if len(values) == 1:
        yield f"= {heading.quote(values[0])}", others == values[0]
    elif not heading.type.has_levels:
        low, high = (heading.show(value, 12) for value in values[[0, -1]])
        yield f">= {low}", others >= values[0]
        yield f"<= {high}", others <= values[-1]
        yield f"is from {low} to {high}", (others >= values[0]) & (others <= values[-1])
    elif len(values) <= _MAX_LEVELS and counts.min() >= FEWEST:
        names = listed(sorted(map(heading.quote, values)), _MAX_LEVELS)
        yield f"is one of {names}", np.isin(others, values)
