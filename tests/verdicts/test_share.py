"""The changed share, and its lower bound."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from sklearn_encmmd import AggregatedMMDTest, ViewMMDTest, two_sample_test
from sklearn_encmmd._run.runner import answer
from sklearn_encmmd._verdicts.bound import Discordance
from sklearn_encmmd._verdicts.holdout import Holdout
from sklearn_encmmd._verdicts.tolerance import ChangedShare
from sklearn_encmmd._verdicts.tree import Bins, leaf_leanings

from ..models import sentences
from ..oracles import assert_level, make, simulate


def changed_share(X, Y, test=None):
    test = test or AggregatedMMDTest()
    holdout = answer(Holdout.of, (X, Y), test, random_state=0, mind_overlap=True)
    return ChangedShare.of(holdout, 0.05)


def orders(rng, n):
    weight = rng.lognormal(0, 0.3, n)
    return pd.DataFrame(
        {
            "weight": weight.round(3),
            "price": (40 * weight * rng.lognormal(0, 0.05, n)).round(2),
            "town": rng.choice(list("abcde"), n, p=[0.3, 0.3, 0.2, 0.12, 0.08]),
        }
    )


@pytest.mark.parametrize("share", [0, 0.1, 0.2])
def test_the_bound_holds_whatever_region_an_adversary_picks(share):
    """It sees which pairs changed, chooses how many others count, and ties the folds' coins."""
    n, alpha = 10, 0.1
    rejects = np.zeros((n + 1,) * 4, bool)
    outcomes = [(u, d) for u in range(n + 1) for d in range(n + 1 - u)]
    for folds in itertools.product(outcomes, repeat=2):
        rejects[sum(folds, ())] = Discordance(folds, 2 * n).pvalue(share) <= alpha
    # Each row lists the heads in all 2ⁿ tosses of some number of coins, in ascending order.
    quantiles = (np.arange(2**n) + 0.5) / 2**n
    heads = stats.binom.ppf(quantiles, np.arange(n + 1)[:, None], 0.5).astype(int)
    tails, level = np.arange(n + 1)[:, None] - heads, 0
    for a, b in itertools.product(range(n + 1), repeat=2):
        first = a + heads[: n + 1 - a, None], tails[: n + 1 - a, None]
        worst = max(
            rejects[*first, b + heads[: n + 1 - b, order], tails[: n + 1 - b, order]]
            .mean(2)
            .max()
            for order in (slice(None), slice(None, None, -1))
        )
        level += stats.binom.pmf([a, b], n, share).prod() * worst
    assert alpha / 10 < level <= alpha


def test_the_bound_is_where_the_test_stops_rejecting():
    found = Discordance([(30, 4), (22, 7)], 400)
    lower = found.lower(0.05)
    assert found.pvalue(lower) <= 0.05 < found.pvalue(lower + 1e-5)
    assert 0 < found.lower(0.001) < lower < 41 / 400
    assert Discordance([(3, 9), (0, 0)], 400).lower(0.05) == 0


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.integers(20, 300), st.integers(0, 2))
def test_a_tree_is_blind_to_the_labels_of_rows_that_it_is_not_grown_on(seed, n, digits):
    rng = np.random.default_rng(seed)
    in_y, training = np.arange(n) % 2 == 1, np.arange(n) < n // 2
    measures = (rng.normal(size=(3, n)) + 2 * in_y).round(digits)
    bins = Bins.joined(
        [Bins.of_events(measures.T > 1), Bins.of_measures(measures, [np.zeros(1)] * 3)]
    )
    for run in rng.integers(len(bins.starts), size=5):
        assert bins.count(training)[run] == np.sum(bins.members(run) & training)
    relabelled = np.where(training, in_y, rng.random(n) < 0.5)
    leanings = leaf_leanings(bins, in_y, training)
    assert np.array_equal(leanings, leaf_leanings(bins, relabelled, training))
    assert leanings[training & in_y].mean() > leanings[training & ~in_y].mean()


def three_faults(rows):
    third = np.where(rows.index < 80, rows.index % 3, -1)
    return rows.assign(
        weight=rows.weight.mask(third == 0),
        price=rows.price.mask(third == 1, -1),
        town=rows.town.mask(third == 2, "new"),
    )


FAULTS = {
    "ten times": lambda r: r.assign(price=r.price.mask(r.index < 80, 10 * r.price)),
    "broken link": lambda r: r.assign(price=r.price.mask(r.index < 80, 1.4 * r.price)),
    "rounded": lambda r: r.assign(price=r.price.mask(r.index < 80, r.price.round())),
    "lost level": lambda r: r[r.town != "e"],
    "duplicated": lambda r: pd.concat([r[80:], r[-80:]]),
    "three faults": three_faults,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_8_percent_of_a_table_is_measured(fault, rng):
    estimate, lower = changed_share(orders(rng, 1000), FAULTS[fault](orders(rng, 1000)))
    assert estimate == pytest.approx(0.08, rel=0.25)
    assert 0.03 < lower < 0.08


def test_the_same_distribution_has_next_to_no_changed_share(rng):
    estimate, lower = changed_share(orders(rng, 1000), orders(rng, 1000))
    assert (estimate < 0.03, lower) == (True, 0)


def test_slight_edits_of_a_copy_are_counted(rng):
    old = orders(rng, 1000)
    estimate, lower = changed_share(old, old.assign(price=old.price + (old.index < 30)))
    assert 0.01 < lower < estimate == 0.03


def test_a_new_word_exceeds_a_tolerance(rng):
    texts = sentences(rng, 2000)
    texts[-40:] = [f"{text} refund" for text in texts[-40:]]
    result = two_sample_test(texts[:1000], texts[1000:], tolerance=0.01, random_state=0)
    assert result.reject
    assert result.statistic == pytest.approx(0.04, rel=0.25)


def test_darker_images_are_counted(digits, rng):
    images = rng.permutation(digits[0])[:1000].reshape(-1, 8, 8).astype(float)
    images[-50:] *= 0.6
    test = AggregatedMMDTest(encoder="passthrough")
    estimate, lower = changed_share(images[:500], images[500:], test)
    assert 0.04 < lower < estimate == pytest.approx(0.1, rel=0.25)


@pytest.mark.parametrize("sizes", [(200, 20_000), (20_000, 200), (9000, 9000)])
def test_large_and_unequal_samples(sizes, rng):
    X, Y = (rng.normal(size=(n, 3)) for n in sizes)
    Y[::5] += 6
    estimate, lower = changed_share(X, Y, make("encoder", encoder="passthrough"))
    assert 0.08 < lower < estimate == pytest.approx(0.2, rel=0.25)


def test_a_view_counts_only_the_change_that_it_looks_for(rng):
    X, Y = orders(rng, 500), orders(rng, 500)
    Y = Y.assign(price=Y.price + 1000, weight=Y.weight.mask(Y.index < 50))
    assert changed_share(X, Y, ViewMMDTest("missing")).estimate == 0.1


@pytest.mark.slow
@pytest.mark.parametrize("is_copy", [False, True])
def test_the_level_at_a_tolerance_when_changed_rows_overlap_the_others(is_copy):
    """A fifth of the rows are moved from the lower half of a column to the upper."""

    def trial(rng, seed):
        X, Y = rng.random((2, 300, 2))
        if is_copy:  # Only the first column is drawn afresh, in half of the rows.
            Y = np.r_[np.c_[Y[:150, 0], X[:150, 1]], X[150:]]
        n = 150 if is_copy else 300
        moved = (Y[:n, 0] < 0.5) & (rng.random(n) < 0.4 * 300 / n)
        Y[:n, 0] += 0.5 * moved
        test = ViewMMDTest("tails")
        result = two_sample_test(X, Y, test, tolerance=0.2, random_state=seed)
        return result.pvalue, result.statistic

    pvalues, estimates = simulate(trial, 150).T
    assert_level(pvalues)
    assert np.median(estimates) == pytest.approx(0.2, rel=0.25)
