"""The permutation null: random splits in seeded blocks, or all of them if few."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import torch

from .._seeds import Seed
from .._torch_modes import full_precision
from .designs import Design, Strata
from .devices import Resources
from .forms import Form
from .parallel import spread

Block = Callable[[], np.ndarray]  # makes labellings, one in each row

_MAX_SPLITS = 10**8
_BLOCK_SPLITS = 250
_BLOCK_WEIGHTS = 2**22


def is_exhaustive(design: Design, n_permutations: int) -> bool:
    """Tell whether listing every split costs no more than drawing them."""
    return design.n_splits() <= n_permutations + 1


def evaluate_splits(
    forms: Sequence[Form],
    design: Design,
    n_permutations: int,
    seed: Seed,
    resources: Resources,
) -> list[np.ndarray]:
    """Evaluate each form on the same splits; row 0 is the observed one."""
    work = partial(_evaluate, forms, design, resources.device)
    tasks = split_blocks(design, n_permutations, seed)
    blocks = list(spread(work, tasks, resources, "Permutations"))
    return [np.concatenate(parts) for parts in zip(*blocks, strict=True)]


def _evaluate(
    forms: Sequence[Form], design: Design, device: torch.device, block: Block
) -> list[np.ndarray]:
    with full_precision(device):
        weights = design.contrasts(block(), device)
        return [form.evaluate(weights).cpu().numpy() for form in forms]


def split_blocks(design: Design, n_permutations: int, seed: Seed) -> list[Block]:
    """Cut the splits into blocks, the first of which starts with the observed split.

    Blocks depend on the design alone and each has its own seed, so the draws are the
    same however they are spread.
    """
    if min(n_permutations, design.n_splits()) > _MAX_SPLITS:
        raise ValueError(
            f"n_permutations must be at most {_MAX_SPLITS:,}; got {n_permutations:,}. The "
            "smallest p-value is 1 / (n_permutations + 1), so 9,999 is seldom too few."
        )
    weights_per_split = design.n_units * design.n_contrasts
    size = min(_BLOCK_SPLITS, max(8, _BLOCK_WEIGHTS // weights_per_split))
    if is_exhaustive(design, n_permutations):
        splits = _all_splits(design)
        return [splits[i : i + size].copy for i in range(0, len(splits), size)]
    total = n_permutations + 1
    return [
        partial(_draw_block, design, seed, i // size, min(size, total - i))
        for i in range(0, total, size)
    ]


def _draw_block(design: Design, seed: Seed, block: int, count: int) -> np.ndarray:
    labels = draw_splits(design, count, seed.rng("permutations", block))
    if block == 0:
        labels[0] = design.labels
    return labels


def draw_splits(design: Design, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `count` labellings, uniformly from those that the design allows."""
    if [strata.units.shape for strata in design.strata] == [(1, design.n_units)]:
        # Every unit moves freely, so there are no places to keep track of.
        return _shuffled_labels(design.strata[0].counts, count, rng)
    labels = np.tile(design.labels, (count, 1))
    for strata in design.strata:
        drawn = _shuffled_labels(strata.counts, count * len(strata.units), rng)
        labels[:, strata.units.ravel()] = drawn.reshape(count, -1)
    return labels


def _shuffled_labels(
    counts: np.ndarray, n_rows: int, rng: np.random.Generator
) -> np.ndarray:
    """Give each place a random key, and cut the keys at their order statistics.

    Selection is vectorised where a shuffle is not. A row with a tie across a cut is
    drawn again, which treats all places alike and so keeps the draw exactly uniform.
    """
    size = int(counts.sum())
    raw = rng.bit_generator.random_raw((n_rows * size + 1) // 2)
    keys = raw.view(np.uint32)[: n_rows * size].reshape(n_rows, size)
    cuts = np.cumsum(counts)[:-1]
    inner = cuts[(cuts > 0) & (cuts < size)]  # a stratum may lack some of the samples
    ordered = np.partition(keys, inner[0]) if len(inner) == 1 else np.sort(keys)
    labels = np.full(keys.shape, np.count_nonzero(cuts == 0), np.int16)
    for cut in inner:
        labels += keys >= ordered[:, cut, None]
    tied = np.any([ordered[:, :cut].max(1) == ordered[:, cut] for cut in inner], 0)
    if tied.any():
        labels[tied] = _shuffled_labels(counts, int(tied.sum()), rng)
    return labels


def _all_splits(design: Design) -> np.ndarray:
    """List every labelling once, starting with the observed one."""
    places = [units for strata in design.strata for units in strata.units]
    options = [
        list(_arrangements(strata)) for strata in design.strata for _ in strata.units
    ]
    splits = np.tile(design.labels, (int(design.n_splits()), 1))
    for split, choice in zip(splits, itertools.product(*options), strict=True):
        for units, labels in zip(places, choice, strict=True):
            split[units] = labels
    return splits


def _arrangements(strata: Strata) -> Iterator[np.ndarray]:
    """Yield the distinct orders of one stratum's labels, the sorted one first."""

    def fill(labels: np.ndarray, label: int) -> Iterator[np.ndarray]:
        if label == len(strata.counts) - 1:
            yield labels
            return
        free = np.flatnonzero(labels > label)
        for chosen in itertools.combinations(free, strata.counts[label]):
            filled = labels.copy()
            filled[list(chosen)] = label
            yield from fill(filled, label + 1)

    return fill(np.full(strata.counts.sum(), len(strata.counts) - 1, np.int16), 0)
