"""Does a generator copy the rows that it was trained on?

Each generated row is matched with its nearest real row, and the matches that are closer than
real rows come to each other are the suspects. None of that looks at which real rows were the
training ones. So if the generator has no preference for those, the suspects' real rows are a
random draw from all real rows, and permuting the labels is exact.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats
from sklearn.base import BaseEstimator

from .._checks import check_between
from .._data.arrays import require_rows
from .._data.datasets import Dataset, Text, by_column, typed
from .._data.kinds import ColumnType
from .._data.reading import (
    Ignored,
    as_labels,
    check_ignored,
    read_samples,
    wrap_samples,
)
from .._data.schema import ImageLayout, Schema
from .._data.streams import is_shuffled
from .._data.table import read_tables
from .._encoders.likeness import View, default_views, encoded
from .._encoders.representations import Representation, learn_representation
from .._encoders.table_notes import refuse_file_names
from .._encoders.tables import TableEncoding
from .._engine.codes import AlreadyEncoded
from .._engine.devices import Resources
from .._engine.draws import Scan
from .._engine.pool import Pool
from .._notes import note, printable, recorded, recording, warn
from .._run.chain import Chain
from .._run.run import Run
from .._run.runner import answer
from .._seeds import RandomStateLike, Seed, make_seed
from .._verdicts.result import MMDTestResult
from .matches import Matches

MAX_ROWS = 500_000  # of the three samples together
MAX_PAIRS = 5 * 10**9  # generated rows times real rows
_NAMES = "generated", "train", "held_out"
_MAX_CUTS = 256
_PRINTED_PAIRS = 10


class Pair(NamedTuple):
    """A generated row and the training row that it seems to copy."""

    generated: int
    train: int
    distance: float
    chance: float


@dataclass(frozen=True, repr=False, eq=False)
class CopyingResult(MMDTestResult):
    """The outcome of :func:`copying_test`: an :class:`MMDTestResult` with the suspect pairs.

    Attributes
    ----------
    pairs : tuple of named tuples
        The most unusual first. ``generated`` and ``train`` are the positions of the two rows.
        ``distance`` is 0 for an exact copy, and 1 if the next ten real rows are just as near.
        ``chance`` estimates the share of fresh real rows that come as close to some other
        real row. There are pairs only if the test rejects, or warns that it cannot confirm
        them. ``pandas.DataFrame(result.pairs)`` makes a table.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import copying_test
    >>> generated, train, held_out = np.random.default_rng(0).normal(size=(3, 200, 8))
    >>> generated[:20] = train[100:120]
    >>> pair = copying_test(generated, train, held_out, random_state=0).pairs[0]
    >>> pair.train - pair.generated, pair.distance
    (100, 0.0)
    """

    pairs: tuple[Pair, ...] = ()
    # The texts or file names of the first pairs, if the rows have any.
    _items: Sequence[tuple[str, str]] = ()

    def _facts(self) -> list[tuple[str, str]]:
        facts = super()._facts()
        if count := len(self.pairs):
            sources = len({pair.train for pair in self.pairs})
            rows = f"{count:,} generated rows ({count / self.sample_sizes[0]:.1%})"
            facts.append(("suspects", f"{rows}, near {sources:,} of train"))
        return facts

    def _table(self) -> list[tuple[str, ...]]:
        rows: list[tuple[str, ...]] = [Pair._fields] if self.pairs else []
        for i, (generated, train, *values) in enumerate(self.pairs[:_PRINTED_PAIRS]):
            numbers = str(generated), str(train), *(f"{v:.2g}" for v in values)
            rows.append(numbers + (self._items[i] if self._items else ()))
        return rows

    def _table_as_text(self) -> list[str]:
        lines = []
        for row in self._table():
            lines += ["  " + "".join(f"{cell:>10}" for cell in row[:4])]
            lines += [f"      {item}" for item in row[4:]]
        return lines


def copying_test(
    generated: ArrayLike,
    train: ArrayLike,
    held_out: ArrayLike,
    estimator: BaseEstimator | None = None,
    *,
    ignore: Ignored = None,
    alpha: float | None = None,
    random_state: RandomStateLike = None,
) -> CopyingResult:
    """Test whether a generator copies its training rows, and find the copies.

    The null hypothesis is that generated rows which lie unusually close to a real row are no
    more likely to lie by a given training row than by a given held-out one. So a model that
    merely fits `train` a little better than fresh data is seldom taken to copy. The p-value is
    exact if the real rows were split at random. See :doc:`/generative`.

    Parameters
    ----------
    generated : array-like of shape (n_rows, ...)
        The generator's output, as any sample of :func:`two_sample_test`. Its rows need not be
        independent.
    train : array-like of shape (n_rows, ...)
        The real rows that the generator was trained on, or a random part of them.
    held_out : array-like of shape (n_rows, ...)
        Real rows that it has never seen. The fewer they are beside `train`, the more copies it
        takes to reject. The three samples may have 500,000 rows in all, and the generated rows
        times the real ones may come to 5 billion.
    estimator : test, Pipeline or None, default=None
        Distances are measured between the codes of its encoder. It is fitted, or refitted if it
        has learned from `train`, as by :func:`two_sample_test`. None compares standardised
        columns, equal cells, runs of characters, or thumbnails and spectra.
    ignore : column label or list of them, default=None
        Columns to leave out, such as ids.
    alpha : float, default=None
        The level at which to reject. None is the estimator's own, or else 0.05.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the permutations, and any fit.

    Returns
    -------
    CopyingResult
        To reject is to conclude that the generator copies, and `pairs` says which rows. The
        statistic is the log likelihood ratio of the suspects' share of training rows.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import copying_test
    >>> generated, train, held_out = np.random.default_rng(0).normal(size=(3, 300, 8))
    >>> copying_test(generated, train, held_out, random_state=0).reject
    False
    >>> generated[:30] = train[:30] + 0.05 * generated[:30]
    >>> copying_test(generated, train, held_out, random_state=0).reject
    True
    """
    samples = generated, train, held_out
    if any(map(is_shuffled, samples[:2])):
        raise ValueError(
            "A DataLoader that draws its rows at random gives them no positions for the "
            "pairs. Pass its dataset, or a torch.utils.data.Subset of that."
        )
    if alpha is not None:
        check_between("alpha", alpha, 0, 1)
    chain = None if estimator is None else Chain.of(estimator)
    seed = make_seed(random_state, advance=estimator is None)
    with recording() as notes:
        datasets = wrap_samples(samples, _NAMES, chain.labels if chain else None, seed)
        level = float(alpha or (chain.test.alpha if chain else 0.05))
        _check_sizes(datasets, level)
        if estimator is None:
            pool, layout = _read(datasets, ignore, seed)
            return _copying(pool, default_views(pool, layout), datasets, level)

        def question(run: Run) -> CopyingResult:
            for made in notes:
                note(*made)
            views = _views_of(run)
            result = _copying(run.pool, views, datasets, level, run.held)
            return replace(result, refitted=run.refitted)

        return answer(
            question, datasets, estimator, ignore=ignore, random_state=random_state
        )


def _check_sizes(datasets: list[Dataset], alpha: float) -> None:
    for data in datasets:  # A single number counts as one row.
        require_rows(data.shape or (1,), data.name)
    n_generated, n_train, n_held_out = map(len, datasets)
    n_real = n_train + n_held_out
    if n_generated + n_real > MAX_ROWS or n_generated * n_real > MAX_PAIRS:
        raise ValueError(
            f"{n_generated:,} generated rows are too many to compare with each of {n_real:,} "
            f"real ones: the limits are {MAX_ROWS:,} rows and {MAX_PAIRS:,} pairs. Pass a "
            "random part of the larger samples."
        )
    most = min(n_generated, n_train)
    if stats.hypergeom.pmf(most, n_real, n_train, most) > alpha:
        raise ValueError(
            f"The test could not reject at alpha={alpha:g} even if all {n_generated:,} "
            f"generated rows were copies, with {n_held_out:,} rows in held_out and "
            f"{n_train:,} in train. Generate more rows, or hold out more."
        )


def _read(
    whole: list[Dataset], ignore: Ignored, seed: Seed
) -> tuple[Pool, ImageLayout | None]:
    """Turn the samples into floats, without learning the topics of texts."""
    check_ignored(whole, as_labels(ignore), None)
    datasets = read_samples(whole, ignore=as_labels(ignore))
    if all(isinstance(data, Text) for data in datasets):
        # However short they are, strings are not to be read as categories or ids.
        refuse_file_names(datasets[0])
        tables = read_tables(by_column(datasets), [ColumnType("text")], revise=False)
        datasets = [replace(d, table=t) for d, t in zip(datasets, tables, strict=True)]
    datasets = typed(datasets)
    encoding: Representation
    if datasets[0].table and not datasets[0].is_numeric:
        tables = [replace(data.table, texts={}) for data in datasets if data.table]
        encoding = TableEncoding.learn(tables, open_ended=False)
    else:
        encoding = learn_representation(
            datasets, None, seed, pretrained=False, open_ended=False, jacobians=False
        )
        encoding.describe(datasets)
    pool = Pool(encoding.encode(datasets, seed, Resources()), seed, Resources())
    shape = max((sample.row_shape for sample in pool.samples), key=len)
    schema = Schema.of(datasets).looking_at(pool.pilot.rows, shape)
    return pool, None if pool.pilot.table else schema.layout


def _views_of(run: Run) -> list[View]:
    """Return the codes of the estimator's encoder, or the usual views if it has none."""
    chain = run.chain
    if chain.test.encoder_ is None:
        return default_views(run.pool, chain.memory.schema.layout)
    encoders = (
        getattr(test, "_linearised", None)
        or (test._kernel.distances.encoder if test._kernel else None)
        or (test._sources.encoder if test._sources else None)
        for test in chain.tests
        if test.encoder_ is chain.test.encoder_
    )
    return [partial(encoded, next(filter(None, encoders), AlreadyEncoded()))]


def _copying(
    pool: Pool,
    views: list[View],
    datasets: list[Dataset],
    alpha: float,
    held: np.ndarray | None = None,
) -> CopyingResult:
    matches = Matches.find(pool, views)
    suspects = matches.suspects()
    # A real row counts once however often it is copied, and not at all if its label is held.
    movable = np.ones(len(pool), bool) if held is None else ~held
    firsts = suspects[np.sort(np.unique(matches.real[suspects], return_index=True)[1])]
    firsts = firsts[movable[matches.real[firsts]]]
    is_train = pool.labels == 1
    candidates = is_train[matches.candidates[movable[matches.candidates]]]
    scan, n_best = _scan(is_train[matches.real[firsts]], candidates, alpha, pool.seed)
    draws = scan.largest

    reject = draws.pvalue <= alpha
    if reject:
        end = firsts[n_best] if n_best < len(firsts) else len(pool)
        shown = suspects[suspects < end]
    else:
        shown = matches.beyond_chance()
        _warn_if_unconfirmed(is_train, matches.real[shown], candidates.mean(), alpha)
    shown = shown[is_train[matches.real[shown]]]
    columns = (
        pool.samples[0].places_at(matches.generated[shown]),
        pool.samples[1].places_at(matches.real[shown] - pool.sizes[0]),
        matches.distance[shown],
        matches.chance[shown],
    )
    pairs = tuple(map(Pair, *(np.asarray(column).tolist() for column in columns)))
    return CopyingResult(
        statistic=float(draws.values[0]),
        pvalue=draws.pvalue,
        reject=reject,
        threshold=draws.threshold(alpha),
        null_distribution=draws.values[1:],
        alpha=alpha,
        method="copying_test",
        sample_sizes=tuple(pool.sizes),
        calibration="permutation",
        notes=tuple(recorded()),
        hypothesis="copying",
        pairs=pairs,
        _items=_items(datasets, pairs[:_PRINTED_PAIRS]),
    )


def _scan(
    suspects: np.ndarray, candidates: np.ndarray, alpha: float, seed: Seed
) -> tuple[Scan, int]:
    """Ask whether the first k suspects are training rows too often, and return the best k too.

    Both arrays flag training rows. A permutation matters only through how many of those it
    puts between two values of k, so these counts are drawn directly.
    """
    cuts = np.unique(np.linspace(0, len(suspects), _MAX_CUTS + 1).astype(int))
    n_draws = 999 if alpha >= 1 / 1000 else math.ceil(10 / alpha) - 1
    counts = seed.rng("splits").multivariate_hypergeometric(
        np.diff(cuts, prepend=0, append=len(candidates)), candidates.sum(), n_draws
    )
    counts = np.vstack([np.r_[0, suspects.cumsum()][cuts], counts[:, :-1].cumsum(1)])
    expected = cuts * candidates.mean()
    evidence = special.rel_entr(counts, expected)
    evidence += special.rel_entr(cuts - counts, cuts - expected)
    evidence[counts <= expected] = 0
    return Scan.of([evidence], 1e-9), int(cuts[evidence[0].argmax()])


def _warn_if_unconfirmed(
    is_train: np.ndarray, matched: np.ndarray, share: float, alpha: float
) -> None:
    if not len(matched):
        return
    sources = is_train[np.unique(matched)]
    cause = "The generator may have seen held_out too, or rows like them."
    if 0 < share < 1 and sources.sum() >= 0.9 * len(sources):
        needed = math.ceil(math.log(alpha) / math.log(share))
        cause = (
            f"With {share:.1%} of the real rows in train, it takes copies of at least "
            f"{needed:,} different ones. Generate more rows, or hold out more."
        )
    warn(
        "unconfirmed",
        f"{len(matched):,} generated rows are far closer to real rows than those are to each "
        f"other, but the test cannot confirm copying: they match {sources.sum():,} rows of "
        f"train and {(~sources).sum():,} of held_out. {cause}",
    )


def _items(datasets: list[Dataset], pairs: Sequence[Pair]) -> list[tuple[str, str]]:
    def shorten(item: str) -> str:
        return printable(item if len(item) <= 80 else f"{item[:50]}…{item[-29:]}")

    generated, train = (data.items if pairs else None for data in datasets[:2])
    if not (generated and train):
        return []
    return [(shorten(generated[p.generated]), shorten(train[p.train])) for p in pairs]
