"""All that is said of texts, images and embeddings."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._data.datasets import Dataset
from .._engine.draws import Scan
from .._engine.pool import Chunk
from .._members.groups import Groups, similar_rows
from .._members.member import Sources
from .._run.run import Run
from .._verdicts.result import MMDTestResult
from .embeddings import is_about_rows, is_wide_array
from .finding import Finding
from .peeling import Cause, Peeling
from .subsets import Sides, Subsets
from .summaries import percent
from .table import over_cells, over_texts
from .tails import Tails
from .terms import Term, Words

_NEW = 8  # A group is new if its share has grown by more than this factor.


class GroupChanges(NamedTuple):
    findings: tuple[
        Finding, ...
    ]  # If none is significant, this has the nearest to one.
    terms: tuple[Term, ...]


def explain_groups(
    run: Run, result: MMDTestResult, items: list[Dataset] | None
) -> GroupChanges | None:
    """Return None if the rows are a table. `items` are what embeddings were made of."""
    has_cells = items is None and over_cells(run) is not None
    if has_cells and not (result.reject and is_wide_array(run)):
        return None
    shown, sides = replace(run, datasets=items or run.datasets), Sides.of(run)
    texts = run if items is None and run.everything.pilot.texts else over_texts(shown)
    words = Words.of(texts, sides) if texts else None
    findings = _findings(shown, sides, words, result) if result.reject else []
    significant = [f for f in findings if f.adjusted_pvalue <= result.alpha]
    if has_cells and not is_about_rows(run, significant):
        return None
    findings.sort(key=lambda finding: -abs(finding.share_y - finding.share_x))
    terms = words.compared(sides, result.pvalue) if words else ()
    return GroupChanges(tuple(findings), terms)


def _findings(
    run: Run, sides: Sides, words: Words | None, result: MMDTestResult
) -> list[Finding]:
    """Scan the groups, the measures' tails and the words together, and name the causes."""
    pool, tails = run.everything, Tails.of(run)
    groups = similar_rows(pool, Sources(run.chain.memory.schema.layout))
    placed = torch.cat(pool.collect(partial(_placed, groups))).cpu().numpy()
    leaves, directions = placed[:, :1], placed[:, 1:]
    ends = groups.starts.astype(float), groups.stops - 1.0
    parts = [Subsets.of_intervals(leaves, groups.columns, *ends)]
    parts += [tails.subsets] if tails else []
    largest = [part.largest_on_splits(sides) for part in parts if len(part)]
    if words:
        parts, largest = [*parts, words.subsets], [*largest, words.largest]
    if not largest:
        return []
    n_groups = len(parts[0])
    peeling = Peeling(
        Subsets.joined(parts),
        n_groups,
        dict(enumerate(tails.each if tails else (), n_groups)),
        directions,
        sides,
        Scan.of(largest),
        result.alpha,
    )
    return [
        _finding(cause, peeling, tails, words, result.pvalue)
        for cause in peeling.causes()
    ]


def _placed(groups: Groups, chunk: Chunk) -> Tensor:
    return torch.column_stack([groups.leaf_of(chunk), groups.directions(chunk)])


def _finding(
    cause: Cause,
    peeling: Peeling,
    tails: Tails | None,
    words: Words | None,
    gate: float,
) -> Finding:
    x, y = peeling.sides.shares(cause.rows)
    kind = ("gone", "shrunk", "grown", "new")[(x < _NEW * y) + (x < y) + (_NEW * x < y)]
    typicality = peeling.directions @ peeling.centre(cause)
    if tails and (tail := peeling.tails.get(cause.first)):
        kind, typicality = tail.kind(), tails.depths(tail)
        what = tails.describe(tail, cause.rows)
    elif words and cause.first >= peeling.n_groups and not cause.is_widened:
        # The words are the last of the subsets.
        what = f"texts that hold {words.names[cause.first - len(peeling.subsets)]!r}"
    else:
        what = _group(kind, peeling.excess(cause), tails, words)
    rows = np.flatnonzero(cause.rows)
    rows = rows[np.argsort(-typicality[rows], kind="stable")]
    in_y = ~peeling.sides.is_in_x[rows]
    return Finding(
        f"{what}: {percent(x)} -> {percent(y)}",
        kind,
        (),
        x,
        y,
        float(peeling.scan.adjusted(cause.score, gate)),
        rows[~in_y],
        rows[in_y] - peeling.sides.is_in_x.sum(),
    )


def _group(
    kind: str, rows: np.ndarray, tails: Tails | None, words: Words | None
) -> str:
    what = f"group of similar {'images' if tails else 'texts' if words else 'rows'}"
    traits = tails.typical_of(rows) if tails else []
    traits += map(repr, words.typical_of(rows) if words else ())
    what += f" ({', '.join(traits)})" if traits else ""
    return f"a new {what}" if kind == "new" else f"a {what} has {kind}"
