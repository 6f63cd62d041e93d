"""The findings of texts, images and embeddings."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFilter
from scipy import stats
from sklearn.datasets import load_digits, load_sample_images

from sklearn_encmmd import (
    GaussianMMDTest,
    ViewMMDTest,
    explain_difference,
    two_sample_test,
)
from sklearn_encmmd._engine.codes import Encoder
from sklearn_encmmd._engine.pool import Chunk
from sklearn_encmmd._explain.groups import explain_groups
from sklearn_encmmd._explain.subsets import Subsets, _signed_scores
from sklearn_encmmd._members.groups import Groups
from sklearn_encmmd._run.runner import answer
from sklearn_encmmd._verdicts.equality import equality

CENTRES = np.random.default_rng(0).normal(size=(12, 160))
WORDS = [[f"{topic}{i}" for i in range(12)] for topic in "abcdefghijkl"]


def embedded(topics, rng):
    return CENTRES[topics] + rng.normal(size=(len(topics), 160))


def written(topics, rng):
    return [" ".join(rng.choice(WORDS[topic], 7)) for topic in topics]


def mixes(rng, n=300):
    """Topic 8 goes, and topics 9 and 10 come. The others only make room."""
    x, y = rng.integers(8, size=(2, n))
    x[: n // 10], y[: n // 5], y[-n // 8 :] = 8, 9, 10
    return x, y


def findings(X, Y, is_gated=True, **options):
    """Return the significant findings, with a quick test as their gate or with none."""

    def explained(run):
        result = equality(run)
        result = result if is_gated else replace(result, pvalue=0.001, reject=True)
        changes = explain_groups(run, result, None)
        return changes and [f for f in changes.findings if f.adjusted_pvalue <= 0.05]

    test = ViewMMDTest("means", n_permutations=199)
    options = {"random_state": 0, "mind_overlap": True, **options}
    return answer(explained, [X, Y], test, **options)


def crops(count, rng):
    photographs = [Image.fromarray(pixels) for pixels in load_sample_images().images]
    boxes = rng.uniform(0, [400, 200], (count, 2))
    return [
        photographs[i % 2].resize((32, 32), box=(*box, *(box + 220)))
        for i, box in enumerate(boxes)
    ]


@pytest.mark.parametrize("make", [embedded, written])
def test_each_topic_is_one_finding_and_the_largest_is_first(make):
    rng = np.random.default_rng(0)
    x, y = mixes(rng)
    found = findings(make(x, rng), make(y, rng))
    assert [f.kind for f in found] == ["new", "new", "gone"]
    for finding, topic in zip(found, [9, 10, 8], strict=True):
        assert set(finding.rows_x) == set(np.flatnonzero(x == topic))
        assert set(finding.rows_y) == set(np.flatnonzero(y == topic))
        assert (finding.share_x, finding.share_y) == (
            np.mean(x == topic),
            np.mean(y == topic),
        )
        assert make is embedded or f"'{WORDS[topic][0][0]}" in finding.summary


def test_what_made_room_for_many_new_rows_has_not_shrunk():
    rng = np.random.default_rng(1)
    x, y = np.zeros((2, 300), int)
    y[:210] = np.arange(210) % 3 + 1
    assert [f.kind for f in findings(embedded(x, rng), embedded(y, rng))] == ["new"] * 3


def test_a_word_in_texts_that_are_otherwise_unlike_is_named():
    rng = np.random.default_rng(2)
    texts = rng.choice(400, (600, 30)).astype(str)
    X, Y = np.array(list(map(" ".join, texts)), object).reshape(2, -1).tolist()
    Y[:24] = [f"{text} refund" for text in Y[:24]]
    (finding,) = findings(X, Y, is_gated=False)
    assert finding.summary == "texts that hold 'refund': 0% -> 8.0%"
    assert sorted(finding.rows_y) == list(range(24))


def test_each_edit_of_photographs_is_named():
    X, Y = (crops(200, np.random.default_rng(seed)) for seed in (0, 1))
    Y[:20] = [image.convert("L") for image in Y[:20]]
    Y[20:50] = [image.resize((16, 16)) for image in Y[20:50]]
    Y[50:90] = [image.point(lambda value: value // 4) for image in Y[50:90]]
    Y[90:115] = [image.filter(ImageFilter.GaussianBlur(2)) for image in Y[90:115]]
    found = {finding.kind: finding for finding in findings(X, Y)}
    assert found.keys() == {"greyscale", "smaller", "darker", "blurred"}
    assert found["greyscale"].summary == "greyscale: 0% -> 10.0%"
    assert sorted(found["smaller"].rows_y) == list(range(20, 50))
    assert set(found["darker"].rows_y[:8]) <= set(range(50, 90))
    assert set(found["blurred"].rows_y[:8]) <= set(range(90, 115))


def test_a_digit_that_has_gone_is_one_group():
    images, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(labels))
    x, y = order[:400], order[400:][labels[order[400:]] != 6][:400]
    (finding,) = findings(images[x], images[y], is_gated=False)
    assert finding.kind == "gone"
    assert np.mean(labels[x][finding.rows_x] == 6) > 0.9


@pytest.mark.parametrize("are_pictures", [False, True])
def test_items_give_embeddings_their_words_or_measures(are_pictures):
    rng = np.random.default_rng(3)
    x, y = rng.integers(4, size=(2, 100))
    y[:25] = 5
    items = written(x, rng), written(y, rng)
    if are_pictures:
        items = crops(100, rng), crops(100, rng)
        items[1][:25] = [image.convert("L") for image in items[1][:25]]
    X, Y = embedded(x, rng)[:, :40], embedded(y, rng)[:, :40]
    found = explain_difference(X, Y, GaussianMMDTest(), items=items, random_state=0)
    (finding,) = found.findings
    assert ("greyscale" if are_pictures else "'f") in finding.summary
    assert set(finding.rows_y) <= set(range(25))
    assert finding.share_y > 0.22
    assert not found.columns


@pytest.mark.parametrize(
    ("n_changed", "shift", "n_new"),
    [(300, 1, 0), (300, 30, 0), (40, 30, 0), (300, 1, 60)],
)
def test_a_wide_array_with_a_changed_column_is_a_table(n_changed, shift, n_new):
    rng = np.random.default_rng(4)
    x, y = rng.integers(8, size=(2, 300))
    y[:n_new] = 9
    X, Y = embedded(x, rng), embedded(y, rng)
    Y[:n_changed, 7] += shift
    assert findings(X, Y, is_gated=False) is None


def test_rows_keep_their_places_when_some_are_shared_or_matched():
    rng = np.random.default_rng(5)
    x, y = rng.integers(8, size=(2, 300))
    y[-40:] = 9
    X, Y = embedded(x, rng), embedded(y, rng)
    (matched,) = findings(X, Y, given=(x % 2, np.arange(300) % 2))
    Y[:150] = X[:150]
    (shared,) = findings(X, Y)
    assert sorted(matched.rows_y) == sorted(shared.rows_y) == list(range(260, 300))
    assert shared.share_y == 40 / 300


def test_a_large_pool_is_grouped_by_its_pilot():
    rng = np.random.default_rng(6)
    x, y = rng.integers(8, size=(2, 2500))
    y[1000:1050] = 9
    (finding,) = findings(embedded(x, rng), embedded(y, rng), is_gated=False)
    assert sorted(finding.rows_y) == list(range(1000, 1050))


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_the_member_finds_a_small_group_in_any_units(scale):
    rng = np.random.default_rng(7)
    x, y = rng.integers(8, size=(2, 150))
    y[:15] = 9
    X, Y = scale * embedded(x, rng), scale * embedded(y, rng)
    assert two_sample_test(X, Y, ViewMMDTest("groups"), random_state=0).reject


def test_groups_are_counted_alike_by_rows_and_by_bins():
    rng = np.random.default_rng(8)
    chunk, bins = Chunk(embedded(rng.integers(8, size=90), rng)), np.arange(90) % 7
    groups = Groups.learn(Encoder(), chunk)
    expected = (bins == np.arange(7)[:, None]) @ groups(chunk).numpy()
    assert np.array_equal(groups.sums(chunk, bins), expected)
    assert np.allclose(expected.sum(0) / 90, groups.rates)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1))
def test_subsets_of_intervals_hold_the_rows_between_their_ends(seed):
    rng = np.random.default_rng(seed)
    values, columns = (
        rng.integers(6, size=(20, 3)).astype(float),
        rng.integers(3, size=9),
    )
    low, high = np.sort(rng.choice([-np.inf, 0, 1, 2.5, 3, 5], (2, 9)), 0)
    high[0] = np.inf
    expected = (values[:, columns] >= low) & (values[:, columns] <= high)
    subsets = Subsets.of_intervals(values, columns, low, high)
    assert np.array_equal([subsets.rows(i) for i in range(9)], expected.T)
    assert np.array_equal(subsets.sums(np.arange(20)), np.arange(20) @ expected)


def test_scores_are_the_g_test_of_a_rare_event():
    table = [[3, 997], [40, 1960]]
    g = stats.chi2_contingency(table, False, "log-likelihood").statistic
    scores = _signed_scores(np.array([3, 40]), np.array([40, 6]), 1000, 2000)
    assert scores[0] == pytest.approx(g, rel=0.02)
    assert scores[1] < 0


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["texts", "images", "clustered"])
def test_noise_is_seldom_a_finding_even_without_the_gate(kind):
    images, alarms = load_digits().images, 0
    for seed in range(100):
        rng, options = np.random.default_rng(seed), {"groups": False}
        if kind == "images":
            X, Y = images[rng.choice(len(images), (2, 80), replace=False)]
        elif kind == "texts":
            X, Y = (written(rng.integers(8, size=80), rng) for _ in range(2))
        else:  # Each author keeps to one topic.
            X, Y = (written(rng.integers(8, size=16).repeat(5), rng) for _ in range(2))
            options = {"groups": np.arange(32).repeat(5).reshape(2, -1)}
        alarms += bool(findings(X, Y, is_gated=False, random_state=seed, **options))
    assert alarms <= stats.binom.ppf(0.995, 100, 0.05)


def test_embeddings_keep_their_columns_but_do_not_show_them():
    rng = np.random.default_rng(5)
    x, y = rng.integers(8, size=(2, 300))
    y[-60:] = 9
    found = explain_difference(embedded(x, rng), embedded(y, rng), random_state=0)
    assert [finding.kind for finding in found.findings] == ["new"]
    assert len(found.columns) == found.attributions.size
    assert "column" not in repr(found)
