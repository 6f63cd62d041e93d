"""Tables that are compared by key: exact counts, and findings that name the edits."""

import io
import json
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_encmmd import explain_difference
from tests.commands import compare

N = 600
VALUES = {
    "count": [None, 0, 1, 2**53, 2**53 + 1, -(2**62), 2**62 + 1],
    "price": [None, 0.1, 123456.78, 123456.79, 2.0, np.inf],
    "word": [None, "a", "A", "a ", "été", "7", "007"],
    "day": [None, *pd.to_datetime([0, 1, 86400 * 10**6], unit="us")],
}
TYPES = {"count": "Int64", "price": float, "word": "string", "day": "datetime64[us]"}
KEYS = st.tuples(st.sampled_from(["x", "X", None]), st.integers(2**60, 2**60 + 4))
ROWS = st.tuples(*map(st.sampled_from, VALUES.values()))
LIBRARIES = st.sampled_from([pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])


def frame(rows):
    cells = [key + row for key, row in rows.items()]
    table = pd.DataFrame(cells, columns=["shop", "id", *VALUES], dtype=object)
    return table.astype({"shop": "string", "id": int, **TYPES})


@pytest.fixture
def old(rng):
    return pd.DataFrame(
        {
            "id": np.arange(N),
            "region": rng.choice(["north", "south", "east", "west"], N),
            "price": rng.lognormal(4, 1, N).round(2),
            "weight": rng.normal(70, 10, N),
            "time": pd.to_datetime(rng.integers(1.6e9, 1.7e9, N), unit="s"),
            "token": [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(N)],
            "remark": [f"Sent {i} parcels to Zoë" for i in rng.integers(10**5, size=N)],
        }
    )


def as_text(table):
    return pd.read_csv(io.StringIO(table.to_csv(index=False)), dtype=str)


def titles(found):
    return [finding.summary.rpartition(": ")[0] for finding in found.findings]


@given(
    st.dictionaries(KEYS, ROWS, min_size=1),
    st.dictionaries(KEYS, st.tuples(ROWS, st.integers(0, 4)), min_size=1),
    LIBRARIES,
    LIBRARIES,
)
def test_counts_and_rows_are_those_of_a_merge(before, edits, library_x, library_y):
    after = {k: row[:n] + before.get(k, row)[n:] for k, (row, n) in edits.items()}
    x, y = frame(before), frame(after)
    merged = x.reset_index().merge(y.reset_index(), "outer", ["shop", "id"])
    both = merged.dropna(subset=["index_x", "index_y"])
    differ = {}
    for name in VALUES:
        a, b = both[f"{name}_x"], both[f"{name}_y"]
        differ[name] = ~((a == b).fillna(False) | (a.isna() & b.isna())).astype(bool)
    differ = pd.DataFrame(differ)
    n_changed = differ.any(axis=1).sum()

    found = explain_difference(library_x(x), library_y(y), key=["shop", "id"])
    counts = len(y) - len(both), len(x) - len(both), n_changed, len(both) - n_changed
    assert found.row_counts == counts
    assert found.changed_share.lower == sum(counts[:3]) / len(merged)
    assert found.result.reject == bool(found.findings) == any(counts[:3])
    for column in found.columns:
        assert column.size == differ[column.name].sum() / max(1, len(both))
    unchanged = both[~differ.any(axis=1)]
    for side, table in ("x", x), ("y", y):
        listed = {i for f in found.findings for i in getattr(f, f"rows_{side}")}
        assert listed == set(range(len(table))) - set(unchanged[f"index_{side}"])


@pytest.mark.parametrize(
    "store",
    [
        as_text,
        pl.from_pandas,
        lambda t: t.astype({"id": float, "weight": "f4", "region": "category"}),
        lambda t: t.astype({"weight": "f4"}).astype({"weight": float}),
        lambda t: t.assign(id=t["id"].map("{:06}".format)),
        lambda t: t.assign(price=t["price"].map(lambda p: Decimal(f"{p:.2f}"))),
        lambda t: t.assign(price=t["price"].map("${:,.2f}".format)),
        lambda t: t.assign(time=t["time"].dt.strftime("%d/%m/%Y %H:%M:%S")),
        lambda t: t.assign(time=t["time"].dt.tz_localize("UTC").dt.tz_convert("CET")),
    ],
)
def test_storage_is_no_change(old, store):
    new = store(old.iloc[::-1, ::-1])
    for key in "id", ["time", "token"], "weight":
        if key == "id" or not str(new["id"][0]).startswith("00"):
            assert explain_difference(old, new, key=key).row_counts == (0, 0, 0, N)


@pytest.mark.parametrize("store", [pd.DataFrame, as_text])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (12345678901.23, 12345678901.24),
        (2**62, 2**62 + 1),
        (Decimal(10**30), Decimal(10**30 + 1)),
        (str(uuid.UUID(int=2**127)), str(uuid.UUID(int=2**127 + 1))),
        ("Sent to Zoë", "Sent to Zoë "),
        ("02134", "2134"),
        (1700000000.001, 1700000000.002),
        (pd.Timestamp("2024-01-01"), pd.Timestamp("2024-01-01 00:00:00.000001")),
    ],
)
def test_one_cell_of_many_is_counted(before, after, store):
    x = pd.DataFrame({"id": range(5000), "cell": before})
    y = x.assign(cell=[before] * 4999 + [after])
    (finding,) = explain_difference(x, store(y), key="id").findings
    assert (finding.columns, finding.rows_y.tolist()) == (("cell",), [4999])


@pytest.mark.parametrize(
    ("column", "edit", "words"),
    [
        ("price", lambda c: c * np.nan, "became missing"),
        ("price", lambda c: c * 100, "multiplied by 100"),
        ("price", lambda c: (c * 1.085).round(2), "multiplied by 1.085 and rounded"),
        ("price", lambda c: c + 2.5, "shifted up by 2.5"),
        ("price", lambda c: c * 0 - 999, "set to -999"),
        ("weight", lambda c: c.round(1), "rounded to multiples of 0.1"),
        ("weight", np.trunc, "truncated to multiples of 1"),
        ("weight", lambda c: c[::-1].to_numpy(), "changed"),
        ("time", lambda c: c - pd.Timedelta(hours=5), "shifted down by 5 hours"),
        ("time", lambda c: c.dt.floor("D"), "truncated to whole days"),
        ("token", lambda c: c.str.upper(), "changed in letter case"),
        ("remark", lambda c: c.str[:12], "truncated to 12 characters"),
        ("remark", lambda c: c + " ", "changed in white space"),
        (
            "remark",
            lambda c: c.str.replace("ë", "Ã«"),
            "changed in characters beyond ASCII",
        ),
    ],
)
def test_an_edit_is_named_with_its_segment(old, column, edit, words):
    new = old.assign(
        **{column: old[column].where(old.region != "east", edit(old[column]))}
    )
    found = explain_difference(old, new, key="id")
    assert titles(found) == [f"{column} {words} where region = 'east'"]


def test_several_causes_are_told_apart(old):
    new = old.replace({"region": {"north": "N"}})
    new.loc[old.id < 50, ["weight", "time"]] = None
    new.loc[old.region == "north", "price"] *= 10
    new = pd.concat([new[old.region != "west"], old[:20].assign(id=range(N, N + 20))])
    assert sorted(titles(explain_difference(old, new, key="id"))) == [
        "price multiplied by 10 where region = 'north'",
        "region has 'N' in place of 'north'",
        "rows added where id >= 600",
        "rows removed where region = 'west'",
        "weight and time became missing together where id <= 49",
    ]


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda c: c.fillna(0), "has 0 in place of (missing)"),
        (lambda c: c.fillna(c.index.to_series() / 7), "no longer missing"),
        (lambda c: c.clip(upper=99), "set to 99 where price >= 100"),
        (lambda c: c.mask(c == 7), "became missing where price = 7"),
        (lambda c: c.astype("f4") * 1.1, "multiplied by 1.1"),
    ],
)
def test_an_edit_may_depend_on_the_old_value(old, edit, words):
    old["price"] = (
        (old.id % 120 + 0.0)
        .mask(old.id % 11 == 0)
        .sample(frac=1, random_state=0)
        .values
    )
    found = explain_difference(old, old.assign(price=edit(old.price)), key="id")
    assert titles(found) == [f"price {words}"]


def test_a_float32_may_lose_digits_but_not_cents():
    x = pd.DataFrame(
        {"id": range(5), "sum": [0.1, np.pi, 50000.01, 1234567.89, 2**24 + 1]}
    )
    (finding,) = explain_difference(x, x.astype({"sum": "f4"}), key="id").findings
    assert finding.rows_x.tolist() == [3, 4]
    assert finding.summary.startswith("sum rounded to float32")


def test_nanoseconds_count_only_where_both_tables_hold_them(old, rng):
    old["time"] = pd.to_datetime(rng.integers(1.6e18, 1.7e18, N), unit="ns")
    for new in as_text(old), old.astype({"time": "M8[us]"}):
        assert explain_difference(old, new, key="id").row_counts == (0, 0, 0, N)
    x, y = map(pl.from_pandas, (old, old.assign(time=old.time + pd.Timedelta(1))))
    assert explain_difference(x, y, key="id").row_counts == (0, 0, N, 0)
    assert explain_difference(x, y, key="time").row_counts == (N, N, 0, 0)


def test_keys_that_are_matched_by_value_hide_no_edit():
    x = pd.DataFrame({"sum": [1234567.11, 2.5], "shop": [None, "a"]})
    y = pd.DataFrame({"sum": ["1234567.12", "2.50"], "shop": ["NULL", "a"]})
    assert explain_difference(x, y, key=["sum", "shop"]).row_counts == (0, 0, 1, 1)


def test_random_rows_are_given_no_segment_or_edit(old, rng):
    for size in 3, 5, 10, 30, 100, 300:
        new = old.drop(rng.choice(N, size, replace=False))
        new.loc[rng.choice(new.index, size), "weight"] = rng.normal(70, 10, size)
        found = explain_difference(old, new, key="id")
        assert sorted(titles(found)) == ["rows removed", "weight changed"]


def test_a_few_random_cells_of_a_column_are_one_finding(rng):
    x = pd.DataFrame(rng.poisson(5, (N, 20))).assign(id=range(N))
    y = x.copy()
    for column in range(20):
        y.loc[rng.choice(N, 25), column] = rng.poisson(5, 25)
    assert [f.kind for f in explain_difference(x, y, key="id").findings] == [
        "changed"
    ] * 20


def test_spellings_can_be_compared_as_written():
    x = pd.DataFrame({"id": ["1.1", "1.10", "007"], "country": ["NA", "DE", "FR"]})
    y = pd.DataFrame({"id": ["1.10", "1.1", "7"], "country": ["DE", None, "FR"]})
    found = explain_difference(x, y, key="id")
    assert titles(found) == ["id lost leading zeros"]
    assert [note.code for note in found.result.notes] == ["reading", "spellings"]
    kinds = {"id": "text", "country": "text"}
    assert explain_difference(x, y, key="id", kinds=kinds).row_counts == (1, 1, 1, 1)


def test_cells_that_are_written_alike_need_no_reading():
    x = pd.DataFrame({"id": [1, 2], "day": "01/02/2024", "sum": "1,234"})
    for y in x, x.astype({"day": "category"}), pl.from_pandas(x):
        assert explain_difference(x, y, key="id").row_counts == (0, 0, 0, 2)
    with pytest.raises(ValueError, match="with the day or with the month"):
        explain_difference(x, x.assign(day="02/01/2024"), key="id")


def test_tolerance_is_the_share_of_the_keys_that_may_differ(old):
    for n_removed, reject in (30, False), (31, True):
        found = explain_difference(old, old[n_removed:], key="id", tolerance=0.05)
        assert found.result.reject == reject == (found.result.pvalue == 0)
        assert found.changed_share.estimate == n_removed / N
        assert ("Smaller changes" in repr(found)) != reject
    assert json.dumps(found.to_dict(), allow_nan=False)
    assert found.to_frame()["size"].tolist() == [0] * 6
    with pytest.raises(ValueError, match="no witness"):
        _ = found.witness_x


@pytest.mark.parametrize(
    ("edit", "arguments", "message"),
    [
        (
            lambda t: t.iloc[[0, 5, 1, 5]],
            {},
            "of Y share .* rows 1 and 3 both have id='5'",
        ),
        (
            lambda t: t.assign(id=t.id.mask(t.id > 3)),
            {},
            "4 and 5 both have id missing",
        ),
        (lambda t: t.set_index("id"), {}, "nor an index. Those of Y are"),
        (lambda t: t.drop(columns="price"), {}, r"lacks \['price'\]"),
        (lambda t: t.to_numpy()[:, :1].astype(int), {}, "must name columns"),
        (pd.DataFrame, {"ignore": "id"}, "neither ignored"),
        (pd.DataFrame, {"given": "region"}, "given has no meaning"),
        (pd.DataFrame, {"alpha": 0.01}, "alpha has no meaning"),
    ],
)
def test_bad_input_is_refused(old, edit, arguments, message):
    with pytest.raises(ValueError, match=message):
        explain_difference(old, edit(old), key="id", **arguments)


def test_the_command_agrees_and_keeps_rare_values_out(old, tmp_path):
    new = old[10:].replace({"region": {"north": "<b>N"}})
    new.loc[20:26, "remark"] = "A secret"
    paths, page = (
        [tmp_path / "old.parquet", tmp_path / "new.csv"],
        tmp_path / "page.html",
    )
    old.to_parquet(paths[0])
    new.to_csv(paths[1], index=False)
    found = explain_difference(old, new, key="id")

    outcome = compare(*paths, "--key", "ID", "--json", "--html", page)
    assert outcome.status == 1
    assert outcome.json["row_counts"] == found.row_counts._asdict()
    summaries = [finding["summary"] for finding in outcome.json["findings"]]
    assert summaries == [finding.summary for finding in found.findings]
    assert "A secret" in page.read_text("utf-8")

    outcome = compare(*paths, "--key", "id", "--no-examples", "--html", page)
    for text in outcome.out, page.read_text("utf-8").replace("&#39;", "'"):
        assert "0 added, 10 removed" in text
        assert "in place of 'north'" in text
        assert "secret" not in text
        assert "p-value" not in text
    assert "<b>N" not in page.read_text("utf-8")
    assert compare(*paths, "--key", "id", "--tolerance", 0.5).status == 0
    assert "to --key." in compare(*paths, "--key", "region").err
    assert "--given has no" in compare(*paths, "--key", "id", "--given", "region").err
