"""copying_test finds copies of training rows, and keeps its level where there are none."""

import itertools
import json
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from PIL import Image
from scipy import special, stats
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_encmmd as mmd
from sklearn_encmmd import copying_test
from sklearn_encmmd._questions.copying import _scan
from sklearn_encmmd._seeds import Seed

COPIES = 20
PLANTED = {(i, i + 50) for i in range(COPIES)}


def normals(rng, noise=0.02):
    generated, train, held_out = rng.normal(size=(3, 150, 8))
    generated[:COPIES] = train[50 : 50 + COPIES] + noise * generated[:COPIES]
    return generated, train, held_out


def texts(rng, count):
    words = ["".join(rng.choice(list("abcdefghij"), 5)) for _ in range(500)]
    return [" ".join(rng.choice(words, 12)) for _ in range(count)]


def assert_finds_planted(result, least=COPIES):
    found = {pair[:2] for pair in result.pairs}
    assert result.reject
    assert len(found & PLANTED) >= least
    assert len(found - PLANTED) <= 5


def test_pairs_agree_with_a_naive_search(rng):
    generated, train, held_out = normals(rng)
    result = copying_test(generated, train, held_out, random_state=0)
    assert_finds_planted(result)
    real = np.r_[train, held_out]
    distances = np.sort(cdist(generated / real.std(0), real / real.std(0)))
    relative = distances[:, 0] / distances[:, 1:11].mean(1)
    pairs = pd.DataFrame(result.pairs)
    assert_allclose(pairs.distance, relative[pairs.generated], atol=1e-4)
    assert pairs.chance.is_monotonic_increasing
    assert pairs.chance[0] == pytest.approx(1 / 301)


def test_the_pvalue_is_that_of_all_splits():
    def statistic(flags):
        k = np.arange(1, 6)
        shares = np.cumsum(flags[:5]) / k
        ratios = special.rel_entr(shares, 0.4) + special.rel_entr(1 - shares, 0.6)
        return np.where(shares > 0.4, k * ratios, 0).max()

    observed = np.isin(np.arange(10), [0, 2, 3, 8])
    splits = itertools.combinations(range(10), 4)
    null = np.array([statistic(np.isin(np.arange(10), split)) for split in splits])
    draws = _scan(observed[:5], observed, 1e-4, Seed(0))[0].largest
    assert draws.values[0] == pytest.approx(statistic(observed))
    exact = np.mean(null >= statistic(observed) - 1e-9)
    assert draws.pvalue == pytest.approx(exact, abs=0.006)


def test_a_mixed_frame_with_one_cell_changed_in_each_copy(rng):
    frame = pd.DataFrame(
        {
            "id": np.arange(450),
            "price": np.where(rng.random(450) < 0.1, np.nan, rng.lognormal(size=450)),
            "weight": rng.normal(size=450),
            "town": rng.choice(
                [f"town {c}{d}" for c in "abcdefghij" for d in "xyz"], 450
            ),
            "day": pd.Timestamp("2020")
            + pd.to_timedelta(rng.integers(999, size=450), "D"),
            "remark": texts(rng, 450),
        }
    )
    generated, train, held_out = frame[:150], frame[150:300], frame[300:]
    copies = train[50 : 50 + COPIES].assign(weight=1e9)
    generated = pd.concat([copies, generated[COPIES:]])[frame.columns[::-1]]
    result = copying_test(generated, train, held_out, ignore="id", random_state=0)
    assert_finds_planted(result)
    assert "ignored" in [note.code for note in result.notes]


def test_edited_texts_are_found_and_printed_as_text(rng):
    generated, train, held_out = np.reshape(texts(rng, 450), (3, -1)).tolist()
    generated[:COPIES] = ["\x1b<b>" + t[12:].upper() for t in train[50 : 50 + COPIES]]
    generated[-2:] = "", None
    result = copying_test(generated, train, held_out, random_state=0)
    assert_finds_planted(result)
    assert train[result.pairs[0].train] in repr(result)
    assert "\x1b" not in repr(result)
    assert "\\x1b&lt;b&gt;" in result._repr_html_()
    assert (
        json.loads(json.dumps(result.to_dict()))["pairs"][0]
        == result.pairs[0]._asdict()
    )


@pytest.mark.parametrize("as_files", [False, True])
def test_moved_and_mirrored_images(digits, as_files, tmp_path):
    images = np.pad(15 * digits[0][:450], [(0, 0), (2, 2), (2, 2)]).astype(np.uint8)
    images[:COPIES] = np.roll(images[200 : 200 + COPIES, :, ::-1], 1, axis=1)
    if as_files:
        paths = [tmp_path / f"{i}.png" for i in range(450)]
        for image, path in zip(images, paths, strict=True):
            Image.fromarray(image).save(path)
        images = paths
    result = copying_test(images[:150], images[150:300], images[300:], random_state=0)
    assert_finds_planted(result)
    assert (f"{150 + result.pairs[0].train}.png" in repr(result)) == as_files


def test_wide_rows_far_from_the_origin(rng):
    generated, train, held_out = 1e6 + rng.normal(size=(3, 150, 700))
    generated[:COPIES] = train[50 : 50 + COPIES] + 0.3 * rng.normal(size=(COPIES, 700))
    assert_finds_planted(copying_test(generated, train, held_out, random_state=0))


def test_a_training_row_that_is_repeated_is_still_found(rng):
    generated, train, held_out = normals(rng)
    result = copying_test(generated, np.tile(train, (15, 1)), held_out, random_state=0)
    assert result.reject
    assert {(pair.generated, pair.train % 150) for pair in result.pairs} >= PLANTED


def first_columns():
    layer = torch.nn.Linear(16, 8, bias=False)
    layer.weight.data = torch.eye(8, 16)
    return layer


@pytest.mark.parametrize(
    "make",
    [
        lambda: mmd.GaussianMMDTest(first_columns()),
        lambda: mmd.AnisotropicMMDTest(first_columns()),
        lambda: mmd.AggregatedMMDTest(encoder=first_columns()),
        lambda: make_pipeline(
            StandardScaler(), mmd.EncoderKernelMMDTest(first_columns())
        ),
    ],
)
def test_distances_are_those_of_the_estimators_encoder(rng, make):
    samples = [np.c_[rows, rng.normal(size=(150, 8))] for rows in normals(rng)]
    result = copying_test(*samples, make(), random_state=0)
    assert_finds_planted(result)
    assert result.pairs[0].distance < 0.05


def test_positions_are_the_callers_when_a_search_takes_half_of_the_rows(rng):
    search = GridSearchCV(mmd.GaussianMMDTest(), {"bandwidth": [3]}, cv=2)
    _, train, held_out = normals(rng)
    result = copying_test(train[::-1], train, held_out, search, random_state=0)
    assert result.reject
    exact = [pair for pair in result.pairs if not pair.distance]
    assert {pair.generated + pair.train for pair in exact} == {149}


def test_an_estimator_that_was_fitted_on_train_is_refitted(rng):
    generated, train, held_out = normals(rng)
    test = mmd.GaussianMMDTest(PCA(6)).fit(train)
    with pytest.warns(UserWarning, match="refitted"):
        result = copying_test(generated, train, held_out, test, random_state=0)
    assert result.refitted
    assert_finds_planted(result)


def test_rows_that_the_estimator_has_learned_from_are_no_evidence(rng):
    generated, train, held_out = normals(rng, noise=0)
    test = mmd.GaussianMMDTest(PCA(6)).fit(train[50 : 50 + COPIES])
    with pytest.warns(UserWarning, match="cannot confirm"):
        result = copying_test(generated, train, held_out, test, random_state=0)
    assert not result.reject
    assert {pair[:2] for pair in result.pairs} >= PLANTED


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("one row", "at least 5 different"),
        ("small", "hold out more"),
        ("leak", "seen held"),
    ],
)
def test_copies_that_cannot_be_confirmed_are_listed_with_a_warning(rng, case, cause):
    generated, train, held_out = normals(rng, noise=0)
    if case == "one row":
        generated[:COPIES] = train[50]
    elif case == "small":
        held_out = held_out[:6]
    else:
        generated[COPIES : 2 * COPIES] = held_out[:COPIES]
        generated[:COPIES:2] = held_out[-COPIES // 2 :]
    with pytest.warns(UserWarning, match=cause):
        result = copying_test(generated, train, held_out, random_state=0)
    assert not result.reject
    assert {pair.generated for pair in result.pairs} >= set(range(1, COPIES, 2))


def test_fresh_rows_give_no_pairs_and_one_seed_one_result(rng):
    samples = rng.normal(size=(3, 150, 3))
    first, second = (copying_test(*samples, random_state=1) for _ in range(2))
    assert first.to_dict() == second.to_dict()
    assert (first.reject, first.pairs) == (False, ())
    assert "no copying shown" in repr(first)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ((100_000, 100_000, 100), "too many"),
        ((10, 600_000, 100), "too many"),
        ((20, 1000, 10), "could not reject"),
        ((20, 20, 0), "held_out"),
        ((20, 20, 20), "1 distinct row"),
    ],
)
def test_refusals(sizes, message):
    with pytest.raises(ValueError, match=message):
        copying_test(*(np.zeros((size, 1)) for size in sizes))


def test_a_single_number_is_no_sample():
    with pytest.raises(ValueError, match="generated has 1 sample"):
        copying_test(5, range(50), range(50))


def assert_level(rejections, alpha):
    assert sum(rejections) <= stats.binom.ppf(0.999, len(rejections), alpha)


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(60, 60), (110, 10), (10, 110)])
@pytest.mark.parametrize("kind", ["continuous", "discrete", "repeated"])
def test_level_when_the_generator_copies_real_rows_without_preference(rng, kind, sizes):
    """Every row is then a suspect, so the permutations alone must keep the level."""
    rejections = []
    for seed in range(100):
        real = rng.normal(size=(120, 3))
        if kind == "discrete":
            real = real.round()
        elif kind == "repeated":
            real = real[rng.integers(50, size=120)]
        generated = real[rng.geometric(0.04, 100) % 120]  # some rows are copied often
        real = rng.permutation(real)
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            result = copying_test(
                generated,
                real[: sizes[0]],
                real[sizes[0] :],
                alpha=0.2,
                random_state=seed,
            )
        rejections.append(result.reject)
    assert_level(rejections, 0.2)


@pytest.mark.slow
@pytest.mark.parametrize("width", [2, 5, 10])
def test_a_mixture_that_was_fitted_to_train_is_not_taken_to_copy(rng, width):
    rejections = []
    for seed in range(40):
        train, held_out = rng.normal(size=(2, 300, width))
        generated = GaussianMixture(5, random_state=seed).fit(train).sample(300)[0]
        rejections.append(
            copying_test(generated, train, held_out, random_state=seed).reject
        )
    assert_level(rejections, 0.05)
