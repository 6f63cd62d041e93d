import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from torch import nn

from sklearn_encmmd import Autoencoder, load, save, two_sample_test


def brief(**params):
    return Autoencoder(
        **{"n_components": 3, "max_epochs": 2, "random_state": 0} | params
    )


def test_28_by_28_gets_the_thesis_network(rng):
    fitted = brief(n_components=6).fit(rng.random((8, 28, 28)))
    encoder, decoder = (
        [tuple(p.shape) for name, p in network.named_parameters() if "weight" in name]
        for network in (fitted.encoder_, fitted.decoder_)
    )
    assert encoder == [
        (8, 1, 3, 3),
        (16, 8, 3, 3),
        (32, 16, 3, 3),
        (128, 288),
        (6, 128),
    ]
    assert decoder == [
        (128, 6),
        (288, 128),
        (32, 16, 3, 3),
        (16, 8, 3, 3),
        (8, 1, 3, 3),
    ]
    assert isinstance(fitted.decoder_[-1], nn.Sigmoid)


@pytest.mark.parametrize(
    "shape",
    [
        (5,),
        (1, 1),
        (2, 9),
        (8, 8),
        (13, 30),
        (3, 32, 32),
        (17, 17, 3),
        (1, 70, 45),
        (2, 2, 2, 2),
    ],
)
def test_any_shape_makes_the_round_trip(shape, rng):
    rows = rng.random((6, *shape))
    fitted = brief().fit(rows)
    assert fitted.inverse_transform(fitted.transform(rows)).shape == rows.shape


def test_flat_and_channels_last_images_give_the_same_codes(rng):
    images = rng.random((20, 3, 9, 9))
    expected = brief().fit_transform(images)
    assert_allclose(
        brief().fit_transform(images.transpose(0, 2, 3, 1)), expected, atol=1e-4
    )
    assert_array_equal(
        brief(image_shape=(3, 9, 9)).fit_transform(images.reshape(20, -1)), expected
    )


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.slow
def test_it_reconstructs_digits_better_than_pca(flat, digits):
    rows = digits[0].reshape(-1, 64)
    pca = PCA(4).fit(rows[:1500])
    linear = np.mean(
        (pca.inverse_transform(pca.transform(rows[1500:])) - rows[1500:]) ** 2
    )
    fitted = brief(n_components=4, max_epochs=40, image_shape=None if flat else (8, 8))
    fitted.fit(rows[:1500])
    restored = fitted.inverse_transform(fitted.transform(rows[1500:]))
    assert_allclose(-fitted.score(rows[1500:]), np.mean((restored - rows[1500:]) ** 2))
    assert -fitted.score(rows[1500:]) < linear
    assert fitted.loss_curve_[-1] < fitted.loss_curve_[0]


@pytest.mark.parametrize("shape", [(6,), (4, 4)])
@pytest.mark.parametrize(
    ("scale", "offset"), [(255, 0), (1e-20, 0), (1e20, 0), (1, 1e8)]
)
def test_units_do_not_matter(shape, scale, offset, rng):
    rows = rng.random((50, *shape))
    moved = brief().fit_transform(rows * scale + offset)
    assert_allclose(moved, brief().fit_transform(rows), atol=1e-3)


def test_early_stopping_keeps_the_best_weights(rng):
    noise = rng.normal(size=(60, 30))
    stopped = brief(max_epochs=200, n_iter_no_change=3).fit(noise)
    best = int(np.argmin(stopped.validation_loss_curve_))
    assert stopped.n_iter_ == len(stopped.loss_curve_) == best + 4
    assert_array_equal(
        stopped.transform(noise), brief(max_epochs=best + 1).fit_transform(noise)
    )


@pytest.mark.parametrize("with_tqdm", [True, False])
def test_progress_is_shown_only_if_verbose(with_tqdm, data, capsys, monkeypatch):
    if not with_tqdm:
        monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    brief().fit(data[0])
    assert capsys.readouterr() == ("", "")
    brief(verbose=1).fit(data[0])
    report = capsys.readouterr().err
    assert all(word in report for word in ("Training", "2/2", "loss"))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"image_shape": (3, 3)}, "image_shape"),
        ({"image_shape": 6}, "image_shape"),
        ({"n_components": 0}, "n_components"),
        ({"learning_rate": 1e30, "max_epochs": 9}, "diverged"),
    ],
)
def test_errors(params, message, data):
    with pytest.raises(ValueError, match=message):
        brief(**params).fit(data[0])


def test_downscale_is_the_same_as_training_on_the_means_of_blocks(rng, tmp_path):
    small = rng.random((40, 6, 5, 3))
    large = small.repeat(3, 1).repeat(3, 2)[:, :-1]
    first, second = (
        Autoencoder(4, downscale=factor, max_epochs=2, random_state=0).fit(images)
        for factor, images in ((1, small), (3, large))
    )
    save(second, tmp_path / "saved")
    codes = load(tmp_path / "saved").transform(large)
    assert_allclose(codes, first.transform(small), atol=1e-4)
    decoded = first.inverse_transform(codes).repeat(3, 1).repeat(3, 2)[:, :-1]
    assert_allclose(second.inverse_transform(codes), decoded, atol=1e-4)
    with pytest.raises(ValueError, match="downscale needs images"):
        second.fit(small.reshape(40, -1))


def test_the_default_test_still_sees_single_pixels_of_large_images(rng):
    X, Y = (0.3 + 0.4 * rng.random((2, 30, 33, 33))).repeat(4, 2).repeat(4, 3)
    Y[np.arange(30), *rng.integers(132, size=(2, 30))] = 1
    result = two_sample_test(X, Y, random_state=0)
    assert result.reject
    assert "means of 3 × 3 pixels" in repr(result).replace("\n   ", "")
