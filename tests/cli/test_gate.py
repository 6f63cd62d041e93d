"""What the command and `assert_no_drift` set aside, tolerate and fail on."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats

from sklearn_encmmd import two_sample_test
from sklearn_encmmd._cli import aside
from sklearn_encmmd._data import batches
from sklearn_encmmd.testing import assert_no_drift

from ..commands import compare

N = 300
FIFTH = np.arange(N) % 5 == 4


def month(number, seed=0, n=N):
    rng = np.random.default_rng([number, seed])
    seconds = pd.to_timedelta(np.sort(rng.integers(0, 28 * 86400, n)), "s")
    return pd.DataFrame(
        {
            "id": n * number + np.arange(n),
            "at": pd.Timestamp(2024, number, 1) + seconds,
            "month": number,
            "price": rng.lognormal(3, 0.4, n).round(2),
            "paid": rng.random(n) < 0.7,
        }
    )


OLD, NEW = month(1), month(2)


@pytest.fixture
def run(tmp_path):
    def run(old, new, *flags):
        old.to_csv(tmp_path / "old.csv", index=False)
        new.to_csv(tmp_path / "new.csv", index=False)
        return compare(tmp_path / "old.csv", tmp_path / "new.csv", *flags)

    return run


def noted(found, code):
    return [
        c for note in found["notes"] if note["code"] == code for c in note["columns"]
    ]


def test_the_clock_and_ids_are_set_aside_and_named(run, tmp_path):
    status, out, _ = run(OLD, NEW, "--html", tmp_path / "page.html")
    assert status == 0
    assert "'at', 'id', 'month': Set aside as clock or id (see --keep).\n" in out
    assert "at, id, month:</b> Set aside" in (tmp_path / "page.html").read_text("utf-8")
    kept = run(OLD, NEW, "--keep", "ID", "--json").json
    assert noted(kept, "set_aside") == ["at", "month"]
    assert kept["findings"][0]["columns"] == ["id"]
    assert two_sample_test(OLD, NEW, random_state=0).reject


def test_another_separating_column_hides_nothing(run):
    new = NEW.assign(version=2, price=3 * NEW.price)
    found = run(OLD.assign(version=1), new, "--json").json
    assert [f["columns"][0] for f in found["findings"]] == ["version", "price"]


@pytest.mark.parametrize(
    ("column", "value", "rows"),
    [
        pytest.param("at", None, FIFTH, marks=pytest.mark.slow),
        ("at", "1970-01-01", FIFTH),
        pytest.param("at", "yesterday", FIFTH, marks=pytest.mark.slow),
        pytest.param("at", "1970-01-01", np.ones(N, bool), marks=pytest.mark.slow),
        ("id", "600", FIFTH),
        pytest.param("month", "13", FIFTH, marks=pytest.mark.slow),
    ],
)
def test_damage_to_those_columns_is_the_first_finding(column, value, rows, run):
    new = NEW.astype(str)
    new[column] = new[column].mask(rows, value)
    found = run(OLD, new, "--json").json
    assert found["differs"]
    assert found["findings"][0]["columns"][0] == column


def test_long_tables_are_checked_in_every_row(run, monkeypatch):
    monkeypatch.setattr(aside, "_SURVEYED_ROWS", 100)
    monkeypatch.setattr(batches, "BATCH_CELLS", 350)
    unseen = np.arange(N) % 4 == 3
    found = run(OLD, NEW.assign(id=NEW.id.mask(unseen, -(10**6))), "--json").json
    (first,) = found["findings"]
    assert (first["columns"], first["share_x"], first["share_y"]) == (["id"], 0, 0.25)
    assert all(unseen[example["row"]] for example in first["examples"])


def test_tables_of_nothing_but_a_clock_are_compared():
    with pytest.raises(AssertionError, match="samples differ"):
        assert_no_drift(OLD[["at"]], NEW[["at"]])


def test_a_column_may_have_a_tolerance_of_its_own(run, tmp_path):
    new, config = NEW.assign(price=NEW.price.mask(FIFTH)), tmp_path / "gate.toml"
    config.write_text("[column-tolerance]\nPrice = 0.3")
    passed = run(OLD, new, "--config", config, "--json").json
    assert (passed["differs"], passed["findings"]) == (False, [])
    assert noted(passed, "column_tolerance") == ["price"]
    with pytest.raises(AssertionError, match=r"1\. paid") as caught:
        assert_no_drift(OLD, new.assign(paid=False), column_tolerance={"price": 0.3})
    assert "price missing" not in str(caught.value)
    failed = run(OLD, new, "--column-tolerance=price=0.05", "--tolerance=0.5").out
    assert "More than 5% of the rows changed" in failed
    assert "What changed\n  1. price missing" in failed


def test_the_assertion_says_what_the_command_says(run):
    new = NEW.assign(price=NEW.price * 1.2, extra=1)
    out = run(OLD, new).out
    with pytest.raises(AssertionError, match="'extra': Only in NEW") as caught:
        assert_no_drift(OLD, pa.table(new))
    verdict = re.compile(r"In the shared columns.*1\. price.*?such as", re.DOTALL)
    assert verdict.search(str(caught.value))[0] == verdict.search(out)[0]


def test_the_assertion_takes_arrays_and_any_labels(rng):
    X, Y = rng.normal(size=(2, 60, 2))
    assert_no_drift(X, Y + [0, 3], ignore=1)
    new = NEW.assign(at=NEW["at"].mask(FIFTH))
    frames = (frame.rename(columns={"id": 0, "at": 1}) for frame in (OLD, new))
    with pytest.raises(AssertionError, match=r"1\. column 1 missing"):
        assert_no_drift(*frames)
    with pytest.raises(ValueError, match="No column is named 'prize'"):
        assert_no_drift(OLD, NEW, column_tolerance={"prize": 0.1})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--keep prize", "--keep names 'prize'"),
        ("--column-tolerance prize=0.1", "--column-tolerance names 'prize'"),
        ("--column-tolerance 0.1", "not a column, '=' and a share"),
        ("--column-tolerance price=5", "not a share below 1"),
        ("--column-tolerance price=0.1 --key id", "--column-tolerance has no meaning"),
        ("--tolerance 0.1 --given paid", "use --given alone"),
        ("--tolerance 0.1 --groups id", "one row for each 'id'"),
        ("--given paid --groups id", "cannot be combined"),
    ],
)
def test_bad_flags_are_one_line(flags, message, run):
    status, out, err = run(OLD, NEW, *flags.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def with_usual_faults(seed):
    """Both months lose a few dates, and have a few from 1970."""
    rng, frames = np.random.default_rng(seed), []
    for frame in month(1, seed, 100), month(2, seed, 100):
        luck = rng.random(100)
        at = frame["at"].mask(luck < 0.05).mask(luck > 0.95, pd.Timestamp(0))
        frames.append(frame[["id", "price"]].assign(at=at))
    return frames, {}


def at_the_tolerance(seed):
    """A tenth of the prices go missing, which is just what is allowed."""
    old, new = (month(number, seed)[["price", "paid"]] for number in (1, 2))
    is_lost = np.random.default_rng(seed).random(N) < 0.1
    new = new.assign(price=new.price.mask(is_lost))
    return (old, new), {"column_tolerance": {"price": 0.1}}


@pytest.mark.slow
@pytest.mark.parametrize("make", [with_usual_faults, at_the_tolerance])
def test_level(make):
    trials, alarms = 60, 0
    for seed in range(trials):
        samples, options = make(seed)
        try:
            assert_no_drift(*samples, **options, alpha=0.2, random_state=seed)
        except AssertionError:
            alarms += 1
    assert alarms <= stats.binom.isf(0.01, trials, 0.2)
