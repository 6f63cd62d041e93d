"""The monitor of whole periods, its calibrated run length, and its misuse."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sklearn_encmmd as mmd
from sklearn_encmmd import DriftMonitor

from ..models import WORDS, sentences
from ..oracles import make, simulate


def day(rng, size=150):
    """Each day has a level and a mix of its own."""
    return pd.DataFrame(
        {
            "price": rng.normal(10 + 0.5 * rng.normal(), 1, size),
            "weight": rng.exponential(size=size),
            "channel": np.where(
                rng.random(size) < rng.uniform(0.3, 0.7), "web", "shop"
            ),
        }
    )


def baseline(rng, count=40, fewest=100):
    days = [day(rng, rng.integers(fewest, 2 * fewest)) for _ in range(count)]
    return pd.concat(days, ignore_index=True), np.repeat(
        range(count), list(map(len, days))
    )


def test_an_unusual_day_is_explained_and_the_next_is_judged_afresh(rng, tmp_path):
    rows, periods = baseline(rng, fewest=25)
    monitor = DriftMonitor(random_state=0).fit(rows, periods=periods)
    faulty = day(rng).assign(weight=lambda own: 2.2 * own.weight)
    state = monitor.update(faulty)
    assert state[:2] == (True, 150)
    assert state.evidence == pytest.approx(31)  # 10 of the 40 days built the kernel
    assert monitor.explanation_.columns[0].name == "weight"
    mmd.save(monitor, tmp_path / "monitor")
    loaded = mmd.load(tmp_path / "monitor")
    assert loaded.update(faulty).alarm
    assert loaded.explanation_.columns == monitor.explanation_.columns
    assert not monitor.update(rows[periods == 3]).alarm
    assert monitor.explanation_ is None


@pytest.mark.slow
def test_ordinary_days_raise_alarms_at_the_asked_rate_where_rows_would_raise_many():
    def trial(rng, seed):
        rows, periods = baseline(rng, 25)
        monitor = DriftMonitor(make("gaussian"), alpha=0.1, random_state=seed)
        new = day(rng)
        with pytest.MonkeyPatch.context() as patch:  # only the alarms are wanted
            patch.setattr(
                "sklearn_encmmd._monitor.monitor.explain_difference", lambda *_, **__: 0
            )
            return [
                monitor.fit(rows, periods=p).update(new).alarm for p in (periods, None)
            ]

    by_day, by_row = simulate(trial, 200).sum(0)
    assert (
        stats.binom.ppf(0.001, 200, 0.05) <= by_day <= stats.binom.ppf(0.999, 200, 0.1)
    )
    assert by_row > stats.binom.ppf(0.999, 200, 0.1)


@pytest.mark.slow
def test_days_that_are_far_apart_keep_the_level(monkeypatch):
    monkeypatch.setattr(
        "sklearn_encmmd._monitor.monitor.explain_difference", lambda *_, **__: 0
    )

    def trial(rng, seed):
        days = rng.normal(size=(80, 30, 20)) + 2 * rng.normal(size=(80, 1, 20))
        monitor = DriftMonitor(make("gaussian"), random_state=seed)
        monitor.fit(np.concatenate(days[:60]), periods=np.arange(1800) // 30)
        return np.mean([monitor.update(rows).alarm for rows in days[60:]])

    assert 0.02 < simulate(trial, 40).mean() < 0.07


def test_periods_of_images_and_text(digits, rng):
    periods = np.arange(300) // 15
    for rows, new in [
        (digits[0][:300], digits[0][600:660, ::-1]),
        (
            sentences(rng, 300),
            [f"{text} {WORDS[-1]} {text}" for text in sentences(rng, 60)],
        ),
    ]:
        monitor = DriftMonitor(random_state=0).fit(rows, periods=periods)
        assert monitor.update(new).alarm
        assert monitor.explanation_.result.reject
    assert monitor.explanation_.terms[0].term == WORDS[-1]


def test_too_few_periods_are_refused(rng):
    rows, periods = baseline(rng, 10)
    with pytest.raises(ValueError, match="at least 20 periods"):
        DriftMonitor().fit(rows, periods=periods)
    with pytest.raises(ValueError, match="a label for each"):
        DriftMonitor().fit(rows, periods="day")
    monitor = DriftMonitor(make("gaussian"), alpha=0.1).fit(rows, periods=periods)
    with pytest.raises(ValueError, match="at least 100 periods"):
        monitor.set_params(alpha=0.01).reset()


@pytest.mark.slow
def test_the_run_length_is_close_to_the_one_asked(rng):
    lengths = []
    for seed in range(4):
        monitor = DriftMonitor(
            make("gaussian"), average_run_length=60, random_state=seed
        )
        monitor.fit(rng.normal(size=(1000, 6)))
        streams = rng.normal(size=(100, 700, 6))
        lengths += [monitor.reset().update(rows).alarm_at or 700 for rows in streams]
    assert 60 <= np.mean(lengths) <= 1.3 * 60


@pytest.mark.slow
def test_an_extrapolated_run_length_is_close_to_the_one_asked(rng):
    lengths = []
    for seed in range(6):
        monitor = DriftMonitor(
            make("gaussian"), average_run_length=4000, random_state=seed
        )
        monitor.fit(rng.normal(size=(1000, 6)))
        for _ in range(100):
            monitor.reset()
            while not monitor.update(rng.normal(size=(1000, 6))).alarm:
                pass
            lengths.append(monitor.state_.alarm_at)
    assert 4000 <= np.mean(lengths) <= 1.3 * 4000


def test_a_day_that_built_the_kernel_raises_no_alarm(rng):
    days = rng.normal(size=(20, 40, 6))
    monitor = DriftMonitor(make("gaussian"), alpha=0.1, random_state=0)
    monitor.fit(np.concatenate(days), periods=np.arange(800) // 40)
    refusals = []
    for rows in days:
        try:
            monitor.update(rows)
        except ValueError as error:
            refusals.append(str(error))
    assert len(refusals) == 5
    assert all("40 of these 40 rows were in the baseline" in text for text in refusals)


def test_every_row_from_several_threads_is_counted(rng):
    monitor = DriftMonitor(make("gaussian"), random_state=0).fit(
        rng.normal(size=(200, 3))
    )
    with ThreadPoolExecutor(8) as threads:
        states = list(threads.map(monitor.update, rng.normal(size=(200, 5, 3))))
    assert sorted(state.n_rows for state in states) == list(range(5, 1001, 5))
