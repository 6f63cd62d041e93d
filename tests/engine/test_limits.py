"""Devices, memory limits and settings that no machine could meet."""

import pytest
import torch

import sklearn_encmmd as mmd
from sklearn_encmmd import _memory
from sklearn_encmmd._run.learning import resources_of

from ..oracles import ALL, make


@pytest.mark.parametrize(
    ("estimator", "error", "message"),
    [
        (mmd.GaussianMMDTest(n_permutations=10**10), ValueError, "at most 100,000,000"),
        (mmd.GaussianMMDTest(bandwidth=1e300), ValueError, "too large.*'median'"),
        (make("anisotropic", bandwidth=[1, 1e300]), ValueError, "too large"),
        (make("encoder", encoder=mmd.Autoencoder(10**9)), MemoryError, "n_components"),
    ],
)
def test_absurd_settings_are_refused(estimator, error, message, data):
    with pytest.raises(error, match=message):
        mmd.two_sample_test(*data[1:], estimator)


def test_a_huge_n_permutations_still_lists_the_few_splits_of_small_samples(data):
    test = mmd.GaussianMMDTest(n_permutations=10**10)
    result = mmd.two_sample_test(data[1][:4], data[2][:4] + 9, test)
    assert result.pvalue == pytest.approx(2 / 70)


def test_a_containers_limit_is_respected(tmp_path, monkeypatch):
    limit = tmp_path / "memory.max"
    monkeypatch.setattr(_memory, "_LIMITS", [limit, tmp_path / "absent"])
    monkeypatch.setattr(_memory, "_main_memory", _memory._main_memory.__wrapped__)
    limit.write_text("max\n")
    assert _memory.usable_memory() > 4e8
    limit.write_text("400000000\n")
    assert resources_of(mmd.GaussianMMDTest()).memory == 1e8
    with pytest.raises(
        MemoryError, match=r"0\.3 GB, and this .* container has 0\.4 GB"
    ):
        _memory.refuse_if_too_large(3e8, "This", "")


def test_a_gpus_free_memory_is_respected(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (1e9, 80e9))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 3e9)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 2e9)
    with pytest.raises(MemoryError, match=r"cuda has only 2\.0 GB"):
        _memory.refuse_if_too_large(1.1e9, "This", "", torch.device("cuda"))


def test_mps_leaves_the_statistics_to_the_cpu(data, monkeypatch):
    monkeypatch.setattr(torch.mps, "device_count", lambda: 0)
    with pytest.raises(ValueError, match="sees 0 GPUs"):
        mmd.two_sample_test(*data[1:], device="mps")
    monkeypatch.setattr(torch.mps, "device_count", lambda: 1)
    on_mps, on_cpu = (
        mmd.two_sample_test(*data[1:], device=name, random_state=0)
        for name in ("mps", None)
    )
    assert on_mps.statistic == on_cpu.statistic


@pytest.mark.parametrize("kind", ALL)
def test_torchs_default_device_plays_no_part(kind, digits):
    X, Y = digits[0][:60].reshape(2, 30, 8, 8)
    encoder = mmd.Autoencoder(3, max_epochs=1, random_state=0)
    test = make(kind, encoder=encoder)
    expected = (
        mmd.explain_difference(X, Y, test).result.statistic,
        encoder.fit(X).score(Y),
    )
    with torch.device("meta"):  # where any tensor of ours would fail
        found = (
            mmd.explain_difference(X, Y, test).result.statistic,
            encoder.fit(X).score(Y),
        )
    assert found == expected
