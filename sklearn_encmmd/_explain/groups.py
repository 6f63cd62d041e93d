"""All that is said of texts, images and embeddings."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from .._data.datasets import Array, Dataset
from .._data.schema import MAX_TABLE_COLUMNS
from .._engine.draws import Scan
from .._engine.pool import Chunk
from .._members.groups import Groups, similar_rows
from .._members.member import Sources
from .._members.shared import standardised
from .._run.run import Run
from .._verdicts.result import MMDTestResult
from .finding import Finding, largest_first
from .peeling import Cause, Peeling
from .subsets import Sides, Subsets
from .summaries import from_to
from .table import over_cells, over_texts
from .traits import Tails, Term, Words

_NEW = 8  # A group is new if its share has grown by more than this factor.
_MAX_ROWS = 2048  # from which to judge whether columns stand out
# A topic moves the dimensions of real embeddings less evenly than chance would, by this much.
_UNEVENNESS = 8


class GroupChanges(NamedTuple):
    findings: tuple[Finding, ...]  # the significant ones, or else the nearest to one
    terms: tuple[Term, ...]


def explain_groups(
    run: Run, result: MMDTestResult, items: list[Dataset] | None
) -> GroupChanges | None:
    """Find the groups of rows that differ, or return None if the rows are a table.

    `items` are what embeddings were made of.
    """
    has_cells = items is None and over_cells(run) is not None
    if has_cells and not (result.reject and _is_wide_array(run)):
        return None
    shown, sides = replace(run, datasets=items or run.datasets), Sides.of(run)
    texts = run if items is None and run.everything.pilot.texts else over_texts(shown)
    words = Words.of(texts, sides) if texts else None
    findings = _findings(shown, sides, words, result) if result.reject else []
    significant = [f for f in findings if f.adjusted_pvalue <= result.alpha]
    if has_cells and not _is_about_rows(run, significant):
        return None
    terms = words.compared(sides, result.pvalue) if words else ()
    return GroupChanges(largest_first(findings), terms)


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
    floor: float,
) -> Finding:
    x, y = peeling.sides.shares(cause.rows)
    if x < y:
        kind = "new" if _NEW * x < y else "grown"
    else:
        kind = "shrunk" if x < _NEW * y else "gone"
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
        f"{what}: {from_to(x, y)}",
        kind,
        (),
        x,
        y,
        float(peeling.scan.adjusted(cause.score, floor)),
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


def _is_wide_array(run: Run) -> bool:
    """Tell whether the rows may be embeddings. Only the way that they change can tell."""
    first = run.datasets[0]
    is_floats = isinstance(first, Array) and first.data.dtype.kind == "f"
    # The columns are looked at as the test saw them.
    is_kept = not run.chain.steps and run.pool.samples[0].row_shape == first.row_shape
    return is_floats and is_kept and first.width > MAX_TABLE_COLUMNS


def _is_about_rows(run: Run, findings: Sequence[Finding]) -> bool:
    """Tell whether groups of rows explain the change, and no column does.

    No axis of an embedding means anything by itself. So none sets a group apart, and none
    differs much more than the others in the rows that the groups leave.
    """
    n_first, n_rows = run.everything.sizes[0], len(run.everything)
    groups = [np.r_[f.rows_x, n_first + f.rows_y] for f in findings]
    if not groups:
        return False
    rest = np.setdiff1d(np.arange(n_rows), np.concatenate(groups))
    others = (np.setdiff1d(np.arange(n_rows), rows) for rows in groups)
    limit = stats.chi2.isf(1e-4 / run.datasets[0].width, 1)
    return _standing(run, rest[rest < n_first], rest[rest >= n_first]) < limit and all(
        _standing(run, *pair) < _UNEVENNESS * limit
        for pair in zip(groups, others, strict=True)
    )


def _standing(run: Run, some: np.ndarray, others: np.ndarray) -> float:
    """Return the largest χ² of a column's place or spread, in units of the typical one's."""
    if min(len(some), len(others)) < 2:
        return 0.0
    pool, moments = run.everything, []
    for rows in some, others:
        chosen = pool.seed.rng("columns").permutation(rows)[:_MAX_ROWS]
        scores = standardised(pool).codes(pool.take(chosen)).clamp(-4, 4)
        moments.append(torch.stack([scores, scores.abs()], 1))
    x, y = moments
    variances = torch.cat(moments).var(0) * (1 / len(x) + 1 / len(y))
    squares = (x.mean(0) - y.mean(0)).square() / (variances + 1e-12)
    typical = (squares.median(1).values / stats.chi2.median(1)).clamp_min(1)
    return float((squares.amax(1) / typical).max())
