"""Groups, pairs and blocks: how the rows depend on each other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._backend.parameters import check_count, check_flag
from .._backend.pool import Pool
from .design import Design
from .strata import Stratification

Groups = Sequence[Any]  # an array-like of ids for each sample


@dataclass(frozen=True)
class Dependence:
    """A group number for each pooled row, or None if the rows are independent."""

    groups: np.ndarray | None = None
    paired: bool = False
    serial: bool = False  # the groups are blocks of a series, numbered in order
    given: Stratification | None = None  # set if only like rows may be compared

    @property
    def is_free(self) -> bool:
        """Whether any row may trade places with any other."""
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

    def half(self, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Flag half of each sample's rows, keeping those that depend on each other together."""
        groups = np.arange(len(labels)) if self.groups is None else self.groups
        present = np.zeros((groups.max() + 1, labels.max() + 1), bool)
        present[groups, labels] = True
        # Groups are alike if they have rows in the same samples.
        order = np.lexsort(present.T[::-1])
        changes = np.flatnonzero(np.diff(present[order], axis=0).any(1)) + 1
        chosen = np.zeros(len(present), bool)
        for alike in np.split(order, changes):
            # A series is cut once, so that the halves touch in only one place.
            chosen[
                (alike if self.serial else rng.permutation(alike))[: len(alike) // 2]
            ] = True
        return chosen[groups]

    def subset(self, kept: np.ndarray) -> "Dependence":
        if self.given is not None:
            return replace(self, given=self.given.subset(kept))
        return self if self.groups is None else replace(self, groups=self.groups[kept])

    def design(self, pool: Pool) -> Design:
        labels = pool.arrange(pool.labels)
        if self.given is not None:
            parts = self.given.strata, self.given.contexts
            return Design.of_strata(labels, *map(pool.arrange, parts))
        if self.groups is None:
            return Design.of_rows(labels)
        return Design.of_groups(labels, pool.arrange(self.groups), self.paired)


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


def _split_groups(groups: Groups, sizes: Sequence[int]) -> list[np.ndarray]:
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
