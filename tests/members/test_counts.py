"""Scans over events, and the member that learns from labels."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_encmmd import ViewMMDTest, two_sample_test
from sklearn_encmmd._engine.counts import likelihood_ratio, pearson
from sklearn_encmmd._engine.designs import Design
from sklearn_encmmd._members.member import MEMBERS

from ..oracles import assert_uniform, make, simulate


def chi_square(event, labels, kind="pearson"):
    table = stats.contingency.crosstab(labels, event).count
    return stats.chi2_contingency(table, correction=False, lambda_=kind)[0]


def observed(labels):
    design = Design.of_rows(labels)
    return design, design.contrasts(labels[None], torch.device("cpu"))


@pytest.mark.parametrize("sizes", [(500, 500), (100, 900), (200, 300, 500)])
def test_scores_of_events_agree_with_scipy(sizes, rng):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    events = rng.random((1000, 6)) < np.where(
        labels[:, None],
        [0.5, 0.02, 0.02, 0.05, 0.99, 0],
        [0.5, 0.02, 0, 0.12, 0.93, 0.04],
    )
    design, weights = observed(labels)
    sums = torch.from_numpy(events).float()
    arguments = weights @ sums, sums.sum(0), design.sample_sizes
    assert_allclose(
        pearson(*arguments)[0], [chi_square(e, labels) for e in events.T], 1e-3, 1e-4
    )
    kind = "log-likelihood" if len(sizes) == 2 else "pearson"
    expected = [chi_square(event, labels, kind) for event in events.T]
    assert_allclose(likelihood_ratio(*arguments)[0], expected, rtol=0.05, atol=1e-4)


@pytest.fixture
def _small_pools_learn(monkeypatch):
    monkeypatch.setitem(MEMBERS, "trees", replace(MEMBERS["trees"], min_rows=0))


@pytest.mark.usefixtures("_small_pools_learn")
def test_a_member_that_learns_shares_the_splits_of_the_others(rng):
    X, Y = rng.uniform(-1, 1, (2, 1000, 3))
    Y[:, 0] = (
        np.abs(Y[:, 0]) * np.sign(Y[:, 1]) * np.where(rng.random(1000) < 0.9, 1, -1)
    )
    members = [("means", ViewMMDTest("means")), ("trees", ViewMMDTest("trees"))]
    result = two_sample_test(X, Y, make("aggregated", tests=members, weights=[3, 1]))
    means, trees = result.members
    assert means.adjusted_pvalue > 0.05
    assert (trees.pvalue, trees.adjusted_pvalue, result.pvalue) == (0.001, 0.001, 0.001)
    assert result.statistic > result.null_distribution.max()
    assert result.sample_sizes == (1000, 1000)
    assert "500 rows trained the trees" in result.notes[-1].message


def test_the_statistic_with_trees_grows_with_the_change(rng):
    X, Y = rng.normal(size=(2, 1000, 3))
    members = [("means", ViewMMDTest("means")), ("trees", ViewMMDTest("trees"))]
    test = make("aggregated", tests=members)
    found = [two_sample_test(X, scale * Y, test).statistic for scale in (1, 1.5, 30)]
    assert found == sorted(found)


@pytest.mark.usefixtures("_small_pools_learn")
@pytest.mark.parametrize("n_trials", [36, pytest.param(600, marks=pytest.mark.slow)])
def test_level_with_a_member_that_learns(n_trials):
    members = [("trees", ViewMMDTest("trees")), ("tails", ViewMMDTest("tails"))]

    def trial(rng, seed):
        rows = rng.normal(size=(60, 3)).round(1)
        design = [
            {},
            {"groups": np.split(np.arange(120) // 2, [40])},
            {"paired": True},
        ][seed % 3]
        if "groups" in design:
            samples = np.split(rows.repeat(2, axis=0), [40])
        else:
            samples = rows * bool(design) + rng.normal(size=(2, 60, 3)).round(1)
        test = make("aggregated", tests=members, n_permutations=99, random_state=seed)
        result = two_sample_test(*samples, test, **design)
        return result.pvalue, result.members[-1].pvalue

    joint, trees = simulate(trial, n_trials).T
    assert_uniform(trees)
    assert_uniform(joint)


def test_trees_tell_three_samples_apart(rng):
    X, Y, Z = rng.normal(size=(3, 200, 3))
    test = ViewMMDTest("trees", random_state=0).fit(rng.normal(size=(9, 3)))
    assert [test.test(X, Y, own).reject for own in (Z, Z + 1)] == [False, True]


def test_too_few_rows_to_learn_from_leave_the_other_members_to_test(rng):
    X, Y = rng.normal(size=(2100, 1)), rng.normal(9, 1, (3, 1))
    test = make("aggregated", weights={"trees": 1})
    result = two_sample_test(X, Y, test, n_permutations=99, random_state=0)
    assert result.reject
    assert "trees" not in [member.name for member in result.members]
    with pytest.raises(ValueError, match="too few for that"):
        two_sample_test(X, Y, ViewMMDTest("trees"))
