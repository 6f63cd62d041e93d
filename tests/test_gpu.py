import pickle

import pytest
import torch
from numpy.testing import assert_allclose

from sklearn_encmmd import DriftMonitor, explain_difference, load, save

from .oracles import ALL, make, mlp

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@cuda
@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("size", [300, 3000])
def test_the_gpu_agrees_with_the_cpu_even_with_tf32_on(kind, size, rng):
    reference, X, Y = rng.normal(size=(3, size, 6))
    expected = make(kind).fit(reference).test(X, Y)
    torch.set_float32_matmul_precision("high")
    try:
        result = make(kind, device="cuda").fit(reference).test(X, Y)
    finally:
        torch.set_float32_matmul_precision("highest")
    assert result.pvalue == pytest.approx(expected.pvalue, abs=0.005)
    assert_allclose(
        result.statistic, expected.statistic, rtol=1e-2 if result.members else 1e-4
    )


@cuda
@pytest.mark.parametrize("kind", ALL)
def test_an_estimator_fitted_on_the_gpu_loads_on_a_cpu(kind, digits, tmp_path):
    reference, X, Y = digits[0][:300].reshape(3, 100, 8, 8)
    test = make(kind, encoder=None, device="cuda").fit(reference)
    assert b"cuda:" not in pickle.dumps(test)
    save(test, tmp_path / "saved")
    result = load(tmp_path / "saved").set_params(device="cpu").test(X, Y)
    assert result.pvalue == pytest.approx(test.test(X, Y).pvalue, abs=0.02)


@cuda
def test_explaining_and_monitoring(digits):
    X, Y = digits[0][:300], digits[0][300:600, ::-1]
    test = make("aggregated", device="cuda")
    assert explain_difference(X, Y, test).result.reject
    assert DriftMonitor(test, random_state=0).fit(X).update(Y).alarm


@cuda
@pytest.mark.parametrize("device", [None, "cuda"])
def test_a_module_that_is_already_on_the_gpu(device, data):
    module = mlp().cuda()
    result = (
        make("anisotropic", encoder=module, device=device).fit(data[0]).test(*data[1:])
    )
    expected = make("anisotropic").fit(data[0]).test(*data[1:])
    assert result.statistic == pytest.approx(expected.statistic, rel=1e-4)
    assert module[0].weight.is_cuda


@cuda
def test_a_default_device_and_deterministic_algorithms(data):
    expected = make("gaussian").fit(data[0]).test(*data[1:])
    torch.use_deterministic_algorithms(True)
    try:
        with torch.device("cuda"):
            result = make("gaussian", device="cuda").fit(data[0]).test(*data[1:])
    finally:
        torch.use_deterministic_algorithms(False)
    assert result.statistic == pytest.approx(expected.statistic, rel=1e-4)


@pytest.mark.skipif(not torch.mps.is_available(), reason="needs Apple's GPU")
@pytest.mark.parametrize("kind", ALL)
def test_networks_run_on_mps(kind, data, digits):
    result = make(kind, device="mps").fit(data[0]).test(*data[1:])
    expected = make(kind).fit(data[0]).test(*data[1:])
    assert result.pvalue == pytest.approx(expected.pvalue, abs=0.01)
    X, Y = digits[0][:200], digits[0][200:400, ::-1]
    assert explain_difference(
        X, Y, make(kind, encoder=None, device="mps")
    ).result.reject
