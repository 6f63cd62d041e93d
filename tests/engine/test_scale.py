"""One seed gives one answer, however the work is stored, cut and spread."""

import os
import random
import signal
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from dask.distributed import Client, LocalCluster, get_worker
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from torch.utils.data import DataLoader, IterableDataset

from sklearn_encmmd import (
    AggregatedMMDTest,
    Autoencoder,
    DriftMonitor,
    _memory,
    explain_difference,
    power_curve,
    two_sample_test,
)
from sklearn_encmmd._engine import splits as permutation
from sklearn_encmmd._engine.devices import Resources
from sklearn_encmmd._engine.parallel import spread

from ..oracles import ALL, make, mlp, orders

every = pytest.mark.parametrize("kind", ALL)


def assert_same(result, expected):
    assert result.pvalue == expected.pvalue
    scale = np.abs(expected.null_distribution).mean()
    assert_allclose(
        result.null_distribution, expected.null_distribution, atol=1e-3 * scale
    )


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(0)
    return (
        rng.normal(size=(100, 6)),
        rng.normal(size=(2500, 6)),
        rng.normal(size=(2100, 6)),
    )


@every
@pytest.mark.parametrize("size", [300, 2500], ids=["whole", "streamed"])
@pytest.mark.slow
def test_jobs_backends_and_memory_do_not_change_the_answer(kind, size, large):
    X, Y = large[1][:size], large[2][:size]
    test = make(kind).fit(large[0])
    expected = test.test(X, Y)
    assert expected.calibration == ("binned" if size > 2048 else "permutation")
    for backend in "threading", "loky", "multiprocessing":
        with (
            joblib.parallel_config(backend),
            sklearn.config_context(working_memory=0.1),
        ):
            assert_same(test.set_params(n_jobs=2).test(X, Y), expected)


def test_threads_share_long_work(large, monkeypatch):
    threads, draw = set(), permutation.draw_splits

    def spy(*args):
        threads.add(threading.get_ident())
        return draw(*args)

    test = make("gaussian", calibration="permutation").fit(large[0])
    expected = test.test(*large[1:])
    monkeypatch.setattr(permutation, "draw_splits", spy)
    assert_same(test.set_params(n_jobs=2).test(*large[1:]), expected)
    assert len(threads) == 2


@pytest.mark.parametrize("backend", [None, "threading", "loky", "multiprocessing"])
def test_parallel_config_chooses_the_workers(backend):
    with joblib.parallel_config(*[backend] * bool(backend), n_jobs=2):
        workers = set(spread(worker, range(8), Resources(), ""))
    assert len(workers) == 2
    assert (os.getpid() in dict(workers)) == (backend in (None, "threading"))


def worker(task):
    time.sleep(0.2)  # so that the first worker does not take every task
    return os.getpid(), threading.get_ident()


@every
def test_permutations_always_go_through_joblib(kind, data):
    class Counting(joblib.parallel.ThreadingBackend):
        batches = 0

        def batch_completed(self, batch_size, duration):
            Counting.batches += batch_size

    with joblib.parallel_config(Counting(), n_jobs=2):
        make(kind).fit(data[0]).test(*data[1:])
    assert Counting.batches == 4  # blocks of 250 splits


def test_tests_in_two_threads_do_not_disturb_each_other(digits):
    def run(seed):
        X = DataLoader(digits[0][:40], 8, shuffle=True)
        return two_sample_test(X, digits[0][40:80], n_jobs=2, random_state=seed)

    expected, seen = list(map(run, range(2))), set()
    with ThreadPoolExecutor(2) as executor:
        futures = [executor.submit(run, seed) for seed in range(2)]
        while wait(futures, timeout=0.001).not_done:
            seen.add(
                (torch.get_num_threads(), joblib.hash(torch.get_rng_state().numpy()))
            )
    assert len(seen) == 1
    for future, result in zip(futures, expected, strict=True):
        assert_same(future.result(), result)


def test_power_curve_draws_do_not_depend_on_jobs(large):
    curves = [
        power_curve(
            *large[1:],
            make("gaussian"),
            sample_sizes=[20],
            n_trials=6,
            n_jobs=n,
            random_state=0,
        )
        for n in (1, 2)
    ]
    assert_array_equal(curves[0].pvalues, curves[1].pvalues)


def test_global_state_is_left_alone(large, digits):
    def state():
        return joblib.hash(
            [
                random.getstate(),
                np.random.get_state(),  # noqa: NPY002
                torch.get_rng_state().numpy(),
                (
                    torch.get_num_threads(),
                    torch.is_grad_enabled(),
                    torch.get_default_dtype(),
                ),
                torch.get_float32_matmul_precision(),
                float(torch.tensor(1e-40) * 2) > 0,
            ]
        )

    module, images = mlp(), digits[0][:40]
    before = state()
    two_sample_test(DataLoader(images[:20], 8, shuffle=True), images[20:])
    two_sample_test(
        *large[1:],
        make("encoder", encoder=PCA(2, svd_solver="randomized"), random_state=None),
    )
    test = make(
        "gaussian",
        encoder=module,
        calibration="permutation",
        n_jobs=2,
        random_state=None,
    )
    test.fit(large[0]).test(*large[1:])
    DriftMonitor().fit(large[0]).update(large[1][:5])
    assert state() == before


@every
def test_the_callers_torch_settings_do_not_change_the_answer(kind, digits):
    X, Y = digits[0][:30], digits[0][30:60]
    test = make(kind, encoder=Autoencoder(3, max_epochs=1))
    expected = two_sample_test(X, Y, test)
    torch.set_float32_matmul_precision("medium")
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu"):
            result = two_sample_test(X, Y, test)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_default_dtype(torch.float32)
        torch.set_float32_matmul_precision("highest")
    # The products are then made in float64, so two draws that nearly tie may trade ranks.
    assert result.pvalue == expected.pvalue
    gaps = np.abs(result.null_distribution - expected.null_distribution)
    assert np.sum(gaps > 1e-3 * expected.null_distribution.mean()) <= 4


class Batches(IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return (np.array(self.rows[i : i + 500]) for i in range(0, len(self.rows), 500))


def test_large_sources_are_never_loaded_whole(tmp_path, rng):
    rows = np.lib.format.open_memmap(
        tmp_path / "rows.npy", "w+", np.float32, (200_000, 256)
    )
    rng.random(dtype=np.float32, out=rows)
    test = make("encoder", 256, n_references=16).fit(rng.random((50, 256)))
    Y = rng.random((5000, 256), np.float32)
    expected = test.test(np.array(rows), Y)
    for X in rows, DataLoader(Batches(rows), 1, collate_fn=lambda batches: batches[0]):
        tracemalloc.start()
        result = test.test(X, Y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < rows.nbytes / 4
        assert_same(result, expected)


def test_a_bad_row_deep_in_a_large_sample_is_named(large, rng):
    X = rng.normal(size=(70_000, 6))
    X[[40_001, 69_000], 3] = np.nan
    for rows in X, da.from_array(X, chunks=(9000, 4)):
        with pytest.raises(ValueError, match="X contains NaN, first in row 40001"):
            make("encoder").fit(large[0]).test(rows, large[2])


def test_a_row_that_breaks_the_encoder_is_named_though_rows_go_by_bins(large, rng):
    class Fragile(torch.nn.Module):
        def forward(self, rows):
            return (rows + 50).sqrt()

    X = rng.normal(size=(70_000, 6))
    X[40_001, 3] = -60
    test = make("encoder", encoder=Fragile()).fit(large[0])
    with pytest.raises(ValueError, match="latent code of row 40001 of X"):
        test.test(X, large[2])


def test_leaks_are_found_in_large_samples(large):
    held, *_ = make("encoder").fit(large[1][1000:1040]).test(*large[1:]).notes
    assert "40 of the tested rows" in held.message
    with pytest.warns(UserWarning, match="refitted"):
        make("encoder").fit(large[1][1000:]).test(*large[1:])


def test_too_many_rows_to_permute_one_by_one_are_refused(large, monkeypatch):
    monkeypatch.setattr(_memory, "_main_memory", lambda: 2**20)
    with pytest.raises(MemoryError, match=r"4,600 rows.*GB.*calibration='binned'"):
        make("encoder", calibration="permutation").fit(large[0]).test(*large[1:])


@pytest.fixture
def _interruptible():
    """A process started in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("_interruptible")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_the_work_and_leaves_the_estimator_usable(
    n_jobs, large, monkeypatch
):
    test = make("encoder", n_jobs=n_jobs).fit(large[0])
    expected, threads = test.test(*large[1:]), torch.get_num_threads()
    blocks, draw = [], permutation.draw_splits

    def interrupt(*args):
        blocks.append(None)
        if len(blocks) == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return draw(*args)

    with monkeypatch.context() as patch:
        patch.setattr(permutation, "draw_splits", interrupt)
        with pytest.raises(KeyboardInterrupt):
            test.set_params(n_permutations=10**6).test(*large[1:])
    assert len(blocks) < 400
    assert torch.get_num_threads() == threads
    assert_same(test.set_params(n_permutations=999).test(*large[1:]), expected)


def test_long_work_reports_progress(large, capsys):
    make("anisotropic", verbose=1).fit(large[0]).test(*large[1:])
    report = capsys.readouterr().err
    assert all(stage in report for stage in ("Jacobians", "Encoding X", "Permutations"))


@contextmanager
def two_workers():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="class")
def client():
    with two_workers() as client:
        yield client


@pytest.mark.xdist_group("cluster")
@pytest.mark.filterwarnings("ignore:(Sending large graph|Port 8787)")
@pytest.mark.slow
class TestCluster:
    @every
    def test_dask_arrays_agree_with_local_ones(self, kind, client, large):
        X, Y = (da.from_array(rows, chunks=(700, 4)).persist() for rows in large[1:])
        assert_same(
            two_sample_test(X, Y, make(kind)), two_sample_test(*large[1:], make(kind))
        )

    def test_dask_frames_of_numbers_stay_on_the_workers(self, client, large):
        X, Y = (pd.DataFrame(rows, columns=list("abcdef")) for rows in large[1:])
        parts = (dd.from_pandas(f, npartitions=3) for f in (X, Y[list("fedcba")]))
        result = two_sample_test(*parts, ignore="b", random_state=0)
        assert_same(result, two_sample_test(X, Y, ignore="b", random_state=0))
        assert "fetched" not in [note.code for note in result.notes]

    def test_some_columns_of_parquet_files(self, client, large, tmp_path):
        X, Y = (pd.DataFrame(rows[:400], columns=list("abcdef")) for rows in large[1:])
        dd.from_pandas(X, npartitions=8).to_parquet(tmp_path)
        part, test = dd.read_parquet(tmp_path)[["a", "b"]], make("gaussian")
        expected = two_sample_test(X[["a", "b"]], Y[["a", "b"]], test)
        assert_same(two_sample_test(part, Y[["a", "b"]], test), expected)

    @pytest.mark.parametrize("change", [lambda a: a.mask(a > 1), lambda a: a > 1])
    def test_other_dask_frames_are_fetched(self, change, client, large):
        X, Y = (pd.DataFrame(rows[:99], columns=list("abcdef")) for rows in large[1:])
        Y["a"] = change(Y.a)
        parts = [dd.from_pandas(frame, npartitions=3) for frame in (X, Y)]
        result = two_sample_test(*parts, random_state=0)
        assert_same(result, two_sample_test(X, Y, random_state=0))
        assert "fetched" in [note.code for note in result.notes]
        fitted = make("encoder", encoder="standardize").fit(Y)
        assert_same(fitted.test(parts[0], X + 1), fitted.test(X, X + 1))

    def test_permutations_run_on_the_workers(self, client, large):
        test = make("gaussian").fit(large[0])
        expected = test.test(large[1][:200], large[2][:200])
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
        with joblib.parallel_config("dask"):
            assert_same(test.test(large[1][:200], large[2][:200]), expected)
        after = client.run(lambda dask_worker: dask_worker.state.executed_count)
        assert sum(after.values()) > sum(executed.values())


@pytest.mark.xdist_group("cluster")
@pytest.mark.filterwarnings("ignore:(Sending large graph|Port 8787)")
@pytest.mark.slow
class TestLostWorkers:
    @pytest.fixture
    def client(self):
        with two_workers() as client:
            yield client

    def test_mixed_frames_are_counted_on_the_workers(self, client, tmp_path):
        def die_on_second_reading(part):
            import os

            if part.index[0] == 0:
                (tmp_path / f"{time.monotonic()}").touch()
                if (
                    len(list(tmp_path.iterdir())) == 3
                ):  # surveyed, held, and now counted
                    os._exit(1)
            return part

        X, Y = orders(6000, 0), orders(6000, 1)
        Y.loc[3000:3024, "shop"] = "new"
        parts = [dd.from_pandas(frame, npartitions=11) for frame in (X, Y)]
        parts[1] = parts[1].map_partitions(die_on_second_reading, meta=parts[1]._meta)
        test = AggregatedMMDTest(max_rows=200, random_state=0)
        found, expected = (explain_difference(*pair, test) for pair in (parts, (X, Y)))
        assert_same(found.result, expected.result)
        assert "fetched" not in [note.code for note in found.result.notes]
        assert found.findings[0].rows_y.tolist() == list(range(3000, 3025))
        assert len(list(tmp_path.iterdir())) > 3

    @pytest.mark.parametrize("stage", ["features", "permutations"])
    def test_a_worker_lost_in_mid_run(self, stage, client, large, tmp_path):
        flag = tmp_path / "lost"

        def die_once():
            import os

            try:
                get_worker()
                flag.touch(exist_ok=False)
            except (ValueError, FileExistsError):  # not on a worker, or already done
                return
            os._exit(1)

        class Fatal(torch.nn.Tanh):
            def forward(self, rows):
                die_once()
                return super().forward(rows)

        def sabotage():
            from sklearn_encmmd._engine import splits as permutation

            draw = permutation.draw_splits
            permutation.draw_splits = lambda *args: (die_once(), draw(*args))[1]

        test = make("encoder", encoder=Fatal()).fit(large[0])
        expected, samples = test.test(*large[1:]), large[1:]
        if stage == "features":
            samples = [da.from_array(rows, chunks=(700, 6)) for rows in samples]
        else:
            client.run(sabotage)
        with joblib.parallel_config("dask"):
            assert_same(test.test(*samples), expected)
        assert flag.exists()
