"""Comparisons of rows that are alike in what is given."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import sklearn_encmmd as mmd

from ..models import WORDS, sentences
from ..oracles import QUICKLY, assert_level, assert_uniform, make, simulate

REGIONS = np.array(["east", "north", "south", "west"])


def orders(rng, n, mix, changes=(0, 0, 0, 0)):
    """The price and the channel depend on the region."""
    region = rng.choice(4, n, p=mix)
    return pd.DataFrame(
        {
            "region": REGIONS[region],
            "price": region + np.take(changes, region) + rng.normal(size=n),
            "channel": np.where(rng.random(n) < region / 4, "web", "shop"),
            "weight": rng.normal(size=n),
        }
    )


MIXES = [0.4, 0.3, 0.2, 0.1], [0.1, 0.2, 0.3, 0.4]


@pytest.mark.parametrize("n", [400, pytest.param(2100, marks=pytest.mark.slow)])
def test_a_change_of_mix_does_not_count_and_one_within_does(n, rng):
    X, Y = (orders(rng, n, mix) for mix in MIXES)
    assert mmd.two_sample_test(X, Y, ignore="region", random_state=0).pvalue == 0.001
    result = mmd.two_sample_test(
        X, Y, given="region", n_permutations=99, random_state=0
    )
    assert result.pvalue > 0.01
    assert result.sample_sizes == (n, n)
    assert ("given", ("region",)) in [
        (note.code, note.columns) for note in result.notes
    ]
    # This change runs against that of the mix, and leaves the mean price as it was.
    Y = orders(rng, n, MIXES[1], [-1] * 4)
    found = mmd.explain_difference(X, Y, given="region", **QUICKLY)
    assert [c.name for c in found.columns if c.adjusted_pvalue <= 0.01] == ["price"]
    assert found.feature_names[found.attributions.argmax()] == "price"
    assert (found.changed_share, len(found.witness_y)) == (None, n)


def test_changes_that_cancel_between_strata_are_found(rng):
    X, Y = (
        orders(rng, 500, [0.25] * 4),
        orders(rng, 500, [0.25] * 4, [0.7, -0.7, 0.7, -0.7]),
    )
    X["price"] -= X["region"].map(dict(zip(REGIONS, range(4), strict=True)))
    Y["price"] -= Y["region"].map(dict(zip(REGIONS, range(4), strict=True)))
    assert mmd.two_sample_test(X, Y, given="region", random_state=0).pvalue == 0.001


@pytest.mark.parametrize("shape", [np.tanh, lambda known: np.cos(2 * known) - 0.14])
def test_a_change_that_cancels_over_a_given_number_is_found(shape, rng):
    known, (X, Y) = rng.normal(size=(2, 2, 400))
    result = mmd.two_sample_test(
        X, Y + 0.8 * shape(known[1]), make("gaussian"), given=known
    )
    assert result.pvalue < 0.01


def test_the_statistic_of_two_by_two_tables_is_cochrans(rng):
    strata = [rng.choice(12, 300, p=p / p.sum()) for p in rng.random((2, 12)) + 0.3]
    X, Y = (
        1.0 * (rng.random(300) < (own + 4) / 20 + b)
        for own, b in zip(strata, (0, 0.1), strict=True)
    )
    # With one context, the test is the exact one of Cochran, Mantel and Haenszel.
    draws = sum(
        stats.hypergeom.rvs(
            len(pooled := np.r_[X[strata[0] == s], Y[strata[1] == s]]),
            int(pooled.sum()),
            size := np.sum(strata[0] == s),
            size=20_000,
            random_state=rng,
        )
        - size * pooled.mean()
        for s in range(12)
    )
    centre = X.sum() - sum(
        np.sum(strata[0] == s) * np.r_[X[strata[0] == s], Y[strata[1] == s]].mean()
        for s in range(12)
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sklearn_encmmd._engine.strata._CONTEXTS", 1)
        result = mmd.two_sample_test(
            X, Y, make("gaussian", n_permutations=9999), given=strata
        )
    assert result.pvalue == pytest.approx(
        np.mean(abs(draws) >= abs(centre) - 1e-9), abs=0.015
    )


def test_every_way_to_give_the_columns_agrees(rng):
    X, Y = (orders(rng, 100, mix) for mix in MIXES)
    test = make("gaussian")
    expected = mmd.two_sample_test(X, Y, test, given=["region", "channel"]).pvalue
    known = [own[["region", "channel"]] for own in (X, Y)]
    rest = [own[["price", "weight"]].to_numpy() for own in (X, Y)]
    frames = [pl.from_pandas(own) for own in (X, Y.iloc[:, ::-1])]
    for result in [
        mmd.two_sample_test(*rest, test, given=known),
        mmd.two_sample_test(*rest, test, given=[own.to_numpy() for own in known]),
        mmd.two_sample_test(*frames, test, given=("region", "channel")),
    ]:
        assert result.pvalue == pytest.approx(expected, abs=0.002)


def test_given_numbers_are_alike_at_any_precision(rng):
    known, (X, Y) = rng.integers(1, 5, (2, 60)) / 10, rng.normal(size=(2, 60))
    expected, result = (
        mmd.two_sample_test(X, Y, make("gaussian"), given=[known[0], second])
        for second in (known[1], known[1].astype("f4"))
    )
    assert result.pvalue == expected.pvalue


def test_images_and_text_given_their_classes(digits, rng):
    images, classes = digits
    kept = np.flatnonzero(
        (np.arange(1797) > 500) & ((classes < 5) | (rng.random(1797) < 0.3))
    )
    labels = classes[:400], classes[kept[:400]]
    texts = [[sentences(rng, 1, WORDS[c : c + 5])[0] for c in own] for own in labels]
    for X, Y in (images[:400], images[kept[:400]]), texts:
        test = make("aggregated", encoder="passthrough", **QUICKLY)
        assert mmd.two_sample_test(X, Y, test).pvalue < 0.01
        assert mmd.explain_difference(X, Y, test, given=labels).result.pvalue > 0.01


def test_a_few_rows_without_a_counterpart_are_counted_and_do_not_count(rng):
    X, Y = orders(rng, 200, [0.5, 0.5, 0, 0]), orders(rng, 200, [0.48, 0.48, 0, 0.04])
    result = mmd.two_sample_test(X, Y, given="region", random_state=0)
    (message,) = (
        note.message for note in result.notes if note.code == "no_counterpart"
    )
    assert message.startswith(f"0 rows of X and {np.sum(Y.region == 'west')} of Y")
    assert result.pvalue > 0.01


def test_bad_givens(rng):
    X, Y = (orders(rng, 50, mix) for mix in MIXES)
    for options, message in [
        ({"given": "town"}, r"given has \['town'\]"),
        ({"given": list(X)}, "No column is left|No row has a counterpart"),
        ({"given": [X.region, Y.region[:9]]}, r"expected lengths \[50, 50\]"),
        ({"given": [["a"] * 50, ["b"] * 50]}, "No row has a counterpart"),
        ({"given": "region", "paired": True}, "independent rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            mmd.two_sample_test(X, Y, **options)


@pytest.mark.slow
@pytest.mark.parametrize("calibration", ["permutation", "binned"])
def test_the_level_when_only_a_discrete_mix_changed(calibration):
    def trial(rng, seed):
        n = 60 if calibration == "permutation" else 500
        X, Y = orders(rng, n, MIXES[0]), orders(rng, 2 * n, MIXES[1])
        members = [
            (view, mmd.ViewMMDTest(view)) for view in ("levels", "tails", "means")
        ]
        test = mmd.AggregatedMMDTest(
            members, calibration=calibration, n_permutations=99
        )
        return mmd.two_sample_test(X, Y, test, given="region", random_state=seed).pvalue

    assert_uniform(simulate(trial, 400))


@pytest.mark.slow
@pytest.mark.parametrize("width", [1, 3])
def test_the_level_under_strong_continuous_confounding(width):
    def trial(rng, seed):
        known = rng.normal(size=(2, 200, width)) + [[[0]], [[1.5 / width**0.5]]]
        X, Y = known.sum(2) + 0.3 * rng.normal(size=(2, 200))
        test = make("gaussian", n_permutations=99, random_state=seed)
        return mmd.two_sample_test(X, Y, test, given=known).pvalue

    assert_level(simulate(trial, 500))


@pytest.mark.parametrize("share", [0.2, 0.9])
def test_many_rows_without_a_counterpart_are_a_finding(share, rng):
    X = orders(rng, 200, [0.5, 0.5, 0, 0])
    Y = orders(rng, 200, [(1 - share) / 2, (1 - share) / 2, 0, share])
    found = mmd.explain_difference(X, Y, given="region", **QUICKLY)
    flagged = {
        column.name for column in found.columns if column.adjusted_pvalue <= 0.05
    }
    assert found.result.reject
    assert "region" in flagged
    # The values that are given may be no part of what the user's own test sees.
    with pytest.raises(ValueError, match=r"% of the rows of .* differ in \['region'\]"):
        mmd.two_sample_test(X, Y, make("gaussian"), given="region")
    # A narrower new sample can be compared.
    assert mmd.two_sample_test(Y, X, given="region", n_permutations=99).pvalue > 0.01


def test_a_far_larger_sample_is_not_taken_to_lack_counterparts(rng):
    few, many = orders(rng, 40, MIXES[0]), orders(rng, 1500, MIXES[0])
    result = mmd.two_sample_test(few, many, given="weight", n_permutations=99)
    assert "given" in [note.code for note in result.notes]
    assert result.pvalue > 0.01
