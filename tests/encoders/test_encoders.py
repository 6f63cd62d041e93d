"""Whatever module or transformer people bring."""

import copy
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.decomposition import PCA, KernelPCA
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from torch import nn

from sklearn_encmmd import Autoencoder, explain_difference, two_sample_test

from .. import oracles
from ..oracles import make, mlp


class Wrapped(nn.Module):
    def __init__(self, function, inner=None):
        super().__init__()
        self.function, self.inner = function, inner or mlp()

    def forward(self, rows):
        return self.function(self.inner, rows)


def recurrent(layer):
    return Wrapped(
        lambda f, x: f(x.reshape(-1, 3, 2))[0][:, -1], layer(2, 4, batch_first=True)
    )


def attention(batch_first=True):
    layer = nn.TransformerEncoderLayer(
        3, 1, 8, activation="gelu", batch_first=batch_first
    )
    return nn.Sequential(nn.Unflatten(1, (2, 3)), layer)


MODULES = {
    "mlp": mlp,
    "float64": lambda: mlp().double(),
    "half": lambda: mlp().half(),
    "bfloat16": lambda: mlp().bfloat16(),
    "no weights": nn.Tanh,
    "training mode": lambda: nn.Sequential(
        nn.BatchNorm1d(6), nn.Dropout(), mlp()
    ).train(),
    "in place": lambda: nn.Sequential(nn.ELU(inplace=True), mlp()),
    "feature map": lambda: nn.Sequential(nn.Unflatten(1, (1, 6)), nn.Conv1d(1, 2, 3)),
    "gru": lambda: recurrent(nn.GRU),
    "lstm": lambda: recurrent(nn.LSTM),
    "attention": attention,
}


@pytest.mark.parametrize("build", MODULES.values(), ids=MODULES)
def test_modules_give_right_jacobians_and_are_left_alone(build, data):
    module, (reference, X, Y) = build(), (part.astype(np.float32) for part in data)
    before, arrays = copy.deepcopy(module), copy.deepcopy((reference, X, Y))
    for kind in "encoder", "anisotropic":
        test = make(kind, encoder=module, n_references=8).fit(reference)
        assert_allclose(
            test.test(X, Y).statistic, oracles.statistic(test, X, Y), rtol=1e-4
        )
    expected = [
        oracles.finite_differences(module, r.astype(float)) for r in test.references_
    ]
    assert_allclose(test.jacobians_, expected, atol=1e-4)

    torch.testing.assert_close(module.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert all(layer.training for layer in module.modules())
    assert all(p.requires_grad and p.grad is None for p in module.parameters())
    for after, original in zip((reference, X, Y), arrays, strict=True):
        assert_array_equal(after, original)


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize(
    "encoder", [mlp(), Autoencoder(2, max_epochs=1)], ids=["given", "trained"]
)
def test_fit_works_where_the_caller_turned_gradients_off(context, encoder, data):
    test = make("anisotropic", encoder=encoder)
    with context():
        inside = clone(test).fit(data[0])
    assert_array_equal(inside.jacobians_, test.fit(data[0]).jacobians_)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (Wrapped(lambda f, x: nn.functional.dropout(f(x))), "random in eval mode"),
        (Wrapped(lambda f, x: f(x - x.mean(0))), "couples rows"),
        (nn.BatchNorm1d(6, track_running_stats=False), "couples rows"),
        (attention(batch_first=False), "couples rows"),
        (Wrapped(lambda f, x: (f(x), x)), "returns a tuple.*\n.*Wrap it"),
        (Wrapped(lambda f, x: {"a": f(x), "b": x}), "returns a dict.*\n.*Wrap it"),
        (Wrapped(lambda f, x: f(x).sum(0)), r"of shape \(3,\) for 5 rows"),
        (mlp(5), r"does not work on rows of shape \(6,\)"),
        (nn.LazyLinear(2), "lazy layers"),
        (
            Wrapped(lambda f, x: f(x).log()),
            "NaN or inf in the latent code of row 0 of ref",
        ),
    ],
)
def test_unusable_modules_are_explained(module, message, data):
    with pytest.raises(ValueError, match=message):
        make("encoder", encoder=module).fit(data[0])


@pytest.mark.parametrize(
    "function",
    [
        lambda f, x: f(x).detach(),
        lambda f, x: f(x.detach()),
        lambda f, x: torch.no_grad()(f)(x),
        lambda f, x: f(x.round()),
        lambda f, x: torch.from_numpy(x.numpy()),
    ],
)
def test_missing_gradients_are_an_error_only_where_needed(function, data):
    reference, X, Y = data
    with pytest.raises(ValueError, match="needs the encoder's Jacobians"):
        make("anisotropic", encoder=Wrapped(function)).fit(reference)
    for kind in "encoder", "aggregated":
        assert (
            make(kind, encoder=Wrapped(function)).fit(reference).test(X, Y + 2).reject
        )


def test_non_finite_codes_and_jacobians_name_the_row(data):
    reference, X, Y = (np.abs(part) for part in data)
    root = Wrapped(lambda _, x: x.sqrt())
    Y[[7, 20], 1] = -1
    with pytest.raises(ValueError, match="latent code of row 7 of Y"):
        make("encoder", encoder=root).fit(reference).test(X, Y)
    reference[[4, 9], 0] = 0
    with pytest.raises(ValueError, match="Jacobian of row 4 of reference"):
        make("anisotropic", encoder=root).fit(reference)


@pytest.mark.filterwarnings("ignore:.*to one point")
@pytest.mark.parametrize("kind", ["encoder", "gaussian"])
def test_a_test_that_a_collapsed_encoder_blinds_is_an_error(kind, data):
    test = make(kind, encoder=Wrapped(lambda f, x: f(0 * x))).fit(data[0])
    with pytest.raises(ValueError, match="to one point"):
        test.test(*data[1:])


def test_a_collapsed_encoder_beside_other_members_warns(data):
    test = make("aggregated", encoder=Wrapped(lambda f, x: f(0 * x)))
    with pytest.warns(UserWarning, match="to one point"):
        assert test.fit(data[0]).test(data[1], data[2] + 2).reject


@pytest.mark.filterwarnings("ignore:.*to one point")
def test_an_encoder_that_saturates_on_the_samples_is_an_error(data):
    test = make("encoder", encoder=nn.Hardtanh()).fit(data[0])
    with pytest.raises(ValueError, match="all of the rows to one point"):
        test.test(data[1] + 10, data[2] + 12)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_module_that_defeats_deepcopy_can_be_cloned_and_pickled(data):
    test = make("anisotropic", encoder=nn.utils.weight_norm(nn.Linear(6, 2)))
    restored = pickle.loads(pickle.dumps(clone(test).fit(data[0])))
    assert_array_equal(restored.jacobians_, test.fit(data[0]).jacobians_)


def test_each_row_is_encoded_once_and_never_by_the_anisotropic_test(data):
    counts = []
    module = Wrapped(lambda f, x: (counts.append(len(x)), f(x))[1])
    for kind, expected in {
        "encoder": 55,
        "gaussian": 55,
        "aggregated": 55,
        "anisotropic": 0,
    }.items():
        test = make(kind, encoder=module).fit(data[0])
        counts.clear()
        test.test(*data[1:])
        assert sum(counts) == expected


@pytest.mark.parametrize("call", [two_sample_test, explain_difference])
@pytest.mark.parametrize(
    ("kind", "n"), [*((kind, 60) for kind in oracles.ALL), ("encoder", 2500)]
)
def test_a_whole_call_takes_about_one_forward_pass_a_row(call, kind, n, rng):
    counts = []

    def count(layers, rows):
        counts.append(0 if rows.requires_grad else len(rows))  # Jacobians are apart
        return layers(rows)

    layers = nn.Sequential(nn.Conv2d(3, 2, 3, 2), nn.Tanh())
    X, Y = rng.random((2, n, 3, 6, 6))
    call(X, Y, make(kind, encoder=Wrapped(count, layers), n_jobs=2))
    assert 2 * n <= sum(counts) <= 1.1 * 2 * n


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    "convert",
    [
        lambda module: torch.jit.script(module),
        lambda module: torch.jit.trace(module, torch.ones(2, 6)),
        lambda module: torch.compile(module),
        lambda module: nn.Sequential(torch.compile(module)),
        lambda module: torch.export.export(
            module, (torch.ones(4, 6),), dynamic_shapes=[{0: torch.export.Dim.AUTO}]
        ).module(),
        lambda module: lambda rows: module(rows),
        lambda module: module.forward,
    ],
    ids=["script", "trace", "compile", "compiled part", "export", "function", "method"],
)
def test_any_form_of_a_module_gives_its_result(convert, data):
    for kind in "encoder", "anisotropic":
        expected = two_sample_test(*data[1:], make(kind)).statistic
        result = two_sample_test(*data[1:], make(kind, encoder=convert(mlp())))
        assert result.statistic == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    "function", [np.tanh, lambda rows: np.c_[rows.astype(float), np.sum(rows, axis=1)]]
)
def test_a_function_of_arrays_is_an_encoder(function, data):
    expected = two_sample_test(*map(function, data[1:]), make("gaussian")).statistic
    result = two_sample_test(*data[1:], make("gaussian", encoder=function))
    assert result.statistic == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    "encoder",
    ["passthrough", PCA(3), make_pipeline(StandardScaler(), PCA(2, whiten=True))],
)
def test_for_a_linear_encoder_the_two_kernels_agree(encoder, data):
    tests = [
        make(kind, encoder=encoder).fit(data[0]) for kind in ("encoder", "anisotropic")
    ]
    assert_allclose(*(test.transform(data[1]) for test in tests), rtol=1e-5)


def test_transformers_have_exact_jacobians(digits):
    images = digits[0][:100]
    pca = make("anisotropic", encoder=PCA(3), n_references=4).fit(images)
    assert_allclose(pca.jacobians_, [pca.encoder_.components_] * 4, atol=1e-9)
    autoencoder = Autoencoder(3, max_epochs=2, random_state=0).fit(images)
    test = make(
        "anisotropic", encoder=FrozenEstimator(autoencoder), n_references=4
    ).fit(images)
    expected = [
        oracles.finite_differences(autoencoder.encoder_, r) for r in test.references_
    ]
    assert_allclose(test.jacobians_, expected, atol=1e-6)


@pytest.mark.parametrize(
    "encoder", [KernelPCA(2, kernel="rbf"), FunctionTransformer(np.abs)]
)
def test_nonlinear_transformers_have_none(encoder, data):
    with pytest.raises(ValueError, match=r"not\s+linear"):
        make("anisotropic", encoder=encoder).fit(data[0])


@pytest.mark.parametrize("channels", [1, 3])
def test_images_reach_a_convolution_in_any_layout(channels, rng):
    module = nn.Sequential(nn.Conv2d(channels, 2, 3, 2), nn.Tanh())
    images = rng.random((3, 20, channels, 8, 8))
    layouts = [images, images.transpose(0, 1, 3, 4, 2), images.reshape(3, 20, -1)]
    layouts += [images[:, :, 0]] * (channels == 1)
    for kind in "encoder", "anisotropic":
        results = [make(kind, encoder=module).fit(r).test(X, Y) for r, X, Y in layouts]
        assert_allclose([r.statistic for r in results], results[0].statistic, rtol=1e-4)


def test_jacobians_larger_than_memory_are_refused_at_once():
    with pytest.raises(MemoryError, match=r"GB.*n_references"):
        make("anisotropic", encoder=nn.Tanh()).fit(np.ones((4, 10**6), np.float32))


def test_token_ids_reach_an_embedding(rng):
    X, Y = rng.integers(20, size=(2, 40, 5))
    for kind in "encoder", "aggregated":
        assert (
            make(kind, encoder=nn.Embedding(20, 3))
            .fit(np.r_[X, Y // 3])
            .test(X, Y // 3)
            .reject
        )
