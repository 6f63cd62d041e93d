"""The result says what was done, and `ignore` leaves columns out."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator

import sklearn_encmmd
from sklearn_encmmd import explain_difference, two_sample_test

from ..data.test_tables import customers, libraries
from ..oracles import QUICKLY, make


def columns_by_code(result):
    return {note.code: note.columns for note in result.notes}


def test_plain_numbers_need_no_note(data):
    assert two_sample_test(*data[1:]).notes == ()


@libraries
def test_every_column_is_accounted_for(library, rng):
    result = two_sample_test(customers(rng, library), customers(rng, library))
    found = columns_by_code(result)
    # Each library has its own idea of booleans among missing cells.
    assert {"income", "score"} <= set(found["numbers"])
    assert found["dates"] == ("joined",)
    assert "region" in found["categories"]
    assert found["missing"] == ("income", "region", "member")
    assert (found["unique_values"], found["empty"]) == (("id",), ("unused",))
    assert "'joined': Compared as points in time" in repr(result)
    assert json.loads(json.dumps(result.to_dict()))["notes"][0].keys() == {
        "code",
        "message",
        "columns",
    }


def test_column_names_stay_text_in_html(rng):
    X = pd.DataFrame({"<b>": rng.choice(["a", "b"], 40)})
    for shown in two_sample_test(X[:20], X[20:]), explain_difference(X[:20], X[20:]):
        assert re.search(r"&lt;b&gt;\S+ Compared as categories", shown._repr_html_())


def test_approximations_and_decisions_are_noted(data, digits, rng):
    reference, X, Y = data
    frozen = FrozenEstimator(PCA(2).fit(reference))
    results = {
        "blocks": two_sample_test(X, Y, block_size=3),
        "asymptotic": two_sample_test(X, Y, make("gaussian", calibration="asymptotic")),
        "precision": two_sample_test(X.astype("f4"), Y),
        "unverified": two_sample_test(X, Y, make("gaussian", encoder=frozen)),
        "components": two_sample_test(*rng.normal(size=(2, 30, 70))),
        "images autoencoder": two_sample_test(digits[0][:20], digits[0][20:40]),
        "binned landmarks": two_sample_test(*rng.normal(size=(2, 2100, 2)), **QUICKLY),
    }
    for codes, result in results.items():
        assert set(columns_by_code(result)) == set(codes.split())


def test_a_warning_is_a_note_too(data):
    with pytest.warns(UserWarning, match="degenerate") as caught:
        result = two_sample_test(
            *data[1:], sklearn_encmmd.GaussianMMDTest(bandwidth=1e-3)
        )
    assert [note.message for note in result.notes] == [str(caught[0].message)]


def test_the_manual_lists_every_code():
    root = Path(sklearn_encmmd.__file__).parent
    source = "".join(path.read_text("utf-8") for path in root.rglob("*.py"))
    codes = set(re.findall(r'\b(?:note|warn)\(\s*"(\w+)",', source))
    manual = (Path(__file__).parents[2] / "docs" / "notes.rst").read_text("utf-8")
    assert len(codes) > 20
    assert {code for code in codes if f"``{code}``" not in manual} == {
        "device",
        "small_pilot",
    }


@libraries
def test_ignoring_is_the_same_as_dropping(library, rng):
    X, Y = customers(rng, library), customers(rng, library, days=400)
    kept = ["income", "score", "region", "member", "unused"]
    few = [
        table.select(kept) if hasattr(table, "select") else table[kept]
        for table in (X, Y)
    ]
    expected = two_sample_test(*few, **QUICKLY)
    result = two_sample_test(X, Y, ignore=["joined", "id"], **QUICKLY)
    assert result.members == expected.members
    assert columns_by_code(result)["ignored"] == ("joined", "id")
    assert two_sample_test(X, Y, **QUICKLY).reject > result.reject


def test_ignoring_in_a_fitted_test(rng):
    reference, X, Y = (customers(rng, pd, days=days) for days in (0, 0, 400))
    without = make("gaussian").fit(reference.drop(columns="joined"))
    result = without.test(X, Y, ignore="joined")
    assert (result.reject, result.refitted) == (False, False)
    result = make("gaussian").fit(reference).test(X, Y, ignore="joined")
    assert (result.reject, result.refitted) == (False, True)
    found = without.explain(X, Y, ignore="joined")
    assert "joined" not in found.feature_names
    assert len(found.witness(X)) == len(X)


def test_ignoring_in_an_array_keeps_the_places_of_the_columns(rng):
    X, Y = rng.normal(size=(2, 100, 4))
    found = explain_difference(X, Y + np.array([5, 0, 0, 2]), ignore=0, random_state=0)
    assert (found.attributions[0], found.attributions.argmax()) == (0, 3)


@pytest.mark.parametrize(
    ("ignore", "message"),
    [
        ("Score", r"ignore has \['Score'\].*'score'"),
        (["a", "score"], "No column is left"),
    ],
)
def test_bad_ignore(ignore, message, rng):
    X = pd.DataFrame(rng.normal(size=(20, 2)), columns=["a", "score"])
    with pytest.raises(ValueError, match=message):
        two_sample_test(X, X + 1, ignore=ignore)


@pytest.mark.parametrize("call", [two_sample_test, explain_difference])
def test_an_answer_cannot_be_asserted_by_itself(call, data):
    with pytest.raises(TypeError, match=r"\.reject"):
        assert call(*data[1:])


def test_the_default_permutations_grow_for_a_small_alpha(data):
    X, Y = data[1], data[2] + 5
    test = sklearn_encmmd.GaussianMMDTest(alpha=1e-4).fit(data[0])
    for result in test.test(X, Y), two_sample_test(X, Y, alpha=5e-4):
        assert result.reject
    assert test.n_permutations == 999
    with pytest.raises(ValueError, match="never reject"):
        two_sample_test(X, Y, alpha=5e-4, n_permutations=999)


def test_escapes_in_a_column_name_stay_text_when_printed(rng):
    name = "\x1b[2J\nprice\u202e"
    X = pd.DataFrame({name: rng.normal(size=80), "\a": rng.choice(["\x1b", "b"], 80)})
    found = explain_difference(X, X.assign(**{name: X[name] + 9}))
    for text in repr(found), repr(found.result):
        assert r"\x1b[2J\nprice" in text
        assert text.replace("\n", "").isprintable()
