"""From the measures that stand out to one finding for each column."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .measures import Measure

# Of two measures that stand out about as much, the earlier here is the easier to act on.
_CLEAREST = (
    *("schema", "form", "missing", "new", "characters"),
    *("location", "sign", "pile", "rounded", "value"),
)
_CANDIDATES = 12  # how many of a column's segments are looked into
# Lost or stale rows move every column, so they come before their equals.
_HEAD_START = 2
# A segment is not told if the column that defines it moved this share as far.
_ECHO = 0.25
# A segment is named if its KS distance is this far above twice the rest's.
_CONFINED = 0.1


@dataclass(frozen=True, eq=False)
class PeriodFinding:
    """One way in which some periods differ. `Timeline` describes the fields."""

    summary: str
    kind: str
    columns: tuple[str, ...]
    deviation: float
    adjusted_pvalue: float
    _values: np.ndarray = field(repr=False)  # the measure in every period


def discreet(findings: Sequence[PeriodFinding]) -> tuple[PeriodFinding, ...]:
    """Leave out the values that could be a single row's."""
    return tuple(
        replace(f, summary=f.summary.rpartition(": ")[0])
        if f.kind in ("extreme", "quantile", "location", "segment")
        else f
        for f in findings
    )


def write_findings(
    measures: Sequence[Measure],
    sizes: np.ndarray,
    pvalues: np.ndarray,
    alpha: float,
    sides: tuple[np.ndarray, np.ndarray],
) -> tuple[PeriodFinding, ...]:
    """Take how far each measure moved between the `sides`, and put the furthest first."""
    kinds = np.array([measure.kind for measure in measures])
    weights = np.where(np.isin(kinds, ("rows", "repeated")), _HEAD_START * sizes, sizes)
    is_found = pvalues <= alpha
    if (is_found & (kinds == "copies")).any():  # Copies make ties in every column.
        is_found &= kinds != "ties"
    groups: dict[object, list[int]] = {}
    for i in np.argsort(-weights, kind="stable").tolist():
        if is_found[i]:
            kind, columns = measures[i].kind, measures[i].columns
            subject = columns if kind == "link" else columns[:1] or kind
            groups.setdefault(subject, []).append(i)
    alone = {
        measures[i].columns[0]: sizes[i]
        for group in groups.values()
        for i in reversed(group)
        if len(measures[i].columns) == 1
    }
    findings: list[PeriodFinding] = []
    for group in groups.values():
        top, measure = group[0], _clearest(measures, group, sizes, sides)
        # Damage to a column also breaks its links, and moves the segments that it defines.
        if measure.kind == "link" and alone.keys() & set(measure.columns):
            continue
        if measure.kind == "segment":
            column, by = measure.columns
            if column not in alone and alone.get(by, 0) >= _ECHO * sizes[top]:
                continue
        findings.append(
            PeriodFinding(
                measure.words(*sides),
                measure.kind,
                measure.columns,
                float(sizes[top]),
                float(pvalues[group].min()),
                measure.values,
            )
        )
    return tuple(findings)


def _clearest(
    measures: Sequence[Measure],
    group: Sequence[int],
    sizes: np.ndarray,
    sides: tuple[np.ndarray, np.ndarray],
) -> Measure:
    """Choose among the places of one column's measures, which come with the furthest first."""
    # In their own order, a segment's mean comes before its spread, and so wins their tie.
    segments = sorted([i for i in group if measures[i].confinement][:_CANDIDATES])
    confined = {i: gap(*sides) for i in segments if (gap := measures[i].confinement)}
    if max(confined.values(), default=0) > _CONFINED:
        return measures[max(confined, key=confined.__getitem__)]
    near = [i for i in group if sizes[i] >= sizes[group[0]] / 2]
    clear = [i for kind in _CLEAREST for i in near if measures[i].kind == kind]
    whole = [i for i in group if not measures[i].confinement]
    return measures[[*clear, *whole, *group][0]]
