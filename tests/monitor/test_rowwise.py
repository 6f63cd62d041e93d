"""A few rows get the scores that the views, which define them, give a large batch."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from torch.overrides import TorchFunctionMode

from sklearn_encmmd import Autoencoder, DriftMonitor, load
from sklearn_encmmd._engine.pool import Chunk
from sklearn_encmmd._io.files import VERSION
from sklearn_encmmd._run.chain import Chain

from .. import stored
from ..oracles import make, mlp


def images(rng, *shape):
    """Noise, with the blank, flat and nearly empty images that strain the ratios."""
    rows = rng.random((80, *shape), np.float32) ** 3
    rows[60], rows[61], rows[62, 1:], rows[63:70] = 0, 0.4, 0, rows[63:70] > 0.5
    return rows


def mixed(rng):
    price = np.where(rng.random(80) < 0.1, np.nan, rng.normal(size=80))
    days = pd.to_datetime(rng.integers(999, size=80), unit="D")
    return pd.DataFrame(
        {"price": price, "town": rng.choice(list("abc"), 80), "day": days}
    )


def quick(**params):
    return make("aggregated", encoder=Autoencoder(3, max_epochs=1, **params))


CASES = {
    "grey": (quick, lambda rng: images(rng, 13, 10)),
    "colour": (quick, lambda rng: images(rng, 3, 8, 9)),
    "bytes, channels last": (quick, lambda rng: np.uint8(255 * images(rng, 9, 8, 3))),
    "large": (quick, lambda rng: images(rng, 130, 35)),
    "far from zero": (lambda: None, lambda rng: rng.normal(1e9, 1, (80, 5))),
    "discrete": (lambda: None, lambda rng: rng.integers(2, size=(80, 4))),
    "wide": (lambda: None, lambda rng: rng.normal(size=(80, 140))),
    "mixed": (lambda: None, mixed),
    "dense autoencoder": (quick, lambda rng: rng.normal(size=(80, 6))),
    "module": (
        lambda: make("anisotropic", encoder=mlp(), bandwidth="auto"),
        lambda rng: rng.normal(size=(80, 6)),
    ),
    "transformer": (
        lambda: make("anisotropic", encoder=PCA(2)),
        lambda rng: rng.normal(size=(80, 6)),
    ),
}


def assert_same_scores(monitor, batch):
    chain = Chain.of(monitor.test_)
    sample = chain.encode(monitor._read_batch(batch, chain))
    chunk = Chunk.read(sample, slice(None), torch.device("cpu"))
    with torch.no_grad():
        expected = torch.cat([view.codes(chunk) for view in monitor._scorer.views], 1)
    for size in 1, 3:
        parts = (sample.part(slice(i, i + size)) for i in range(0, len(sample), size))
        scores = np.concatenate(
            [monitor._scorer.of_sample(part, chunk.device) for part in parts]
        )
        assert_allclose(scores, expected, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize(("test", "draw"), CASES.values(), ids=CASES)
def test_few_rows_get_the_scores_and_the_evidence_of_a_batch(test, draw, rng):
    rows = draw(rng)
    whole = DriftMonitor(test(), random_state=0).fit(rows[:50])
    single = copy.deepcopy(whole)
    assert_same_scores(single, rows[50:])
    whole.update(rows[50:])
    for i in range(50, 80):
        single.update(rows[i : i + 1])
    assert_allclose(single.history_, whole.history_)


@pytest.mark.parametrize(
    "path",
    sorted(stored.FIXTURES.glob(f"version-{VERSION}/*monitor.npz")),
    ids=lambda path: path.stem,
)
def test_stored_monitors_give_their_answers_row_by_row(path):
    name = path.stem.replace("-", " ")
    whole, single = (load(path, [mlp()] if "view" in name else []) for _ in range(2))
    rows = stored.rows(name, 2)
    for i in range(len(rows)):
        single.update(rows[i : i + 1])
    assert_allclose(single.history_[:, 1], stored.answer(name, whole))


def test_a_stored_monitor_still_knows_its_baseline():
    monitor = load(stored.FIXTURES / "version-3" / "wide-monitor.npz")
    with pytest.raises(ValueError, match="24 of these 24 rows were in the baseline"):
        monitor.update(stored.rows("wide", 0))


def test_a_small_image_makes_no_torch_call_and_the_monitor_still_pickles(rng):
    calls, rows = [], images(rng, 8, 8)

    class Listening(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            calls.append(func)
            return func(*args, **(kwargs or {}))

    monitor = DriftMonitor(quick(), random_state=0).fit(rows[:50])
    monitor.update(rows[50:51])
    twin = pickle.loads(pickle.dumps(monitor))
    with Listening():
        state = monitor.update(rows[51:52])
    assert not calls
    assert twin.update(rows[51:52]) == state


@pytest.mark.parametrize("far", [1e7, 1e20, 1e300])
def test_one_enormous_row_gives_the_evidence_that_it_does_in_a_batch(far, rng):
    baseline, stream = rng.normal(size=(2, 40, 4))
    stream[20, 1] = far
    whole = DriftMonitor(random_state=0).fit(baseline)
    single = copy.deepcopy(whole)
    whole.update(stream)
    for row in stream:
        single.update(row[None])
    assert_allclose(single.history_, whole.history_)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize("columns", [slice(None), ["id", "small"], ["time"], ["wait"]])
def test_one_row_of_a_frame_is_read_as_it_is_among_others(library, columns, rng):
    counts = rng.integers(1000, size=60)
    frame = pd.DataFrame(
        {
            "id": 2**60 + counts,
            "small": np.float32(counts / 7),
            "gaps": pd.Series(counts, dtype="Int64").where(counts > 200),
            "flag": counts > 500,
            "town": np.where(counts > 800, None, rng.choice(["a", "e\u0301", " "], 60)),
            "size": pd.Categorical(rng.choice(["S", "M"], 60)),
            "price": [f"${count}.50" for count in counts],
            "time": pd.to_datetime(counts, unit="ns"),
            "day": pd.to_datetime(counts, unit="D", utc=True).where(counts < 800),
            "wait": pd.to_timedelta(counts, unit="ns"),
        }
    ).loc[:, columns]
    if library != "pandas":
        frame = pytest.importorskip("pyarrow").Table.from_pandas(frame)
    if library == "polars":
        frame = pytest.importorskip("polars").from_arrow(frame)
    monitor = DriftMonitor(make("gaussian"), random_state=0).fit(frame)
    chain = Chain.of(monitor.test_)

    def numbers(rows):
        return chain.encode(monitor._read_batch(rows, chain)).load()

    singles = [numbers(frame[i : i + 1]) for i in range(20)]
    assert_array_equal(np.concatenate(singles), numbers(frame[:20]))
