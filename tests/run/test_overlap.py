"""Rows that both samples hold."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_encmmd import ViewMMDTest, explain_difference, two_sample_test

from ..oracles import QUICKLY, assert_level, assert_uniform, make, simulate


def stones(rng, n):
    weight = rng.lognormal(0, 0.5, n).round(2)
    return pd.DataFrame(
        {
            "weight": weight,
            "price": (4000 * weight * rng.lognormal(0, 0.2, n)).round(),
            "depth": rng.normal(60, 2, n).round(1),
            "cut": rng.choice(["fair", "good", "ideal"], n),
        }
    )


def test_a_migration_that_spoils_a_few_prices_is_found(rng):
    old = stones(rng, 1000)
    new = old.assign(price=old.price * np.where(old.index < 20, 10, 1))
    found = explain_difference(old, new, random_state=0)
    assert found.result.pvalue < 0.01
    assert (found.result.shared_rows, found.columns[0].name) == (980, "price")
    assert found.changed_share.estimate <= 0.02
    assert (len(found.witness_x), len(found.witness_y)) == (1000, 1000)
    assert found.typical_of_y[0] < 20
    assert "980 rows are in both samples" in repr(found).partition("price")[0]
    assert not two_sample_test(old, new, tolerance=0.05, random_state=0).reject


@pytest.mark.parametrize("edit", [lambda p: 2 * p, lambda p: p + 1, lambda p: p[::-1]])
def test_slight_edits_are_judged_against_their_originals(edit, rng):
    old = stones(rng, 1000)
    new = old.assign(price=np.r_[edit(old.price.to_numpy()[:30]), old.price[30:]])
    assert two_sample_test(
        old, new.sample(frac=1, random_state=0), random_state=0
    ).reject


def test_cells_that_were_drawn_afresh_are_no_change():
    def trial(rng, seed):
        X = rng.normal(size=(100, 4))
        Y = np.r_[X[:80], rng.normal(size=(10, 4))]
        Y[np.arange(30), rng.integers(4, size=30)] = rng.normal(size=30)
        test = make("gaussian", n_permutations=99, random_state=seed)
        return two_sample_test(X, Y, test).pvalue

    assert_uniform(simulate(trial, 300))


@pytest.mark.parametrize("n_edited", [0, 60])
def test_no_row_is_tested_whose_twin_has_tuned_the_estimator(n_edited):
    """What such a row taught about one sample, its twin would show in the other."""

    def trial(rng, seed):
        X = rng.normal(size=(80, 60))
        Y, cells = X.copy(), (np.arange(n_edited), rng.integers(60, size=n_edited))
        Y[cells] = rng.normal(size=n_edited)
        pipeline = make_pipeline(SelectKBest(k=3), make("gaussian", n_permutations=99))
        return two_sample_test(X, Y, pipeline, random_state=seed).pvalue

    assert_level(simulate(trial, 30))


def test_the_changed_share_is_of_the_whole_samples(rng):
    old = stones(rng, 1000)
    new = old.assign(price=old.price.where(old.index >= 200, -1))
    estimate, lower = explain_difference(old, new, random_state=0).changed_share
    assert 0.15 < lower <= estimate <= 0.2
    for tolerance, reject in (0.1, True), (0.2, False):
        assert two_sample_test(old, new, tolerance=tolerance).reject == reject


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, np.float32])
def test_a_test_set_that_holds_training_rows_is_told_so(form, rng):
    rows = rng.normal(size=(700, 3))
    result = two_sample_test(rows[:500], form(rows[350:]), make("gaussian"))
    assert result.shared_rows == 150
    assert "30% of the first and 43% of the second" in repr(result).replace("\n   ", "")


def test_shared_texts_and_image_files_are_counted(rng):
    texts = [f"order {i} was {rng.choice(['late', 'fine'])} today" for i in range(90)]
    images = list(
        map(Image.fromarray, rng.integers(256, size=(90, 6, 6), dtype=np.uint8))
    )
    for rows in texts, images:
        assert two_sample_test(rows[:60], rows[30:], make("gaussian")).shared_rows == 30


@pytest.mark.parametrize(
    "cut",
    [
        (90, 50, 90),
        pytest.param((60, 30, 90), marks=pytest.mark.slow),
        pytest.param((80, 20, 100), marks=pytest.mark.slow),
    ],
)
def test_shared_rows_invent_no_change(cut):
    """A row with a twin looks less isolated, and the samples have unequal shares of those."""

    def trial(rng, seed):
        rows = rng.normal(size=(100, 30))
        test = ViewMMDTest("rows", n_permutations=99, random_state=seed)
        return two_sample_test(rows[: cut[0]], rows[cut[1] : cut[2]], test).pvalue

    assert_uniform(simulate(trial, 300))


def test_a_filtered_copy_differs_and_its_findings_are_of_all_rows(rng):
    old = stones(rng, 400)
    found = explain_difference(old, old[old.cut != "fair"], random_state=0)
    assert found.result.reject
    assert (
        found.columns[0].summary
        == f"level 'fair': {np.mean(old.cut == 'fair'):.1%} -> 0%"
    )
    assert "separating" not in [note.code for note in found.result.notes]


def test_rows_that_a_sample_holds_twice_are_counted_as_shared(rng):
    X = rng.normal(size=(100, 3))
    assert two_sample_test(X, np.r_[X, X], make("gaussian")).shared_rows == 100


def test_a_bad_row_keeps_its_number_when_shared_ones_are_left_out(rng):
    X = rng.normal(size=(200, 3))
    Y = np.r_[X[:150], rng.normal(size=(50, 3))]
    Y[170, 0] = -60
    test = make("encoder", encoder=lambda rows: (rows + 50).sqrt()).fit(X + 1)
    with pytest.raises(ValueError, match="row 170 of Y"):
        test.test(X, Y)


@pytest.mark.parametrize("levels", [12, pytest.param(3, marks=pytest.mark.slow)])
def test_equal_rows_of_discrete_data_are_not_taken_for_shared_ones(levels):
    def trial(rng, seed):
        X, Y = rng.integers(levels, size=(2, 80, 2))
        result = two_sample_test(
            X, Y, make("gaussian", n_permutations=99), random_state=seed
        )
        return result.pvalue, result.shared_rows

    pvalues, counts = simulate(trial, 300).T
    assert_level(pvalues)
    assert np.mean(counts > 0) < 0.01


@pytest.mark.parametrize("options", [{}, {"given": "cut"}, {"tolerance": 0.05}])
@pytest.mark.parametrize("n_added", [0, 1, 4])
def test_a_copy_with_a_few_more_rows_is_no_change(options, n_added, rng):
    rows = stones(rng, 200 + n_added)
    found = explain_difference(rows[:200], rows, **QUICKLY, **options)
    assert (found.result.reject, found.result.shared_rows) == (False, 200)


def test_pipelines_and_searches_leave_shared_rows_out_too(rng):
    X = rng.normal(size=(400, 2))
    Y = X + 4 * (np.arange(400) < 40)[:, None]
    search = GridSearchCV(make("gaussian"), {"bandwidth": [1, 3]}, cv=2)
    pipeline = make_pipeline(StandardScaler(), make("gaussian"))
    for test, size in (search, 20), (pipeline, 40):
        result = two_sample_test(X, Y, test, random_state=0)
        assert (result.reject, result.sample_sizes) == (True, (size, size))
