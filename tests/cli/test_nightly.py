"""``encmmd check`` and ``encmmd timeline`` on files."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sklearn_encmmd import find_changes
from sklearn_encmmd._cli import deliveries
from sklearn_encmmd._cli.folders import list_periods
from sklearn_encmmd._cli.source import Source

from ..commands import encmmd
from ..history.streams import START, day

DATES = pd.date_range(START, periods=22)


@pytest.fixture(scope="module")
def days():
    rng = np.random.default_rng(0)
    return [day(place, rng, 60) for place in range(len(DATES))]


def save(table, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    (table.to_parquet if path.suffix == ".parquet" else table.to_csv)(path, index=False)
    return path


def export(days, folder, name="orders_%Y-%m-%d.csv"):
    for date, table in zip(DATES, days, strict=False):
        save(table, folder / date.strftime(name))
    return folder


@pytest.fixture
def history(days, tmp_path):
    return export(days[:-1], tmp_path / "history")


@pytest.fixture
def new(days, tmp_path):
    return save(days[-1].assign(weight=3 * days[-1].weight), tmp_path / "new.csv")


def check(new, history, *flags):
    return encmmd("check", new, "--history", history, "--json", *flags)


def test_every_layout_gives_one_verdict(days, history, new, tmp_path):
    def verdict(*args):
        found = check(new, *args).json
        first = found["findings"][0]
        return (
            found["pvalue"],
            found["n_periods"],
            first["summary"],
            round(first["deviation"], 2),
        )

    expected = verdict(history)
    assert expected[:2] == (1 / 22, 21)
    assert expected[2].startswith("the mean of weight")
    names = (
        "date=%Y-%m-%d/part-0.parquet",
        "%Y/%m/%d.csv",
        "%d.%m.%Y.csv",
        "v2_%Y%m%d_0300.csv",
    )
    for place, name in enumerate(names):
        assert verdict(export(days[:-1], tmp_path / str(place), name)) == expected
    shouted = pd.concat(days[:-1]).rename(columns=str.upper)
    whole = verdict(save(shouted, tmp_path / "all.parquet"), "--by", "time:day")
    assert (*whole[:2], whole[2].lower(), whole[3]) == expected


def test_a_file_in_the_history_is_judged_on_those_before_it(days, tmp_path):
    folder = export(days, tmp_path)
    outcome = check(folder / DATES[20].strftime("orders_%Y-%m-%d.csv"), folder)
    assert (outcome.status, outcome.json["n_periods"]) == (0, 20)


@pytest.mark.parametrize(
    ("fault", "summary"),
    [
        (lambda days: days[-1][:0], "the number of rows: "),
        (lambda days: days[-2], "the rows repeat those of orders_2023-12-10.csv"),
        (lambda days: days[-1].drop(columns="price"), "the column price is gone"),
        (lambda days: days[-1].assign(tax=1), "tax is a new column"),
        (lambda days: days[-1].assign(price="error"), "price is written unusually"),
    ],
)
def test_a_broken_delivery(days, history, new, fault, summary):
    outcome = check(save(fault(days), new), history)
    assert outcome.status == 1
    assert outcome.json["findings"][0]["summary"].startswith(summary)


def test_summaries_spare_the_reading_and_are_never_trusted(history, new, monkeypatch):
    read, original = [], deliveries.digest_of
    monkeypatch.setattr(
        deliveries,
        "digest_of",
        lambda s, args: read.append(s.path) or original(s, args),
    )

    def run(*flags):
        read.clear()
        return check(new, history, *flags).out, len(read)

    first, n_read = run()
    assert (n_read, run()) == (21, (first, 0))
    assert (history / ".encmmd").stat().st_mode & 0o077 == 0
    cut, flipped, swapped, other, *_ = sorted((history / ".encmmd").iterdir())
    cut.write_bytes(cut.read_bytes()[:20])
    flipped.write_bytes(flipped.read_bytes()[:-99] + b"?" + flipped.read_bytes()[-98:])
    shutil.copy(other, swapped)
    assert run() == (first, 3)

    edited, gone, *_ = sorted(history.glob("*.csv"))
    before = edited.stat()
    edited.write_text(edited.read_text().replace("web", "net"))
    os.utime(edited, ns=(before.st_atime_ns, before.st_mtime_ns))
    gone.unlink()
    assert (run()[1], read) == (1, [edited])
    assert len(list((history / ".encmmd").iterdir())) == 20
    assert run("--kind", "weight=number")[1] == 20


def test_one_file_of_another_type_does_not_blind_its_column(days, history, new):
    save(days[3].assign(weight=days[3].time), sorted(history.iterdir())[3])
    assert "mean of weight" in check(new, history).json["findings"][0]["summary"]


def test_periods_are_listed_as_the_delivery_is_cut(tmp_path):
    def listed(names, new):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        for name in names:
            save(pd.DataFrame({"x": [1]}), folder / name)
        return [
            p.as_posix() for p in list_periods(Source("HISTORY", folder), folder / new)
        ]

    hours = [f"date=2024-01-01/hour={hour}" for hour in (9, 10)]
    assert listed([f"{hour}/0.csv" for hour in hours], "../hour=11") == hours
    assert listed(["run9.csv", "run10.csv", "latest.csv"], "latest.csv") == [
        "run9.csv",
        "run10.csv",
    ]
    with pytest.raises(ValueError, match="do not say which came first"):
        listed(["Jul 2025.csv", "Aug 2025.csv"], "../new.csv")


def test_a_history_that_cannot_be_written_to(history, new):
    (history / ".encmmd").touch()
    found = check(new, history).json
    assert found["differs"]
    assert "summaries" in [note["code"] for note in found["notes"]]


def test_flags(history, new, tmp_path):
    page = tmp_path / "page.html"
    (config := tmp_path / "gate.toml").write_text(
        f"history = '{history}'\nignore = ['Weight']"
    )
    outcome = encmmd("check", new, "--config", config, "--keep", "year", "--html", page)
    assert "'weight': These columns were left out" in outcome.out
    assert "mean of weight" not in outcome.out
    assert "calendar" not in outcome.out
    assert "Columns by periods" in page.read_text("utf-8")


def test_bad_input(days, history, new, tmp_path):
    regions = tmp_path / "regions"
    for region in "ab":
        export(days[:3], regions / region)
    (
        damaged := export(days[:20], tmp_path / "damaged") / "orders_2023-01-01.parquet"
    ).write_text("?")
    for args, message in [
        (
            (new, history, "--alpha", 0.01),
            "needs at least 99: give more, or --alpha 0.046",
        ),
        ((new, new), "is one file"),
        ((new, tmp_path / "none"), "does not exist"),
        ((new, regions), "each date in several folders"),
        ((new, damaged.parent), damaged.name),
        ((new, export(days[11:20], tmp_path / "few", "%d.01.%Y.csv")), "at least 19"),
        ((new, history, "--ignore", "cost"), "--ignore names 'cost'"),
        ((new, history, "--by", "when"), "--by is 'when'"),
    ]:
        outcome = check(*args)
        assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
        assert message in outcome.err


def test_the_timeline_of_a_table_or_a_folder_is_the_librarys(days, tmp_path):
    days = [t.assign(weight=t.weight * (1 + (i > 11))) for i, t in enumerate(days)]
    (change,) = find_changes(table := pd.concat(days), random_state=0).changes
    for data, period in [
        (save(table, tmp_path / "all.csv"), "2023-12-02"),
        (export(days, tmp_path / "days"), "orders_2023-12-02.csv"),
    ]:
        outcome = encmmd("timeline", data, "--json")
        (found,) = outcome.json["changes"]
        assert (outcome.status, found["period"]) == (1, period)
        assert found["adjusted_pvalue"] == change.adjusted_pvalue
        assert found["findings"][0]["summary"] == change.findings[0].summary
