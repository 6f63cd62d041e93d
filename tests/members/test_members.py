"""The default test is a list of public estimators."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.feature_extraction.text import TfidfVectorizer

from sklearn_encmmd import DriftMonitor, ViewMMDTest, two_sample_test
from sklearn_encmmd._members.member import MEMBERS

from ..data.test_tables import customers
from ..oracles import QUICKLY, assert_level, assert_uniform, make, simulate

VIEWS = [name for name, member in MEMBERS.items() if member.plan]
# Distinct images in an array have nothing for these to look at.
OF_OTHER_DATA = "missing", "levels", "terms", "copies", "sizes"
OF_IMAGES = sorted(view for view in VIEWS if view not in OF_OTHER_DATA)


def own_pvalues(result):
    return {member.name: member.pvalue for member in result.members}


@pytest.mark.parametrize("kind", ["table", "images"])
def test_listing_the_members_gives_the_default(kind, data, digits):
    reference, X, Y = data if kind == "table" else digits[0][:90].reshape(3, 30, 8, 8)
    default = make("aggregated").fit(reference)
    listed = make(
        "aggregated",
        tests=default.tests_,
        weights=default.weights_,
        encoder=default.encoder_,
    )
    assert listed.fit(reference).test(X, Y).members == default.test(X, Y).members
    assert list(default.named_tests_) == ["encoder", "anisotropic"]


def test_dropping_and_adding_leave_the_others_alone(data):
    reference, X, Y = data
    default = make("aggregated").fit(reference)
    expected = own_pvalues(default.test(X, Y))
    members = [*default.tests_, ("mine", make("gaussian"))]
    more = make("aggregated", tests=members, weights=default.weights_).fit(reference)
    assert more.weights_ == default.weights_ | {"mine": 1}
    assert own_pvalues(more.test(X, Y)).items() > expected.items()
    fewer = make("aggregated", weights={"ranks": 0, "edges": 0}).fit(reference)
    del expected["ranks"]
    assert own_pvalues(fewer.test(X, Y)) == expected


def test_a_member_alone_gives_its_own_pvalue(data):
    reference, X, Y = data
    expected = own_pvalues(make("aggregated").fit(reference).test(X, Y))
    for view in "ranks", "rows", "correlations":
        alone = ViewMMDTest(view, random_state=0).fit(reference)
        assert alone.test(X, Y).pvalue == expected[view]


def test_level_of_the_views(digits):
    def trial(rng, seed):
        X, Y = np.split(rng.permutation(digits[0])[:50], [15])
        view = OF_IMAGES[seed % len(OF_IMAGES)]
        test = ViewMMDTest(view, encoder="passthrough", n_permutations=99)
        return two_sample_test(X, Y, test, random_state=seed).pvalue

    assert_uniform(simulate(trial, 400))


@pytest.mark.slow
def test_level_of_the_views_of_copies_and_sizes():
    def trial(rng, seed):
        sides = rng.integers(4, 30, (60, 2)).tolist()
        rows = [Image.new("L", side, int(rng.integers(256))) for side in sides]
        view, rows = (
            ("sizes", rows) if seed % 2 else ("copies", rng.integers(99, size=60))
        )
        test = ViewMMDTest(view, n_permutations=99, random_state=seed)
        return two_sample_test(rows[:20], rows[20:], test).pvalue

    assert_level(simulate(trial, 400))


@pytest.mark.parametrize("view", OF_IMAGES)
def test_each_view_explains_and_monitors(view, digits):
    reference, X, Y = digits[0][:240].reshape(3, 80, 8, 8)
    test, Y = ViewMMDTest(view, **QUICKLY), Y[:, ::-1] / 2
    assert test.fit(reference).explain(X, Y).result.reject
    assert DriftMonitor(test, random_state=0).fit(reference).update(Y).alarm


@pytest.mark.parametrize(
    ("test", "message"),
    [
        (ViewMMDTest("edges"), "needs images"),
        (ViewMMDTest("colours"), "view must be one of .*'ranks'"),
        (make("aggregated", weights={"shape": 0}), r"\['shape'\].*'shapes'"),
        (make("aggregated", weights={"shapes": -1}), r"weights\['shapes'\]"),
        (
            make("aggregated", tests=[("a", ViewMMDTest())], weights={"a": 0}),
            "at least one",
        ),
    ],
)
def test_bad_members_are_explained(test, message, data):
    with pytest.raises(ValueError, match=message):
        test.fit(data[0])


@pytest.mark.parametrize(
    ("view", "change"), [("missing", {"missing": 0.3}), ("levels", {"north": 0.8})]
)
def test_views_of_frames(view, change, data, rng):
    X, Y = customers(rng, pd), customers(rng, pd, **change)
    assert two_sample_test(X, Y, ViewMMDTest(view), random_state=0).reject
    with pytest.raises(ValueError, match="finds nothing to compare"):
        two_sample_test(*data[1:], ViewMMDTest(view))


def test_only_the_shared_encoder_reads_raw_rows():
    X, Y = (pd.Series([f"{word} {i}" for i in range(20)]) for word in ("cat", "dog"))
    assert two_sample_test(X, Y, make("aggregated", encoder=TfidfVectorizer())).reject
    members = [("words", make("gaussian", encoder=TfidfVectorizer()))]
    with pytest.raises(ValueError, match="'words' needs the raw rows"):
        two_sample_test(X, Y, make("aggregated", tests=members))


@pytest.mark.slow
def test_level_with_forms_of_levels_odd_padding_and_steps_of_dates():
    members = [(view, ViewMMDTest(view)) for view in ("levels", "repeats")]

    def trial(rng, seed):
        towns = pd.Series([f"town{chr(97 + i)}" for i in rng.integers(24, size=150)])
        towns = towns.mask(rng.random(150) < 0.1, towns.str.title())
        towns = towns.mask(rng.random(150) < 0.05, towns + " ")
        hours = 24 * rng.integers(700, size=150) + 5 * (rng.random(150) < 0.2)
        table = pd.DataFrame({"town": towns, "day": pd.to_datetime(hours, unit="h")})
        test = make("aggregated", tests=members, n_permutations=99, random_state=seed)
        levels, repeats = two_sample_test(table[:50], table[50:], test).members
        return levels.pvalue, repeats.pvalue

    for pvalues in simulate(trial, 400).T:
        assert_level(pvalues)
