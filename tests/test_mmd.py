"""The thesis as functions of tensors, and a fitted test as a loss."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import QuantileTransformer
from torch import nn

from sklearn_encmmd import Autoencoder, mmd

from .oracles import (
    affinities,
    assert_uniform,
    finite_differences,
    make,
    mlp,
    simulate,
    statistic,
)

KINDS = ["encoder", "anisotropic"]


def test_the_affinities_and_algorithm_1_are_their_formulas(data):
    reference, X, Y = data
    points, x, y = map(torch.from_numpy, data)
    module = mlp().double().requires_grad_(False)
    jacobians = torch.tensor(
        np.array([finite_differences(module, r) for r in reference])
    )
    functions = {
        "encoder": lambda z: mmd.encoder_affinities(module(z), module(points), 0.4),
        "anisotropic": lambda z: mmd.anisotropic_affinities(z, points, jacobians, 0.4),
    }
    for kind, function in functions.items():
        test = make(kind, bandwidth=0.4).fit(reference)
        assert_allclose(function(x), affinities(test, X), rtol=1e-6)
        found = mmd.empirical_mmd(function(x), function(y))
        assert float(found) == pytest.approx(statistic(test, X, Y), rel=1e-6)


def test_affinities_take_images_far_from_the_origin_and_a_bandwidth_for_each_point():
    rows, points = (1e4 + torch.randn(count, 2, 3) for count in (9, 4))
    sigmas, identity = torch.tensor([1.0, 2, 3, 4]), torch.eye(6).reshape(6, 2, 3)
    squares = cdist(rows.flatten(1).double(), points.flatten(1).double()) ** 2
    expected = np.exp(-squares / (2 * sigmas.numpy() ** 2))
    for found in (
        mmd.encoder_affinities(rows.flatten(1), points.flatten(1), sigmas),
        mmd.anisotropic_affinities(rows, points, identity.expand(4, 6, 2, 3), sigmas),
    ):
        assert_allclose(found, expected, rtol=1e-4)


def test_gradients_to_every_argument_match_finite_differences():
    def both(x, y, points, jacobians, sigma):
        return (
            mmd.empirical_mmd(
                *(mmd.encoder_affinities(z, points, sigma) for z in (x, y))
            ),
            mmd.empirical_mmd(
                *(
                    mmd.anisotropic_affinities(z, points, jacobians, sigma)
                    for z in (x, y)
                )
            ),
        )

    inputs = [torch.randn(shape) for shape in [(5, 3), (4, 3), (6, 3), (6, 2, 3)]]
    inputs = [own.double().requires_grad_() for own in (*inputs, torch.tensor(1.5))]
    assert torch.autograd.gradcheck(both, inputs, atol=1e-8)


def test_algorithm_2_approaches_the_share_of_all_splits(rng):
    values = rng.random((8, 3)) + 0.25 * (np.arange(8) < 3)[:, None]
    gaps = [
        values[list(x)].mean(0) - np.delete(values, x, 0).mean(0)
        for x in itertools.combinations(range(8), 3)
    ]
    statistics = np.square(gaps).mean(1)
    x, y = torch.from_numpy(values).split([3, 5])
    found = mmd.permutation_test(x, y, 9999, torch.Generator().manual_seed(0))
    assert found == pytest.approx(np.mean(statistics >= statistics[0]), abs=0.015)
    assert mmd.permutation_test(torch.full((7, 2), 0.3), torch.full((4, 2), 0.3)) == 1


@pytest.mark.slow
def test_the_level_of_algorithm_2():
    def trial(rng, seed):
        x, y = torch.from_numpy(rng.random((25, 4))).split([7, 18])
        return mmd.permutation_test(x, y, 99, torch.Generator().manual_seed(seed))

    assert_uniform(simulate(trial, 500))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (torch.ones(4, 2), "same reference points"),
        (torch.ones(0, 3), "same reference points"),
        (torch.full((4, 3), torch.nan), "NaN"),
    ],
)
def test_bad_affinities(y, message):
    for function in mmd.empirical_mmd, mmd.permutation_test:
        with pytest.raises(ValueError, match=message):
            function(torch.ones(5, 3), y)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bandwidth": 0.7, "mollifier": 1.5},
        {"encoder": "passthrough", "bandwidth_scale": 0.5},
        {"encoder": "standardize"},
        {"encoder": PCA(3)},
        {"encoder": torch.sin},
        {"encoder": Autoencoder(3, max_epochs=1)},
        {"encoder": None},
    ],
)
def test_the_loss_is_the_statistic_and_has_its_gradients(kind, options, data):
    reference, X, Y = data
    loss = make(kind, **{"bandwidth": "auto", **options}).fit(reference).as_loss()
    expected = make(kind, **options).fit(reference).test(X, Y).statistic
    x, y = torch.from_numpy(X), torch.from_numpy(Y)
    for dtype in torch.float32, torch.float64:
        assert float(loss(x.to(dtype), y.to(dtype))) == pytest.approx(
            expected, rel=1e-3
        )
    inputs = [own[:2].clone().requires_grad_() for own in (x, y)]
    assert torch.autograd.gradcheck(loss.double(), inputs, atol=1e-8)


def test_the_loss_of_local_pca(data):
    test = make("anisotropic", covariance="local_pca").fit(data[0])
    found = test.as_loss()(*map(torch.from_numpy, data[1:]))
    assert float(found) == pytest.approx(test.test(*data[1:]).statistic, rel=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_a_generator_learns_and_the_encoder_does_not(kind, rng):
    module = nn.Sequential(
        nn.Conv2d(1, 4, 2),
        nn.BatchNorm2d(4),
        nn.Dropout(),
        nn.Flatten(),
        nn.Linear(36, 8),
    )
    reference, real = torch.from_numpy(np.float32(rng.normal(1, 0.5, (2, 200, 4, 4))))
    test = make(kind, encoder=module, bandwidth="auto").fit(reference)
    with torch.inference_mode():
        before, loss = test.transform(real), test.as_loss()
    model = nn.ModuleList([generator := nn.Conv1d(4, 4, 1), loss]).train()
    optimiser, noise = (
        torch.optim.Adam(model.parameters(), 0.03),
        torch.randn(200, 4, 4),
    )
    first = loss(real, generator(noise)).item()
    for _ in range(100):
        optimiser.zero_grad()
        loss(real, generator(noise)).backward()
        optimiser.step()
    assert loss(real, generator(noise)).item() < first / 20
    assert loss(real, real).item() < 1e-12
    loss.double()
    assert np.array_equal(test.transform(real), before)


def test_what_cannot_be_a_loss(data):
    frame = pd.DataFrame({"size": data[0][:, 0], "colour": ["red", "blue"] * 20})
    for options, reference, message in [
        ({"bandwidth": "multiscale"}, data[0], "single kernel"),
        ({"encoder": QuantileTransformer(n_quantiles=9)}, data[0], "has none"),
        ({"encoder": lambda rows: rows.detach().sin()}, data[0], "has none"),
        ({"encoder": None}, frame, "categories"),
        ({"encoder": TfidfVectorizer()}, ["red fox", "blue sky", "red sky"], "text"),
    ]:
        with pytest.raises(ValueError, match=message):
            make("encoder", **options).fit(reference).as_loss()
    with pytest.raises(ValueError, match="y must be a batch of rows with 6 values"):
        make("encoder").fit(data[0]).as_loss()(torch.ones(3, 6), torch.ones(3, 5))
