import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import ndimage
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV

from sklearn_encmmd import (
    Autoencoder,
    ViewMMDTest,
    explain_difference,
    stack_samples,
    two_sample_test,
)
from sklearn_encmmd._data.schema import ImageLayout
from sklearn_encmmd._engine.pool import Chunk
from sklearn_encmmd._run.runner import answer

from ..oracles import make


def pair(**params):
    members = [("wide", make("gaussian")), ("narrow", make("encoder", bandwidth=0.2))]
    return make("aggregated", tests=members, **params)


def strongest(result):
    return [m.name for m in result.members if m.adjusted_pvalue <= 0.01]


def test_members_are_evaluated_on_one_set_of_splits(data):
    reference, X, Y = data
    result = pair().fit(reference).test(X, Y)
    for member, (_, test) in zip(result.members, pair().tests, strict=True):
        alone = test.fit(reference).test(X, Y)
        assert_allclose(member.statistic, alone.statistic, rtol=1e-5)
        assert alone.pvalue == member.pvalue <= member.adjusted_pvalue
    assert result.pvalue == min(member.adjusted_pvalue for member in result.members)


def test_copies_of_a_member_cost_nothing(data):
    copies = make("aggregated", tests=[(str(i), make("gaussian")) for i in range(5)])
    together, alone = (
        t.fit(data[0]).test(*data[1:]) for t in (copies, make("gaussian"))
    )
    assert together.pvalue == pytest.approx(alone.pvalue, abs=0.002)


def test_weights_share_alpha(data):
    result = pair(weights=[1, 1e-9]).fit(data[0]).test(*data[1:])
    assert result.pvalue == pytest.approx(result.members[0].pvalue, abs=0.002)
    assert result.members[1].adjusted_pvalue == 1


def test_members_parameters_can_be_searched(rng):
    X, Y = rng.normal(size=(2, 100, 6))
    grid = {"wide__bandwidth": [1e4, 2], "narrow": [make("gaussian", bandwidth=1e5)]}
    search = GridSearchCV(pair(), grid, cv=2).fit(*stack_samples(X, 2 * Y))
    assert search.best_estimator_.named_tests_.wide.bandwidth_ == 2
    assert search.best_estimator_.named_tests_.narrow.bandwidth_ == 1e5


def test_members_share_one_encoder_and_remember_the_reference(data):
    members = [(kind, make(kind, encoder=None)) for kind in ("encoder", "anisotropic")]
    test = make("aggregated", tests=members, encoder=PCA(2)).fit(data[0])
    assert all(
        member.encoder_ is test.encoder_ for member in test.named_tests_.values()
    )
    assert clone(test).tests[0][1].encoder is None
    with pytest.warns(UserWarning, match="refitted"):
        test.named_tests_.anisotropic.test(data[0], data[1])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"tests": []}, "pairs"),
        ({"tests": [make("gaussian")]}, "pairs"),
        ({"tests": [("a", PCA())]}, "pairs"),
        ({"tests": [("a", make("gaussian"))] * 2}, "unique"),
        ({"tests": [("a", make("gaussian", bandwidth=-1))]}, "bandwidth"),
        ({"tests": [("a", make("gaussian"))], "weights": [0]}, "weights"),
        ({"weights": [1, 2]}, "weights"),
        ({"calibration": "asymptotic"}, "single statistic"),
    ],
)
def test_bad_members(params, message, data):
    with pytest.raises(ValueError, match=message):
        make("aggregated", **params).fit(data[0])


@pytest.mark.parametrize(
    ("member", "change"),
    [
        ("ranks", lambda Y: Y + 0.25 * (-1) ** np.arange(8)),
        (
            "columns",
            lambda Y: np.c_[Y[:, :7], np.sign(Y[:, 7]) * np.abs(Y[:, 7]) ** 0.5],
        ),
        ("rows", lambda Y: 1.15 * Y),
        ("correlations", lambda Y: np.c_[Y[:, :7], 0.8 * Y[:, 7] + 0.6 * Y[:, 0]]),
        ("correlations", lambda Y: np.c_[Y[:, :7], Y[:, 7] + 0.6 * Y[:, 0] ** 2 - 0.6]),
        ("means", lambda Y: Y + 0.25 * (-1) ** np.arange(8)),
        ("shapes", lambda Y: Y + 0.1 * (Y**2 - 1)),
        (
            "neighbourhoods",
            lambda Y: np.where(np.arange(len(Y))[:, None] % 8, Y, 1 + Y / 4),
        ),
    ],
)
def test_each_table_member_sees_its_kind_of_change(member, change, rng):
    X, Y = rng.normal(size=(2, 400, 8))
    assert member in strongest(two_sample_test(X, change(Y), random_state=0))
    # So many rows are read in chunks.
    X, Y = rng.normal(size=(2, 2200, 8))
    assert (
        two_sample_test(X, change(Y), ViewMMDTest(member), random_state=0).pvalue
        == 0.001
    )


def test_imputing_each_sample_by_itself_is_found_and_named(rng):
    X, Y = (rng.normal(size=(n, 5)) for n in (400, 300))
    for rows in X, Y:
        rows[::20, 3] = rows[:, 3].mean()
    found = explain_difference(X, Y, random_state=0)
    assert "repeats" in strongest(found.result)
    assert (found.columns[0].name, found.columns[0].summary[:8]) == ("3", "equal to")


@pytest.mark.parametrize("kind", ["bits", "wide", "images"])
def test_no_member_magnifies_the_rounding_of_a_batch(kind, digits, rng):
    # A large pool is read sample by sample, so a batch's size goes with its label.
    distinct = {
        "bits": rng.integers(2, size=(3000, 12)).astype(float),
        "wide": rng.normal(size=(5, 40)),
        "images": digits[0][:6].astype(float),
    }[kind]
    rows = rng.choice(distinct, 4400)
    test = make("aggregated").fit(rows[:100])
    plan = answer(lambda run: run.plan, np.split(rows, [4200]), test, verify=False)
    flat = rows[:600].reshape(600, -1)
    for statistic in plan.leaves():
        whole, *parts = (
            statistic.readout.rotate(statistic.features(Chunk(part.copy())))
            for part in [flat, *np.split(flat[:60], [2, 5, 12, 27])]
        )
        error = statistic.readout((torch.cat(parts) - whole[:60]).double().square())
        typical = statistic.readout(whole.double().square()).mean(0)
        assert (error.mean(0) <= 1e-5 * typical).all(), statistic.names


@pytest.mark.parametrize("flat", [False, True])
def test_images_get_image_members(flat, digits):
    X, Y = digits[0][:150], ndimage.gaussian_filter(digits[0][150:300], (0, 0.3, 0.3))
    X, Y = (images.reshape(150, -1) if flat else images for images in (X, Y))
    test = make("aggregated").fit(np.r_[X, Y])
    assert isinstance(test.encoder_, Autoencoder)
    assert test.named_tests_.anisotropic.covariance == "jacobian"
    assert "summaries" in strongest(test.test(X, Y))


def test_flat_images_are_told_from_tables(rng):
    def guess(rows):
        return ImageLayout.guess(rows.reshape(50, -1).copy())

    smooth = ndimage.gaussian_filter(rng.normal(size=(50, 3, 12, 12)), (0, 0, 1, 1))
    assert guess(smooth) == ImageLayout(3, 12, 12)
    assert guess(smooth.transpose(0, 2, 3, 1)) == ImageLayout(
        3, 12, 12, channels_last=True
    )
    noise = rng.normal(size=(50, 144))
    for table in noise, noise + 3 * noise[:, :1], noise.cumsum(1), 0 * noise:
        assert guess(table) is None


def test_an_encoder_that_no_member_takes_warns(data):
    with pytest.warns(UserWarning, match="No member uses the encoder"):
        pair(encoder=PCA(2)).fit(data[0])
