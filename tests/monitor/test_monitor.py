import contextlib
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_encmmd import Autoencoder, DriftMonitor
from sklearn_encmmd._monitor.martingale import Cells, Martingale, _ranks

from ..oracles import ALL, make, simulate


def monitor(kind="gaussian", **params):
    return DriftMonitor(make(kind), **{"random_state": 0} | params)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["anisotropic", "aggregated"])
@pytest.mark.parametrize(
    ("n_baseline", "discrete"), [(8, False), (200, False), (60, True)]
)
def test_false_alarms_stay_below_alpha(kind, n_baseline, discrete):
    def trial(rng, seed):
        rows = rng.normal(size=(n_baseline + 600, 6))
        rows = rows > 1 if discrete else rows
        fitted = monitor(kind, alpha=0.2, random_state=seed).fit(rows[:n_baseline])
        return fitted.update(rows[n_baseline:]).alarm

    assert simulate(trial, 300).sum() <= stats.binom.ppf(0.999, 300, 0.2)


@pytest.mark.slow
def test_false_alarms_on_images_stay_below_alpha(digits):
    def trial(rng, seed):
        baseline, stream = np.split(rng.permutation(digits[0])[:700], [100])
        fitted = DriftMonitor(alpha=0.2, random_state=seed).fit(baseline)
        return fitted.update(stream).alarm

    assert simulate(trial, 80).sum() <= stats.binom.ppf(0.999, 80, 0.2)


@pytest.mark.parametrize("levels", [2, 1000])
def test_wealth_is_a_fair_game_from_three_calibration_rows(levels, rng):
    # Each column is an independent replicate, and the evidence divides by their number.
    scores = rng.integers(levels, size=(50, 4000)).astype(float)
    cells = Cells.learn(scores[:40])(scores[40:])
    start = Martingale.start(cells[:3])
    totals = [
        start.advance(cells[3:6], rng.random(3), endless=True)[1][-1].sum()
        for _ in range(150)
    ]
    assert abs(np.mean(totals) - 1.5) < 4 * stats.sem(totals) + 0.03


def test_the_average_run_length_is_at_least_as_asked():
    def trial(rng, seed):
        fitted = monitor(average_run_length=20, random_state=seed).fit(
            rng.normal(size=(100, 6))
        )
        return fitted.update(rng.normal(size=(1000, 6))).alarm_at or 1000

    lengths = simulate(trial, 30)
    assert lengths.mean() >= 20
    assert lengths.min() < 1000


@pytest.mark.parametrize("kind", ALL)
def test_a_change_raises_an_alarm_that_stays_until_reset(kind, rng):
    baseline, before, after = rng.normal(size=(3, 400, 6))
    fitted = monitor(kind).fit(baseline)
    assert not fitted.update(before[:100]).alarm
    state = fitted.update(after[:60] + 1.5)
    assert 100 < state.alarm_at < 140
    assert fitted.update(before[100:]).alarm_at == state.alarm_at
    assert fitted.reset().state_[:2] == (False, 0)
    assert not fitted.update(before).alarm


def test_a_late_change_is_caught_quickly_in_bounded_memory(rng):
    fitted = monitor(average_run_length=1e5).fit(rng.normal(size=(500, 6)))
    fitted.update(rng.normal(size=(2048, 6)))
    size = len(pickle.dumps(fitted))
    assert not fitted.update(rng.normal(size=(10_000, 6))).alarm
    assert len(pickle.dumps(fitted)) <= size + 100
    assert 0 < fitted.update(rng.normal(1.5, 1, (50, 6))).alarm_at - 12_048 < 25
    assert fitted.history_[-1, 0] == 12_098
    assert fitted.history_[:, 1].max() >= fitted.state_.evidence


@pytest.mark.parametrize("discrete", [False, True])
def test_batch_sizes_do_not_matter(discrete, rng):
    baseline, stream = rng.normal(size=(2, 120, 6)).astype(np.float32)
    if discrete:
        baseline, stream = baseline > 0, stream > 0
    whole, single = (monitor("aggregated").fit(baseline) for _ in range(2))
    whole.update(stream)
    for row in stream:
        single.update(row[None])
    assert_allclose(single.history_, whole.history_)


def test_changed_images_raise_an_alarm_that_names_its_score(digits, rng):
    images = digits[0]
    fitted = DriftMonitor(random_state=0).fit(images[:600])
    state = fitted.update(images[600:700, ::-1, ::-1])
    assert state.alarm_score.startswith(("edges, ", "encoder, "))
    assert not fitted.reset().update(images[600:900]).alarm
    assert fitted.update(images[900:920] + rng.normal(0, 0.5, (20, 8, 8))).alarm


def test_the_column_that_moved_is_named(rng):
    table = pd.DataFrame(rng.normal(size=(700, 20))).add_prefix("c")
    fitted = DriftMonitor(random_state=0).fit(table[:600])
    moved = table[600:].assign(c7=lambda rows: rows.c7 + 2).iloc[:, ::-1]
    assert fitted.update(moved).alarm_score == "column c7"


def test_a_tint_is_named_by_its_channel(digits):
    grey = np.tile(digits[0][:700, :, :, None], 3)
    test = make("aggregated", encoder=Autoencoder(3, max_epochs=1))
    fitted = DriftMonitor(test, random_state=0).fit(grey[:600])
    assert len(fitted._names) == len(set(fitted._names)) == len(fitted._cells.edges)
    assert "channel" in fitted.update(grey[600:] * [1, 1.01, 0.99]).alarm_score


def test_a_pipeline_handles_categories(rng):
    def towns(n, p):
        return pd.DataFrame({"town": rng.choice(list("abc"), n, p=p)})

    pipeline = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["town"])), make("gaussian")
    )
    fitted = DriftMonitor(pipeline, random_state=0).fit(towns(400, [0.6, 0.3, 0.1]))
    assert not fitted.update(towns(200, [0.6, 0.3, 0.1])).alarm
    assert fitted.update(towns(200, [0.2, 0.3, 0.5])).alarm


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (
            np.r_[np.ones((2500, 6)), np.full((1, 6), np.nan)],
            "batch contains NaN.*row 2500",
        ),
        (np.ones((3, 5)), r"\(5,\).*\(6,\)"),
        (np.ones(6), "single row"),
        (np.ones((0, 6)), "0 sample"),
        ([["a"] * 6], "text"),
    ],
)
def test_a_bad_batch_leaves_the_state_as_it_was(batch, message, data):
    spoiled, clean = (monitor().fit(data[0]) for _ in range(2))
    with pytest.raises(ValueError, match=message):
        spoiled.update(batch)
    assert spoiled.update(data[1]) == clean.update(data[1])


def orders(rng, n):
    """Prices follow the town, and a twentieth of them are missing."""
    town = rng.integers(4, size=n)
    price = np.where(rng.random(n) < 0.05, np.nan, rng.normal(town))
    weight = rng.normal(size=n)
    return pd.DataFrame(
        {"town": np.array(list("cadb"))[town], "price": price, "weight": weight}
    )


ORDERS = {
    "rising": lambda rows: rows.sort_values("weight"),
    "falling, with missing cells": lambda rows: rows.sort_values(
        "price", ascending=False
    ),
    "by category": lambda rows: rows.sort_values("town"),
    "grouped": lambda rows: pd.concat(g for _, g in rows.groupby("town", sort=False)),
    "in parts": lambda rows: pd.concat(
        rows[i::3].sort_values("weight") for i in range(3)
    ),
    "nearly": lambda rows: rows.iloc[
        np.argsort(rows.weight.to_numpy().round(), kind="stable")
    ],
}


@pytest.mark.parametrize("arrange", ORDERS.values(), ids=ORDERS)
def test_a_sorted_batch_raises_an_alarm_only_if_it_has_changed(arrange, rng):
    fitted = monitor().fit(orders(rng, 1000))
    assert not fitted.update(arrange(orders(rng, 900))).alarm
    moved = orders(rng, 150).assign(weight=lambda rows: rows.weight - 1.5)
    assert fitted.update(arrange(moved)).alarm


def test_many_small_sorted_batches_raise_no_alarm(rng):
    fitted = monitor().fit(rng.normal(size=(1000, 2)))
    for rows in rng.normal(size=(60, 25, 2)):
        assert not fitted.update(rows[rows[:, 1].argsort()]).alarm


@pytest.mark.parametrize("column", [0, 1])
def test_a_burst_within_a_batch_is_not_taken_for_sorting(column, rng):
    baseline, stream = rng.normal(size=(2, 1000, 3)) * [0, 1, 1]
    stream[500:520, column] += 8
    assert 500 < monitor().fit(baseline).update(stream).alarm_at <= 520


def test_rows_of_the_baseline_are_refused_and_change_nothing(rng):
    baseline, new = rng.normal(size=(2, 1000, 4))
    fitted, clean = (monitor().fit(baseline) for _ in range(2))
    for batch in baseline, baseline[:20].astype(np.float32), np.r_[baseline[-50:], new]:
        with pytest.raises(ValueError, match="rows were in the baseline"):
            fitted.update(batch)
    assert fitted.update(new) == clean.update(new)
    for row in baseline[:300]:
        with contextlib.suppress(ValueError):
            fitted.update(row[None])
    assert not fitted.state_.alarm


def test_rows_that_only_equal_old_ones_are_taken(rng):
    counts = rng.poisson(4, (3000, 5))
    fitted = monitor().fit(counts[:2000])
    assert fitted.update(counts[2000:])[:2] == (False, 1000)
    assert fitted.reset().update(rng.integers(3, 5, (300, 5))).alarm
    rows = rng.normal(size=(500, 4))
    assert fitted.fit(rows).update(rows[[7] * 50]).alarm


def test_changing_the_guarantee_needs_a_reset(data):
    fitted = monitor().fit(data[0]).set_params(alpha=0.5)
    with pytest.raises(ValueError, match="reset"):
        fitted.update(data[1])
    assert fitted.reset().update(data[1]).threshold == 2


@pytest.mark.parametrize(
    "part", ["test", "a few rows", "autoencoder", "pca", "step", "last step"]
)
def test_frozen_parts_must_not_have_seen_the_baseline(part, rng):
    seen, other = rng.normal(size=(2, 400, 6))
    pca, test = (
        FrozenEstimator(PCA(2).fit(seen)),
        FrozenEstimator(make("encoder").fit(seen)),
    )
    estimator = {
        "test": test,
        "a few rows": FrozenEstimator(make("encoder").fit(seen[:20])),
        "autoencoder": make(
            "encoder", encoder=FrozenEstimator(Autoencoder(2, max_epochs=1).fit(seen))
        ),
        "pca": make("gaussian", encoder=pca),
        "step": make_pipeline(pca, make("gaussian")),
        "last step": make_pipeline("passthrough", test),
    }[part]
    assert DriftMonitor(estimator).fit(other).state_.n_rows == 0
    with pytest.raises(ValueError, match="rows of the baseline"):
        DriftMonitor(estimator).fit(seen)


def test_a_frozen_test_gets_its_columns_in_order(data):
    reference, X, Y = (pd.DataFrame(rows).add_prefix("c") for rows in data)
    test = FrozenEstimator(make("encoder").fit(reference))
    states = [
        DriftMonitor(test, random_state=0).fit(rows).update(Y)
        for rows in (X, X.iloc[:, ::-1])
    ]
    assert states[0] == states[1]


def test_ranks_match_their_definition(rng):
    cells, ties = rng.integers(5, size=(40, 3)), rng.random(30)
    expected = [
        ((cells[: i + 1] < cells[i]).sum(0) + tie * (cells[: i + 1] == cells[i]).sum(0))
        / (i + 1)
        for i, tie in enumerate(ties, 10)
    ]
    assert_allclose(
        _ranks(Martingale.start(cells[:10]).below, cells[10:], ties), expected
    )
