"""Put the change in one column into words."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._data.kinds import key
from .._members.levels import form_of
from .._members.repeats import TIME_STEPS, is_multiple
from .table import Heading

Change = tuple[float, str]  # the largest gap in a share of the rows, and a summary


class Clue(NamedTuple):
    """The aspect of a column that differs most clearly, and the value that it is about."""

    aspect: str
    value: float = np.nan
    term: tuple[str, float, float] | None = None  # with its shares of X and of Y
    rule: tuple[int, ...] = ()  # the places of a segment's conditions


def summarise(heading: Heading, x: np.ndarray, y: np.ndarray, clue: Clue) -> Change:
    """Describe how a column has changed, from each sample's sorted cells."""
    missing_gap, of_missing = _compare("missing", np.isnan(x), np.isnan(y))
    if np.isnan(x).all() or np.isnan(y).all():
        return missing_gap, of_missing
    if clue.term:
        term, share_x, share_y = clue.term
        gap, summary = _compare(f"contains {term!r}", share_x, share_y)
    elif clue.aspect == "form":
        alike = [level for level in heading.type.levels if form_of(level) == clue.value]
        flags = (np.isin(cells, list(map(key, alike))) for cells in (x, y))
        gap, summary = _compare(f"written like {alike[0]!r}", *flags)
    elif heading.type.has_levels:
        gap, summary = _levels(heading, x, y)
    else:
        gap, summary = _numbers(heading, x, y, clue)
        if heading.type.kind == "text":
            summary = f"length in characters, {summary}"
    return max(missing_gap, gap), of_missing if clue.aspect == "missing" else summary


def _numbers(heading: Heading, x: np.ndarray, y: np.ndarray, clue: Clue) -> Change:
    known = without_missing(x, y)
    distance = ks_distance(*known)
    quartiles = [cells[np.array([1, 2, 3]) * (len(cells) - 1) // 4] for cells in known]
    (low_x, median_x, high_x), (low_y, median_y, high_y) = quartiles
    if clue.aspect == "spread" and (low_x, high_x) != (low_y, high_y):
        ends = told_apart(heading, low_x, high_x, low_y, high_y)
        return distance, "middle half {} to {} -> {} to {}".format(*ends)
    if clue.aspect == "spread":
        with np.errstate(over="ignore"):
            spreads = (heading.span(float(f"{cells.std():.3g}")) for cells in known)
        return distance, "standard deviation {} -> {}".format(*spreads)
    # A cut near the middle is no tail, so the medians say more if they have moved.
    n_below = sum(cells.searchsorted(clue.value) for cells in known)
    below = n_below / sum(map(len, known))
    is_central = clue.aspect in ("above", "below") and 0.2 < below < 0.8
    if median_x != median_y and (is_central or np.isnan(clue.value)):
        medians = told_apart(heading, median_x, median_y)
        return distance, "median {} -> {}".format(*medians)
    if np.isnan(clue.value):
        means = told_apart(heading, *(cells.mean() for cells in known))
        return distance, "mean {} -> {}".format(*means)
    gap, summary = _event(heading, x, y, clue)
    return max(distance, gap), summary


def _event(heading: Heading, x: np.ndarray, y: np.ndarray, clue: Clue) -> Change:
    """Compare the shares of the cells that are at a value, beyond it or its multiples."""
    events: dict[str, Callable] = {
        "value": np.equal,
        "above": np.greater,
        "below": np.less,
        "rounding": is_multiple,
    }
    flags = (events[clue.aspect](cells, clue.value) for cells in (x, y))
    return _compare(event_words(heading, clue), *flags)


def event_words(heading: Heading, clue: Clue) -> str:
    kind = heading.type.kind
    if clue.aspect == "rounding":
        if kind in ("date", "duration"):
            return f"whole {TIME_STEPS[int(clue.value)]}"
        return f"multiples of {clue.value:g}"
    words = {"value": "equal to"}
    if kind == "date":
        words |= {"above": "after", "below": "before"}
    return f"{words.get(clue.aspect, clue.aspect)} {heading.show(clue.value, 6)}"


def _levels(heading: Heading, x: np.ndarray, y: np.ndarray) -> Change:
    known = without_missing(x, y)
    keys = distinct_values(known)
    counts = count_each(keys, known)
    gaps = np.abs(counts[0] / len(x) - counts[1] / len(y))
    rates = counts.sum(0) / (len(x) + len(y))
    clearest = np.argmax(gaps**2 / (rates * (1 - rates) + 1e-12))
    level, word = keys[clearest], "pattern" if heading.type.prefix else "level"
    _, summary = _compare(f"{word} {heading.level(level)!r}", x == level, y == level)

    new = np.flatnonzero(counts[0] == 0)
    if clearest not in new and _new_by_chance(counts, len(y) / (len(x) + len(y))):
        return float(gaps.max()), summary
    new = new[np.argsort(-counts[1, new], kind="stable")]
    names = listed([repr(heading.level(cell)) for cell in keys[new].tolist()], 3)
    share = float(counts[1, new].sum() / len(y))
    arrived = f"new {word}{'s' if len(new) > 1 else ''} {names}: {percent(share)}"
    summary = arrived if clearest in new else f"{arrived}; {summary}"
    return max(float(gaps.max()), share), summary


def _new_by_chance(counts: np.ndarray, share_y: float) -> bool:
    """Tell whether the levels that only Y has are as few and as rare as chance makes them."""
    totals, is_new = counts.sum(0), counts[0] == 0
    chances = share_y**totals  # that all of a level's rows fall in Y
    for among in totals > 0, totals > 1:
        expected = chances[among].sum()
        if is_new[among].sum() > expected + 4 * np.sqrt(expected + 1):
            return False
    return bool((chances[is_new] * len(totals) >= 0.05).all())


def _compare(event: str, x: np.ndarray | float, y: np.ndarray | float) -> Change:
    """Describe an event's change, from its flags or its share in each sample."""
    a, b = float(np.mean(x)), float(np.mean(y))
    return abs(a - b), f"{event}: {from_to(a, b)}"


def listed(names: list[str], most: int) -> str:
    """Write "a, b and c", and count the names beyond the `most` that are written."""
    if len(names) > most:
        names = [*names[:most], f"{len(names) - most:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def percent(share: float) -> str:
    """Write a share, with enough digits that a rare one does not read as none."""
    return f"{100 * share:.2g}%" if share < 0.01 else f"{share:.1%}"


def from_to(share_x: float, share_y: float) -> str:
    return f"{percent(share_x)} -> {percent(share_y)}"


def told_apart(heading: Heading, *values: float) -> list[str]:
    """Write values with as many digits as it takes to tell them apart."""
    for digits in range(3, 16):
        texts = [heading.show(value, digits) for value in values]
        if len(set(texts)) == len(set(values)):
            break
    return texts


def ks_distance(x: np.ndarray, y: np.ndarray) -> float:
    """Return Kolmogorov and Smirnov's distance between sorted numbers."""
    return max(_lead(x, y), _lead(y, x))


def _lead(a: np.ndarray, b: np.ndarray) -> float:
    """Return the most by which the distribution function of sorted `a` is above `b`'s."""
    steps = np.arange(1, len(a) + 1) / len(a)
    return float((steps - b.searchsorted(a, "right") / len(b)).max())


def without_missing(*ordered: np.ndarray) -> list[np.ndarray]:
    """Drop the NaN from the end of each sample's sorted cells."""
    return [cells[: cells.searchsorted(np.nan)] for cells in ordered]


def distinct_values(ordered: list[np.ndarray]) -> np.ndarray:
    """List the values in the samples' sorted cells. A stable sort only has to merge them."""
    both = np.sort(np.concatenate(ordered), kind="stable")
    return np.append(both[:1], both[1:][both[1:] != both[:-1]])


def count_each(values: np.ndarray, ordered: list[np.ndarray]) -> np.ndarray:
    """Count each sample's sorted cells from each value up to the next."""
    starts = [np.append(cells.searchsorted(values), len(cells)) for cells in ordered]
    return np.diff(starts)
