"""Rows that belong together, where the user has not said so."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

from sklearn_encmmd import explain_difference, two_sample_test

from ..oracles import make, simulate


def orders(rng, name=str, shift=0.0):
    """Return 30 customers a side, with 10 orders each."""
    ids = np.repeat(rng.permutation(60), 10)
    amounts = rng.normal(size=(60, 2))[ids] + rng.normal(0, 0.3, (600, 2))
    amounts[300:] += shift
    table = pd.DataFrame(amounts, columns=["amount", "weight"])
    table["customer"] = list(map(name, ids))
    return table[:300], table[300:]


def copies(rng):
    return np.split(rng.normal(size=(40, 4)).repeat(5, axis=0), 2), {}


def ignored_ids(rng):
    return orders(rng), {"ignore": "customer"}


def named_ids(rng):
    return orders(rng, "C-{:03}".format), {}


def ids_within_strata(rng):
    X, Y = orders(rng)
    X, Y = (part.assign(north=rng.random(300) < p) for part, p in ((X, 0.2), (Y, 0.8)))
    X, Y = (part.assign(amount=part.amount + 3 * part.north) for part in (X, Y))
    return (X, Y), {"ignore": "customer", "given": "north"}


def numeric_ids(rng):
    return orders(rng, int), {}


def subjects_numbered_afresh(rng):
    ids = np.repeat(np.arange(20), 5)
    samples = rng.normal(size=(2, 20, 6))[:, ids] + rng.normal(0, 0.3, (2, 100, 6))
    return samples, {"groups": [ids, ids]}


def unlike_groups(rng):
    ids = np.repeat(np.arange(50), [20] * 10 + [2] * 40)
    rows = rng.normal(size=(50, 3))[ids] + rng.normal(0, 0.3, (280, 3))
    return np.split(rows, [200]), {"groups": np.split(ids, [200])}


@pytest.mark.parametrize(
    "null",
    [
        *(copies, ignored_ids, named_ids, numeric_ids),
        *(ids_within_strata, subjects_numbered_afresh, unlike_groups),
    ],
)
@pytest.mark.parametrize("n_trials", [12, pytest.param(300, marks=pytest.mark.slow)])
def test_signs_of_dependence_give_no_false_alarm(null, n_trials):
    def trial(rng, seed):
        (X, Y), options = null(rng)
        test = make("gaussian", n_permutations=99, random_state=seed)
        try:
            return two_sample_test(X, Y, test, **options).pvalue
        except ValueError as error:
            assert "group" in str(error)  # noqa: PT017
            return 1.0

    # A refusal stands in for a rejection only, so larger p-values stay too small.
    assert np.sum(simulate(trial, n_trials) <= 0.05) <= stats.binom.ppf(
        0.999, n_trials, 0.05
    )


@pytest.mark.parametrize("name", ["C-{:03}".format, int])
def test_the_refusal_names_both_ways_out(name, rng):
    test = partial(two_sample_test, n_permutations=99, random_state=0)
    X, Y = orders(rng, name)
    with pytest.raises(ValueError, match=r"'customer' repeat.*groups= .*groups=False"):
        test(X, Y)
    assert not test(X, Y, groups=(X.customer, Y.customer), ignore="customer").reject
    assert test(X, Y, groups=False).reject
    assert test(X, Y, groups=False, tolerance=0.05).reject


@pytest.mark.parametrize("ignore", [None, "customer"])
def test_a_change_that_both_readings_find_stands(ignore, rng):
    X, Y = orders(rng, "C-{:03}".format, shift=2)
    assert two_sample_test(X, Y, ignore=ignore, random_state=0).reject


@pytest.mark.parametrize(
    ("column", "damage"),
    [
        ("town", lambda town: town.str.upper()),
        ("town", lambda town: town + "?"),
        ("toll", lambda toll: toll * 1.609),
        ("toll", lambda toll: toll * 100),
        ("toll", lambda toll: toll + 1),
    ],
)
def test_a_column_whose_values_were_all_replaced_is_a_finding(column, damage, rng):
    towns = rng.integers(26, size=600)
    table = pd.DataFrame({"town": [chr(97 + i) * 3 for i in towns], "toll": towns * 37})
    # Another change makes the other columns look as those of dependent rows do.
    table["speed"] = rng.normal(size=600) + 0.35 * (np.arange(600) >= 300)
    X, Y = table[:300], table[300:].assign(**{column: damage(table[column])})
    found = explain_difference(X, Y, n_permutations=99, random_state=0)
    assert (found.result.reject, found.columns[0].name) == (True, column)


@pytest.mark.parametrize("shift", [1, 10])
def test_values_that_all_moved_a_little_have_changed(shift, rng):
    distances = rng.choice(rng.integers(100, 1000, 150), 1200)
    table = pd.DataFrame({"distance": distances, "delay": rng.normal(size=1200)})
    X, Y = table[:600], table[600:].assign(distance=lambda rows: rows.distance + shift)
    found = explain_difference(X, Y, tolerance=0.05, n_permutations=99, random_state=0)
    assert (found.result.reject, found.columns[0].name) == (True, "distance")
    assert found.changed_share.estimate > 0.5


def test_rows_that_are_duplicated_in_one_sample_are_a_finding(rng):
    X, Y = rng.normal(size=(2, 300, 5))
    Y[:60] = Y[60:120]
    result = two_sample_test(X, Y, random_state=0)
    (message,) = (note.message for note in result.notes if note.code == "duplicates")
    assert result.reject
    assert message.endswith("0.0% -> 20.0%.")


def test_image_files_of_another_size_differ(rng):
    def flat(side):
        return [
            Image.new("L", (side, side), int(grey))
            for grey in rng.integers(256, size=30)
        ]

    result = two_sample_test(flat(24), flat(8), random_state=0)
    assert result.reject
    assert {m.name: m for m in result.members}["sizes"].adjusted_pvalue < 0.01
