"""These run on a real GPU where there is one, and on the one of simulated_gpu.py."""

import io
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.utils import backend_registration

import sklearn_encmmd as mmd

from ..models import WORDS, image_model, sentence_model, sentences, text_model
from ..oracles import ALL, make, mlp


@pytest.fixture
def gpu():
    for kind in "simulated", "cuda", "mps":
        if hasattr(torch, kind) and getattr(torch, kind).is_available():
            return f"{kind}:0"
    return pytest.skip("needs a GPU")


@pytest.mark.slow
@pytest.mark.skipif(
    not hasattr(backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="this torch cannot simulate a device",
)
@pytest.mark.parametrize("rules", ["cuda", "mps"])
def test_the_others_pass_on_a_simulated_device(rules):
    command = [sys.executable, "-m", "tests.simulated_gpu", rules, "-q", "--tb=short"]
    root = Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout


def through_pickle(value):
    """Pickle and unpickle a value, which must hold no tensor that is on a GPU."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, part):
            assert not torch.is_tensor(part) or part.is_cpu

    Pickler(file := io.BytesIO()).dump(value)
    return pickle.loads(file.getvalue())


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("size", [300, 2100])
def test_the_gpu_agrees_with_the_cpu_even_with_tf32_on(kind, size, gpu, rng):
    reference, X, Y = rng.normal(size=(3, size, 6))
    expected = make(kind).fit(reference).test(X, Y)
    torch.set_float32_matmul_precision("high")
    try:
        result = make(kind, device=gpu).fit(reference).test(X, Y)
    finally:
        torch.set_float32_matmul_precision("highest")
    assert result.pvalue == pytest.approx(expected.pvalue, abs=0.005)
    assert_allclose(
        result.statistic, expected.statistic, rtol=1e-2 if result.members else 1e-4
    )


@pytest.mark.parametrize("kind", ["encoder", "anisotropic"])
@pytest.mark.parametrize("shape", [(6,), (130,), (4, 4)], ids=str)
def test_automatic_bandwidths_and_the_loss_agree_with_the_cpu(kind, shape, gpu, rng):
    reference, X, Y = np.float32(rng.normal(size=(3, 80, *shape)))
    test = make(kind, int(np.prod(shape)), bandwidth="auto")
    expected = test.fit(reference).test(X, Y)
    result = test.set_params(device=gpu).fit(reference).test(X, Y)
    assert result.pvalue == pytest.approx(expected.pvalue, abs=0.01)
    x, y = torch.tensor(X).to(gpu), torch.tensor(Y).to(gpu).requires_grad_()
    value = test.as_loss().to(gpu)(x, y)
    value.backward()
    assert value.item() == pytest.approx(expected.members[0].statistic, rel=1e-3)
    assert y.grad.cpu().any()


@pytest.mark.parametrize("kind", ALL)
def test_an_estimator_fitted_on_the_gpu_loads_on_a_cpu(kind, gpu, digits, tmp_path):
    reference, X, Y = digits[0][:300].reshape(3, 100, 8, 8)
    encoder = mmd.Autoencoder(max_epochs=2, device=gpu)
    test = make(kind, encoder=None if kind == "aggregated" else encoder, device=gpu)
    expected = test.fit(reference).test(X, Y)
    mmd.save(test, tmp_path / "saved")
    for loaded in through_pickle(test), mmd.load(tmp_path / "saved"):
        result = loaded.set_params(device="cpu").test(X, Y)
        assert result.pvalue == pytest.approx(expected.pvalue, abs=0.02)


@pytest.mark.parametrize("kind", [*ALL, "table", "images"])
def test_an_explanation_needs_no_gpu_once_it_is_made(kind, gpu, rng, monkeypatch):
    X, Y = rng.normal(size=(2, 100, 36)) + [[[0]], [[0.5]]]
    if kind == "table":
        X, Y = (pd.DataFrame({"a": x[:, 0], "b": x[:, 1] > 0}) for x in (X, Y + 1))
    if kind == "images":
        X, Y = X.reshape(-1, 6, 6), Y.reshape(-1, 6, 6)
    test = make(kind if kind in ALL else "aggregated", 36, device=gpu)
    if kind == "encoder":
        test.encoder.to(gpu)
    found = through_pickle(mmd.explain_difference(X, Y, test))
    for backend in torch.cuda, torch.mps:
        monkeypatch.setattr(backend, "device_count", lambda: 0)
    assert_allclose(
        found.witness(Y), found.witness_y, rtol=1e-2, atol=1e-2 * found.witness_y.std()
    )


def test_monitoring(gpu, digits):
    X, Y = digits[0][:300], digits[0][300:600, ::-1]
    monitor = mmd.DriftMonitor(make("aggregated", device=gpu), random_state=0).fit(X)
    assert through_pickle(monitor).update(Y).alarm


def test_rows_labels_and_groups_may_be_on_the_gpu(gpu, data):
    rows, labels = mmd.stack_samples(*data[1:], random_state=0)
    arrays = rows.astype(np.float32), labels, np.arange(len(rows))
    tensors = [torch.from_numpy(own).to(gpu) for own in arrays]
    found, expected = (
        make("gaussian").fit(*own[:2]).score(*own) for own in (tensors, arrays)
    )
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("module_on_gpu", [False, True])
@pytest.mark.parametrize("test_on_gpu", [False, True])
def test_a_module_may_be_on_any_device(test_on_gpu, module_on_gpu, wrapped, gpu, data):
    module = mlp().to(gpu if module_on_gpu else "cpu")
    encoder = (lambda rows: module(rows)) if wrapped else module
    for kind in "encoder", "anisotropic":
        test = make(kind, encoder=encoder, device=gpu if test_on_gpu else None)
        result, expected = (t.fit(data[0]).test(*data[1:]) for t in (test, make(kind)))
        assert result.statistic == pytest.approx(expected.statistic, rel=1e-4)
    assert module[0].weight.is_cpu != module_on_gpu


def test_tf32_convolutions_are_not_taken_for_coupled_rows(gpu, rng):
    # The images differ little beside what they share, so rounding shows in their codes.
    X, Y = (1 + 0.05 * rng.normal(size=(2, 40, 3, 8, 8))).astype(np.float32)
    module = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 4, 3))
    test = make("encoder", encoder=module, device=gpu)
    assert mmd.two_sample_test(X, Y + 0.05, test).reject
    module.append(nn.BatchNorm2d(4, track_running_stats=False))
    with pytest.raises(ValueError, match="couples rows"):
        mmd.two_sample_test(X, Y, test)


@pytest.mark.parametrize(
    ("build", "kind"),
    [
        (text_model, "aggregated"),
        (sentence_model, "encoder"),
        (image_model, "anisotropic"),
    ],
)
def test_pretrained_models(build, kind, gpu, rng, tmp_path):
    X, Y = sentences(rng, 32), sentences(rng, 32, WORDS[6:])
    if build is image_model:
        X, Y = rng.random((2, 32, 8, 8, 3)) ** np.reshape([1, 3], (2, 1, 1, 1, 1))
    encoder = mmd.PretrainedEncoder(build(tmp_path))
    expected = mmd.two_sample_test(X, Y, make(kind, encoder=encoder))
    found = mmd.explain_difference(X, Y, make(kind, encoder=encoder, device=gpu))
    result = through_pickle(found).result
    assert result.statistic == pytest.approx(expected.statistic, rel=1e-2)


def test_a_default_device_and_deterministic_algorithms(gpu, data):
    expected = make("gaussian").fit(data[0]).test(*data[1:])
    torch.use_deterministic_algorithms(True)
    try:
        with torch.device(gpu):
            result = make("gaussian", device=gpu).fit(data[0]).test(*data[1:])
    finally:
        torch.use_deterministic_algorithms(False)
    assert result.statistic == pytest.approx(expected.statistic, rel=1e-4)
