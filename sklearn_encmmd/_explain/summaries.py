"""Put the change in one column into words."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._representations.views.events import is_multiple
from .table import Heading


class Clue(NamedTuple):
    """The aspect of a column that differs most clearly, and the value that it is about."""

    aspect: str
    value: float = np.nan
    # With the shares of texts that hold it.
    term: tuple[str, float, float] | None = None


def summarise(
    heading: Heading, x: np.ndarray, y: np.ndarray, clue: Clue
) -> tuple[float, str]:
    """From each sample's sorted cells, return the largest gap in a share, and a summary."""
    missing = np.isnan(x), np.isnan(y)
    size, gaps = _compare("missing", *missing)
    if missing[0].all() or missing[1].all():
        return size, gaps
    if clue.term:
        term, a, b = clue.term
        return max(size, abs(a - b)), f"contains {term!r}: {percent(a)} -> {percent(b)}"
    own, summary = (
        _levels(heading, x, y)
        if heading.type.has_levels
        else _numbers(heading, x, y, clue)
    )
    summary = "length in characters, " * (heading.type.kind == "text") + summary
    return max(size, own), gaps if clue.aspect == "missing" else summary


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


def _lead(a: np.ndarray, b: np.ndarray) -> float:
    """Return the most by which the distribution function of sorted `a` is above `b`'s."""
    own = np.arange(1, len(a) + 1) / len(a)
    return float((own - b.searchsorted(a, "right") / len(b)).max())


def _numbers(
    heading: Heading, x: np.ndarray, y: np.ndarray, clue: Clue
) -> tuple[float, str]:
    known = without_missing(x, y)
    size = max(_lead(*known), _lead(*known[::-1]))  # Kolmogorov and Smirnov's distance
    quartiles = np.array(
        [own[np.array([1, 2, 3]) * (len(own) - 1) // 4] for own in known]
    )
    aspect, value = clue.aspect, clue.value
    moved = quartiles[0, 1] != quartiles[1, 1]
    lower = sum(own.searchsorted(value) for own in known) / sum(map(len, known))
    if aspect in ("above", "below") and moved and 0.2 < lower < 0.8:
        aspect = "location"
    if aspect == "spread" and (quartiles[0, ::2] != quartiles[1, ::2]).any():
        a, b, c, d = _distinct(heading, quartiles[:, ::2].ravel())
        return size, f"middle half {a} to {b} -> {c} to {d}"
    if np.isnan(value) or aspect == "location":
        centres = quartiles[:, 1] if moved else np.array([own.mean() for own in known])
        a, b = _distinct(heading, centres)
        return size, f"{'median' if moved else 'mean'} {a} -> {b}"
    events: dict[str, tuple[str, Callable[[np.ndarray, float], np.ndarray]]] = {
        "value": ("equal to", np.equal),
        "above": ("after" if heading.type.kind == "date" else "above", np.greater),
        "below": ("before" if heading.type.kind == "date" else "below", np.less),
        "rounding": ("multiples of", is_multiple),
    }
    words, event = events[aspect]
    shown = f"{value:g}" if aspect == "rounding" else heading.show(value, 6)
    gap, summary = _compare(f"{words} {shown}", event(x, value), event(y, value))
    return max(size, gap), summary


def _levels(heading: Heading, x: np.ndarray, y: np.ndarray) -> tuple[float, str]:
    known = without_missing(x, y)
    keys = distinct_values(known)
    counts = count_each(keys, known)
    shares, totals = counts / [[len(x)], [len(y)]], counts.sum(0)
    gaps, rates = np.abs(shares[0] - shares[1]), totals / (len(x) + len(y))
    strongest = int(np.argmax(gaps**2 / (rates * (1 - rates) + 1e-12)))
    word = "pattern" if heading.type.prefix else "level"
    name = heading.level(keys[strongest])
    summary = _compare(f"{word} {name!r}", x == keys[strongest], y == keys[strongest])[
        1
    ]

    new = np.flatnonzero(counts[0] == 0)
    new = new[np.argsort(-counts[1, new], kind="stable")]
    # Some rare levels fall wholly in Y by chance, and those are not worth naming.
    chances = (len(y) / (len(x) + len(y))) ** totals
    expected = chances[totals > 1].sum()
    many = np.sum(totals[new] > 1) > expected + 4 * np.sqrt(expected + 1)
    many |= len(new) > chances.sum() + 4 * np.sqrt(chances.sum() + 1)
    if not (strongest in new or many or (chances[new] * len(keys) < 0.05).any()):
        return float(gaps.max()), summary
    names = ", ".join(repr(heading.level(own)) for own in keys[new[:3]])
    names += f" and {len(new) - 3:,} more" * (len(new) > 3)
    share = float(counts[1, new].sum() / len(y))
    arrived = f"new {word}{'s' * (len(new) > 1)} {names}: {percent(share)}"
    return max(float(gaps.max()), share), arrived + f"; {summary}" * (
        strongest not in new
    )


def _compare(event: str, x: np.ndarray, y: np.ndarray) -> tuple[float, str]:
    a, b = float(x.mean()), float(y.mean())
    return abs(a - b), f"{event}: {percent(a)} -> {percent(b)}"


def percent(share: float) -> str:
    """Write a share, with enough digits that a rare one does not read as none."""
    return f"{100 * share:.2g}%" if share < 0.01 else f"{share:.1%}"


def _distinct(heading: Heading, values: np.ndarray) -> list[str]:
    """Write values with as many digits as it takes to tell them apart."""
    for digits in range(3, 16):
        texts = [heading.show(value, digits) for value in values.tolist()]
        if len(set(texts)) == len(set(values.tolist())):
            break
    return texts
