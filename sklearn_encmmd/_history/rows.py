"""Measure each period's rows as wholes: how many there are, and which are copies."""

from collections.abc import Iterator

import numpy as np

from .._engine.pool import row_hashes
from .measures import CERTAIN, Measure, change_in, share_of
from .stream import Stream


def of_rows(stream: Stream, looks_back: bool) -> Iterator[Measure]:
    sizes, periods = stream.sizes, stream.periods
    words = change_in("the number of rows", sizes, lambda size: f"{size:,.0f}")
    # On this scale, large counts vary in proportion, and small ones as Poisson's do.
    values, noise = (
        2 * np.arcsinh(np.sqrt(sizes / 25)),
        1 / (np.median(sizes) + 25) + 0.01**2,
    )
    yield Measure("rows", (), values, float(noise), words)

    # A stale export may come with today's date and new ids.
    columns = [column for column in stream.columns if not column.follows_periods]
    if not columns:
        return
    parts = [p for c in columns for p in (c.cells, c.strings) if p is not None]
    hashes = row_hashes(np.column_stack(parts), {})
    hashes, places = hashes[np.lexsort((hashes, periods))], np.arange(len(hashes))
    is_copy = (np.diff(hashes, prepend=0) == 0) & (np.diff(periods, prepend=-1) == 0)
    copies = np.bincount(periods[is_copy], minlength=len(sizes))
    yield share_of(
        "copies", (), "rows that are copies of others", copies, stream.counts
    )
    yield _whole_repeats(stream, hashes, looks_back)
    if looks_back:
        # Copies are numbered, as two periods of a coarse table hold the same distinct rows.
        hashes += places - np.maximum.accumulate(np.where(is_copy, 0, places))
        yield from _repeated_rows(stream, hashes)


def of_gaps(times: np.ndarray) -> Measure:
    gaps = np.diff(times, prepend=np.nan).round().clip(1)
    words = change_in(
        "periods with no rows just before", gaps - 1, lambda n: f"{n:,.0f}"
    )
    return Measure("gap", (), np.log(gaps), 0.1**2, words)


def _whole_repeats(stream: Stream, hashes: np.ndarray, looks_back: bool) -> Measure:
    sums = stream.sizes.astype(hashes.dtype)
    np.add.at(sums, stream.periods, hashes)
    _, firsts, alike, counts = np.unique(
        sums, return_index=True, return_inverse=True, return_counts=True
    )
    twins = firsts[alike]
    is_repeat = twins < np.arange(len(sums)) if looks_back else counts[alike] > 1
    is_repeat &= stream.sizes > 0

    def words(usual: np.ndarray, odd: np.ndarray) -> str:
        if is_repeat[odd].mean() < 0.5:
            return "the rows no longer repeat those of an earlier period"
        if (twin := twins[odd[is_repeat[odd]][-1]]) == odd[-1]:
            return "the rows are repeated in a later period"
        return f"the rows repeat those of {stream.names[twin]}"

    return Measure("repeated", (), is_repeat.astype(float), CERTAIN, words)


def _repeated_rows(stream: Stream, hashes: np.ndarray) -> Iterator[Measure]:
    """Count each period's rows by the last period that held them, and take the most."""
    order, n_periods = hashes.argsort(kind="stable"), len(stream.names)
    is_again, periods = np.diff(hashes[order]) == 0, stream.periods[order]
    pairs, counts = np.unique(
        (periods[1:] * n_periods + periods[:-1])[is_again], return_counts=True
    )
    shared = np.zeros(n_periods)
    np.maximum.at(shared, pairs // n_periods, counts)
    # What two random parts of large snapshots have in common is a matter of the draw.
    if np.median(shared) == 0 or (stream.counts == stream.sizes).all():
        n_rows = np.append(0, stream.counts[1:])  # The first period has no earlier one.
        subject = "rows that an earlier period holds too"
        yield share_of("repeated", (), subject, shared, n_rows)
