"""Groups, pairs and blocks: how the rows depend on each other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from .._checks import check_count, check_flag
from .._data.sample import rows_at
from .designs import Design
from .strata import Stratification

# An array-like of ids for each sample, or False if the rows are independent.
Groups = Sequence[Any] | Literal[False]


@dataclass(frozen=True)
class Dependence:
    """A group number for each pooled row, or None if the rows are independent."""

    groups: np.ndarray | None = None
    paired: bool = False
    serial: bool = False  # the groups are blocks of a series, numbered in order
    # A number for each row, which an edited row shares with its original, to pair the two.
    edits: np.ndarray | None = None
    is_declared: bool = False  # the user has said that the rows are independent
    given: Stratification | None = None  # set if only like rows may be compared

    @property
    def is_free(self) -> bool:
        """Whether the user has declared nothing that ties rows together."""
        return self.groups is None and self.given is None

    @classmethod
    def parse(
        cls,
        sizes: Sequence[int],
        groups: Groups | None,
        paired: bool,
        block_size: int | None,
    ) -> "Dependence":
        check_flag("paired", paired)
        check_count("block_size", block_size, or_none=True)
        if groups is False:
            return replace(cls.parse(sizes, None, paired, block_size), is_declared=True)
        if groups is not None:
            if block_size is not None:
                raise ValueError(
                    "Pass groups or block_size, not both. If each group is a series of "
                    "its own, groups alone is enough."
                )
            parts = _split_groups(groups, sizes)
            if paired and not set(parts[0]).intersection(*parts[1:]):
                raise ValueError(
                    "With paired=True, groups must name the same subjects in each "
                    "sample, but no group is in all of them."
                )
            return cls(np.concatenate(parts), paired)
        if paired and len(set(sizes)) > 1:
            raise ValueError(
                f"paired=True pairs rows by position, but the samples have {list(sizes)} "
                "rows. Match them up, or pass groups to pair them by subject."
            )
        if not paired and block_size is None:
            return cls()
        if (block_size or 1) > min(sizes):
            raise ValueError(
                f"block_size={block_size} is longer than a sample ({min(sizes)} rows). "
                "Use a smaller one, so that each sample has several blocks."
            )
        blocks, start = [], 0
        for size in sizes:
            # Leftover rows lengthen some blocks by one, rather than form a short block.
            count = size // (block_size or 1)
            blocks.append(start + np.arange(size) * count // size)
            start += 0 if paired else count
        return cls(np.concatenate(blocks), paired, serial=block_size is not None)

    def part(
        self, labels: np.ndarray, share: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Flag a share of each sample, keeping rows that depend on each other together."""
        groups = self.edits if self.groups is None else self.groups
        groups = np.arange(len(labels)) if groups is None else groups
        present = np.zeros((groups.max() + 1, labels.max() + 1), bool)
        present[groups, labels] = True
        # Groups are alike if they have rows in the same samples.
        order = np.lexsort(present.T[::-1])
        changes = np.flatnonzero(np.diff(present[order], axis=0).any(1)) + 1
        chosen = np.zeros(len(present), bool)
        for alike in np.split(order, changes):
            # A series is cut once, so that the parts touch in only one place.
            ordered = alike if self.serial else rng.permutation(alike)
            chosen[ordered[: int(share * len(alike))]] = True
        return chosen[groups]

    def subset(self, kept: np.ndarray) -> "Dependence":
        groups, edits = rows_at(self.groups, kept), rows_at(self.edits, kept)
        given = self.given and self.given.subset(kept)
        return replace(self, groups=groups, edits=edits, given=given)

    def design(
        self, labels: np.ndarray, order: np.ndarray | slice = slice(None)
    ) -> Design:
        """Return the design of the rows with these labels, when they come in some `order`."""
        if self.given is not None:
            strata, contexts = self.given.strata[order], self.given.contexts[order]
            return Design.of_strata(labels[order], strata, contexts)
        if self.edits is not None:
            return Design.of_groups(labels[order], self.edits[order], swap=True)
        if self.groups is None:
            return Design.of_rows(labels[order])
        return Design.of_groups(labels[order], self.groups[order], self.paired)


def number_groups(groups: Any, name: str = "groups") -> np.ndarray:
    """Replace ids of any hashable kind by 0, 1, 2, ..., in order of appearance."""
    numbers: dict[Any, int] = {}
    ids = groups.tolist() if hasattr(groups, "tolist") else list(groups)
    try:
        numbered = np.array([numbers.setdefault(id_, len(numbers)) for id_ in ids], int)
    except TypeError as error:
        raise ValueError(f"{name} must be one-dimensional: {error}.") from error
    for id_, number in numbers.items():
        if id_ is None or str(id_) in ("<NA>", "NaT") or id_ != id_:
            raise ValueError(
                f"{name} has a missing value, first at position "
                f"{np.argmax(numbered == number)}. Give every row one."
            )
    return numbered


def _split_groups(groups: Sequence[Any], sizes: Sequence[int]) -> list[np.ndarray]:
    try:
        lengths = [len(part) for part in groups]
    except TypeError:
        lengths = None
    if lengths != list(sizes):
        names = "X, Y" + ", ..." * (len(sizes) > 2)
        got = f"lengths {lengths}" if lengths and len(lengths) < 9 else "something else"
        raise ValueError(
            f"groups must hold one array for each of {names}, with an id for each row: "
            f"expected lengths {list(sizes)}, got {got}."
        )
    parts = [part.tolist() if hasattr(part, "tolist") else part for part in groups]
    numbers = number_groups([id_ for part in parts for id_ in part])
    return np.split(numbers, np.cumsum(sizes)[:-1])
