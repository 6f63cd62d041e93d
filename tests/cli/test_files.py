"""However a table was saved, the command reads the same cells, or names the cause."""

import errno
import gzip
import json
import shutil
import subprocess
import sys
import uuid
from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sklearn_encmmd._cli import delimited, readers, source
from sklearn_encmmd._cli.arguments import parse
from sklearn_encmmd._cli.samples import read_sides
from sklearn_encmmd._data import batches
from sklearn_encmmd._data.datasets import typed
from sklearn_encmmd._data.kinds import key

from ..commands import compare, orders

TABLE = orders(0)


def csv(table=TABLE, **options):
    return table.to_csv(**{"index": False} | options)


def workbook(path, **sheets):
    with pd.ExcelWriter(path) as writer:
        for name, table in sheets.items():
            table.to_excel(writer, sheet_name=name, index=False, startrow=2)
            writer.sheets[name]["A1"] = "Orders by day"


def under_the_header(line):
    return csv().replace("\n", f"\n{line}\n", 1)


def merged_cells(path):
    """Write a MultiIndex as pandas does, with one cell for each run of rows."""
    TABLE.set_index(["paid", "town"]).to_excel(path)


RECORDS = TABLE.assign(day=TABLE.day.astype(str)).to_dict("records")
MIXED = [r | {"price": str(r["price"])} if r["paid"] else r for r in RECORDS]

# Each variant has a suffix, the file's contents or a function that writes it, and flags.
VARIANTS = {
    "semicolons": (".csv", csv(sep=";"), {}),
    "tabs": (".tsv", csv(sep="\t"), {}),
    "byte-order mark": (".csv", "\ufeff" + csv(), {}),
    "CRLF": (".csv", csv(lineterminator="\r\n"), {}),
    "all quoted": (".csv", csv(quoting=1), {}),
    "empty rows": (".csv", csv().replace("\n", "\n\n,,,,\n", 5), {}),
    "title": (".csv", "Orders by day\nExported today,,,,\n\n" + csv(), {}),
    "header's case": (
        ".CSV",
        csv(TABLE.rename(columns=lambda c: f" {c.upper()} ")),
        {},
    ),
    "reordered": (".csv", csv(TABLE[TABLE.columns[::-1]]), {}),
    "index": (".csv", csv(index=True), {}),
    "NA": (".csv", csv(na_rep="NA"), {}),
    "whole numbers": (".csv", csv(TABLE.astype({"items": "Int64"})), {}),
    "truths": (".csv", csv().replace("True", "TRUE").replace("False", "false"), {}),
    "spelled dates": (".csv", csv(date_format="%d %b %Y"), {}),
    "plainly day-first": (".csv", csv(date_format="%d/%m/%Y"), {}),
    "plainly month-first": (".csv", csv(date_format="%m/%d/%y"), {}),
    "midnight": (".csv", csv(date_format="%Y-%m-%dT%H:%M:%SZ"), {}),
    "weekdays": (".csv", csv(date_format="%A, %B %d, %Y"), {}),
    "as in mail": (".csv", csv(date_format="%a, %d %b %Y %H:%M:%S GMT"), {}),
    "a comma before the time": (".csv", csv(date_format="%d/%m/%Y, %H:%M:%S"), {}),
    "an offset": (".csv", csv(date_format="%Y-%m-%d 02:00:00.000 +0200"), {}),
    "dollars": (
        ".csv",
        csv(TABLE.assign(price=TABLE.price.map("${:,.2f}".format))),
        {},
    ),
    "euros": (".csv", csv(TABLE.assign(price=TABLE.price.map("{} €".format))), {}),
    "decimal commas": (".csv", csv(sep=";", decimal=","), {}),
    "cp1252": (".csv", csv().encode("cp1252"), {"encoding": "cp1252"}),
    "utf-16": (".csv", csv(sep="\t").encode("utf-16"), {"encoding": "utf-16"}),
    "gzipped": (".csv.gz", gzip.compress(csv().encode()), {}),
    "Parquet": (".parquet", TABLE.astype({"town": "category"}).to_parquet, {}),
    "JSON lines": (
        ".jsonl",
        TABLE.to_json(orient="records", lines=True, date_format="iso"),
        {},
    ),
    "JSON with NaN": (".jsonl", "\n".join(map(json.dumps, RECORDS)), {}),
    "JSON of two types": (".jsonl", "\n".join(map(json.dumps, MIXED)), {}),
    "a JSON array": (".json", json.dumps(RECORDS, indent=2), {}),
    "backslashes": (".csv", csv(quoting=1, doublequote=False, escapechar="\\"), {}),
    "tabs and no quotes": (".tsv", csv(sep="\t", quoting=3), {}),
    "units": (".csv", under_the_header("EUR,pieces,,,"), {}),
    "totals": (".csv", csv() + f"{TABLE.price.sum():.2f},,Total,,\n", {}),
    "a title as wide as the table": (".csv", "a,b,c,d,e\n" + csv(), {"header": 2}),
    "merged cells": (".xlsx", merged_cells, {}),
    "Excel": (".xlsx", lambda path: workbook(path, orders=TABLE), {}),
    "a sheet": (".xlsx", lambda p: workbook(p, a=orders(5), b=TABLE), {"sheet": "B"}),
    "OpenDocument": (".ods", lambda path: TABLE.to_excel(path, index=False), {}),
}


def write(path, contents):
    if callable(contents):
        contents(path)
    else:
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return path


def datasets(*sources):
    flags = parse(["compare", "OLD", "NEW"])
    return read_sides(list(sources), flags).datasets


def cells(*sources):
    """Return the typed cells of both sides, column by column, with None for missing ones."""
    tables = [data.table for data in typed([d.fetched() for d in datasets(*sources)])]
    tables[0].require_readable()
    for place, words in tables[0].texts.items():
        assert list(words) == list(tables[1].texts[place])
    return [np.where(np.isnan(t.cells), None, t.cells).T.tolist() for t in tables]


@pytest.fixture
def clean(tmp_path):
    return write(tmp_path / "clean.csv", csv())


def shrink_batches(patch, n_characters=100, n_cells=35):
    for module in source, delimited, readers:
        patch.setattr(module, "BLOCK_LENGTH", n_characters)
    patch.setattr(readers, "_BATCH_CELLS", n_cells)
    patch.setattr(readers, "_MIN_BATCH_ROWS", 1)


@pytest.fixture(params=["one batch", "many batches"])
def any_batches(request, monkeypatch):
    if request.param == "many batches":
        shrink_batches(monkeypatch)


def test_the_clean_file_is_read_as_pandas_has_it(clean):
    seconds = (TABLE.day - pd.Timestamp(0)).dt.total_seconds()
    numbers = TABLE.assign(day=seconds, town=TABLE.town.map(key)).astype(float)
    expected = pa.Table.from_pandas(numbers[sorted(TABLE)])
    found = cells(source.Source("OLD", clean), source.Source("NEW", clean))[0]
    assert found == [column.to_pylist() for column in expected.columns]


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_has_the_clean_files_cells(name, clean, tmp_path, monkeypatch):
    suffix, contents, flags = VARIANTS[name]
    path = write(tmp_path / f"variant{suffix}", contents)
    plain, variant = source.Source("OLD", clean), source.Source("NEW", path, **flags)
    expected = cells(plain, plain)
    assert cells(plain, variant) == cells(variant, plain) == expected
    shrink_batches(monkeypatch)
    assert cells(variant, variant) == expected


@pytest.mark.parametrize("name", ["title", "decimal commas", "Parquet", "Excel"])
def test_a_variant_gives_the_clean_files_result(name, clean, tmp_path):
    suffix, contents, _ = VARIANTS[name]
    old = write(tmp_path / "old.csv", csv(orders(1, price=1.2)))
    new = write(tmp_path / f"new{suffix}", contents)
    found, expected = (
        compare(old, new, "--json"),
        compare(old, clean, "--json"),
    )
    assert found.json | {"notes": []} == expected.json | {"notes": []}


def test_a_folder_of_tables_is_one_table(clean, tmp_path):
    (folder := tmp_path / "parts [1]*").mkdir()
    TABLE[:20].to_parquet(folder / "a.parquet")
    write(folder / "b'; DROP.csv", csv(TABLE[20:]))
    write(folder / "_SUCCESS", "")
    whole, parts = cells(source.Source("OLD", clean), source.Source("NEW", folder))
    assert parts == whole


def test_a_column_that_is_empty_in_one_file_keeps_its_type(clean, tmp_path):
    new = write(tmp_path / "new.csv", csv(TABLE.assign(day=None)))
    first = compare(clean, new, "--json").json["columns"][0]
    assert (first["name"], first["kind"]) == ("day", "date")
    assert first["summary"].startswith("missing: 0% -> 100.0%")


EARLY = TABLE.assign(day=pd.to_datetime(np.arange(60) % 9 + 19_024, unit="D"))


@pytest.mark.parametrize(
    ("suffix", "contents", "message"),
    [
        (".csv", VARIANTS["cp1252"][1], "--encoding utf-8 --encoding cp1252"),
        (".csv", VARIANTS["utf-16"][1], "not in the encoding utf-8"),
        (
            ".csv",
            csv(TABLE.assign(price="1,234")),
            "--decimal point or --decimal comma",
        ),
        (".csv", csv(EARLY, date_format="%d/%m/%Y"), "--dates day-first"),
        (".xlsx", VARIANTS["a sheet"][1], "['a', 'b']. Name one with --sheet"),
        (
            ".csv",
            csv(TABLE.assign(price=TABLE.price.map("{} kg".format))),
            "Save both alike",
        ),
        (".csv", None, "does not exist"),
        (".csv", "", "is empty"),
        (".csv", "\n\n", "is empty"),
        (".csv", csv(TABLE[:0]), "0 row(s) of data"),
        (".csv", csv()[:-25], "line 61"),
        (".csv", csv() + "1,2,3,4,5,6\n" + csv(header=False), "line 62 has 6 cell(s)"),
        (".csv", 'a,b\n1,2\n3,"4\n5,6\n7,8\n', "quotation mark that is not closed"),
        (".csv", "a,b\n1,2\n3,4\n", "share no column"),
        (".csv.gz", gzip.compress(csv().encode())[:-30], "truncated or damaged"),
        (".parquet", TABLE.to_parquet()[:-30], "truncated or damaged"),
        (".xlsx", b"not a workbook", "truncated or damaged"),
        (".jsonl", '{"price": 1}\n{"pri', "truncated or damaged"),
        (".jsonl", '{"price": 1}\n' * 30 + '{"price" 1}\n{}\n', "(line 31, column 10)"),
        (".csv", csv() + '1,2,3,4,"5\n6,7\n', "quotation mark that is not closed"),
        (".csv", csv() + '1,2,"3"4,5,6\n', "line 62"),
        (".parquet", b"PAR1" + bytes(40) + TABLE.to_parquet()[44:], "or damaged"),
        (".csv", csv() + "1,2,a\0,4,5\n", "NUL character on line 62"),
        (".csv", csv().replace("ö", "o").encode("utf-16-le"), "--encoding utf-16-le"),
        (".jsonl", "[1, 2]\n[3, 4]", "Save each row as an object"),
        (".npy", b"not an array", "truncated or damaged"),
        (".txt", "one\ntwo\n", "Both must be of one kind"),
        (".dat", csv(), "no suffix that names its format"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
@pytest.mark.usefixtures("any_batches")
def test_bad_files_get_one_clear_line(suffix, contents, message, clean, tmp_path):
    new, page = tmp_path / f"new{suffix}", tmp_path / "page.html"
    if contents is not None:
        write(new, contents)
    status, out, err = compare(clean, new, "--html", page)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert not page.exists()


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("MAX_ROWS", "4 rows"),
        ("MAX_COLUMNS", "4 columns"),
        ("MAX_CELLS", "4 cells"),
        ("MAX_CELL_LENGTH", "4 characters in a cell"),
        ("MAX_LINE_LENGTH", "4 characters in a line"),
        ("MAX_TEXT_LENGTH", "4 characters,"),
    ],
)
def test_limits(limit, message, clean, tmp_path, monkeypatch):
    monkeypatch.setattr(source, limit, 4)
    path = write(tmp_path / "table.parquet", TABLE.to_parquet)
    assert f"more than {message}" in compare(path, clean).err


def test_records_with_ever_new_fields_meet_the_limit_on_columns(clean, tmp_path):
    lines = "\n".join(f'{{"k{i}": 1}}' for i in range(25_000))
    assert "20,000 columns" in compare(clean, write(tmp_path / "new.jsonl", lines)).err


def test_a_full_disk_is_not_blamed_on_the_file(clean, monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(pa.ipc, "new_stream", fail)
    assert "Set TMPDIR" in compare(clean, clean).err


def both_formats(table, tmp_path, text=None):
    old = write(tmp_path / "old.parquet", table.to_parquet)
    return old, write(tmp_path / "new.csv", text or csv(table))


@pytest.mark.parametrize("name", ["items", "paid", "day", "price"])
def test_a_category_by_request_is_the_same_in_any_format(name, tmp_path):
    paths = both_formats(TABLE[[name, "town"]], tmp_path)
    found = compare(*paths, "--json", "--kind", f"{name}=category").json
    assert [column["size"] for column in found["columns"]] == [0, 0]


@pytest.mark.parametrize("first", [10**17, 2**62, 2**63])
def test_ids_with_more_digits_than_a_float_holds(first, tmp_path):
    table = TABLE[["price"]].assign(id=np.arange(60, dtype="u8") * 10**9 + first)
    old, new = both_formats(table, tmp_path)
    for paths in (old, new), (old, old), (new, new):
        assert [c["size"] for c in compare(*paths, "--json").json["columns"]] == [0, 0]


@pytest.mark.parametrize("shown", ["${:,.2f}", "{:.2f}%"])
def test_a_shift_in_numbers_with_a_sign_is_found(shown, tmp_path):
    prices = [orders(0).price, orders(1, price=100).price]
    paths = [
        write(
            tmp_path / f"{i}.csv", csv(own.map(shown.format).to_frame().assign(other=1))
        )
        for i, own in enumerate(prices)
    ]
    read = cells(*map(source.Source, ("OLD", "NEW"), paths))
    assert [own[1] for own in read] == [own.tolist() for own in prices]
    found = compare(*paths, "--json").json
    assert (found["columns"][0]["kind"], found["columns"][0]["size"]) == ("number", 1)


def test_signs_that_disagree_are_kept(tmp_path):
    def saved(name, shown):
        table = TABLE[["price", "town"]].assign(price=TABLE.price.map(shown.format))
        return write(tmp_path / f"{name}.csv", csv(table))

    assert compare(saved("old", "${}"), saved("new", "£{}")).status == 1
    assert "Save both alike" in compare(saved("old", "{}"), saved("new", "{}%")).err


def test_infinity_is_a_value_and_not_a_missing_cell(tmp_path):
    infinite, missing = (
        TABLE.assign(price=TABLE.price.mask(TABLE.index < 20, cell))
        for cell in (np.inf, np.nan)
    )
    assert compare(*both_formats(infinite, tmp_path), "--json").json["pvalue"] == 1
    found = compare(*both_formats(missing, tmp_path, csv(infinite)), "--json").json
    assert (found["differs"], found["columns"][0]["name"]) == (True, "price")


def test_uuids_are_the_same_as_their_text(tmp_path):
    ids = [uuid.UUID(int=3**70 * (i % 5)) if i % 7 else None for i in range(60)]
    stored = pa.array([id_ and id_.bytes for id_ in ids], pa.binary(16))
    table = pa.table({"id": stored.cast(pa.uuid()), "other": [1] * 60})
    pq.write_table(table, old := tmp_path / "old.parquet")
    new = write(tmp_path / "new.csv", csv(pd.DataFrame({"id": ids, "other": 1})))
    assert [c["size"] for c in compare(old, new, "--json").json["columns"]] == [0, 0]


@pytest.mark.parametrize("saved", ["ms", "pandas", "python"])
def test_durations_are_the_same_in_any_unit_or_spelling(saved, tmp_path):
    waits = pd.Series(pd.to_timedelta(np.arange(-20, 40) * 5000.5, "s")).dt.as_unit(
        "ns"
    )
    table = pd.DataFrame({"wait": waits, "other": 1})
    old, new = both_formats(table, tmp_path)
    if saved == "ms":
        other = table.assign(wait=waits.dt.as_unit("ms"))
        new = write(tmp_path / "new.parquet", other.to_parquet)
    elif saved == "python":
        spelled = [str(wait.to_pytimedelta()) for wait in waits]
        new = write(new, csv(table.assign(wait=spelled)))
    found = {c["name"]: c for c in compare(old, new, "--json").json["columns"]}
    assert (found["wait"]["kind"], found["wait"]["size"]) == ("duration", 0)


@pytest.mark.usefixtures("any_batches")
def test_line_ends_in_cells_and_a_named_index(tmp_path):
    table = TABLE.assign(town=TABLE.town + "\r\nEarth").rename_axis("row")
    paths = both_formats(table, tmp_path, csv(table, index=True))
    old, new = cells(*map(source.Source, ("OLD", "NEW"), paths))
    assert old == new
    assert list(range(60)) in old


@pytest.mark.parametrize(
    ("spell", "message", "flags"),
    [
        (
            lambda n: f"{n:,}".replace(",", "."),
            "group thousands",
            ["--decimal", "comma"],
        ),
        (lambda n: f"{n:04}", "Save both alike", ["--kind", "code=category"]),
    ],
)
def test_whole_numbers_in_another_spelling_are_asked_about(
    spell, message, flags, tmp_path
):
    table = pd.DataFrame({"code": np.arange(900, 4900, 70), "other": 1})
    paths = both_formats(table, tmp_path, csv(table.assign(code=table.code.map(spell))))
    assert message in compare(*paths).err
    assert [c["size"] for c in compare(*paths, *flags, "--json").json["columns"]] == [
        0,
        0,
    ]


@pytest.mark.parametrize("saved", ["float16", "float32", "JSON"])
def test_thirds_are_the_same_at_any_precision(saved, tmp_path):
    table = TABLE[["town"]].assign(rating=1000 + np.arange(60) % 3 / 30, constant=0.5)
    old = write(tmp_path / "old.csv", csv(table))
    if saved == "JSON":
        new = write(tmp_path / "new.jsonl", table.to_json(orient="records", lines=True))
    else:
        new = write(
            tmp_path / "new.parquet", table.astype({"rating": saved}).to_parquet
        )
    assert [c["size"] for c in compare(old, new, "--json").json["columns"]] == [0, 0, 0]


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize("kept", [["id", "price", "town"], ["id", "price"], ["price"]])
def test_rows_that_lose_every_compared_value_are_found(kept, suffix, tmp_path):
    old = TABLE.assign(id=range(60))[kept]
    new = orders(1).assign(id=range(60, 120))[kept]
    new.loc[10:39, new.columns.drop("id", errors="ignore")] = None
    paths = [
        write(
            tmp_path / f"{i}{suffix}", csv(own) if suffix == ".csv" else own.to_parquet
        )
        for i, own in enumerate([old, new])
    ]
    found = compare(*paths, "--json", *["--ignore", "id"] * ("id" in kept)).json
    assert (found["differs"], found["sample_sizes"]) == (True, [60, 60])
    assert found["columns"][0]["summary"] == "missing: 0% -> 50.0%"


def test_a_row_with_no_value_at_all_is_left_out_of_every_format(tmp_path):
    table = TABLE[["price", "town"]].reindex([*range(30), -1, *range(30, 60)])
    paths = both_formats(table.reset_index(drop=True), tmp_path)
    assert compare(*paths, "--json").json["sample_sizes"] == [60, 60]


def test_a_partitioned_folder_is_the_same_as_one_file(tmp_path):
    table = TABLE.assign(town=TABLE.town.mask(TABLE.price > 30), year=2020 + TABLE.paid)
    whole, folder = (
        write(tmp_path / "all.parquet", table.to_parquet),
        tmp_path / "parts",
    )
    table.to_parquet(folder, partition_cols=["town", "year"], index=False)
    (folder / "_temporary" / "0").mkdir(parents=True)
    table.to_parquet(folder / "_temporary" / "0" / "part-0.parquet")
    write(folder / "part-9.parquet", b"")
    one, parts = cells(source.Source("OLD", whole), source.Source("NEW", folder))
    assert Counter(zip(*parts, strict=True)) == Counter(zip(*one, strict=True))
    shutil.rmtree(next(folder.glob("town=Paris*")))
    found = compare(whole, folder, "--json").json
    assert (found["differs"], found["columns"][0]["name"]) == (True, "town")


def test_sparks_timestamps_keep_their_year(tmp_path):
    ends = [datetime(9999, 12, 31, tzinfo=UTC), datetime(2024, 5, 1, tzinfo=UTC)]
    path = tmp_path / "spark.parquet"
    pq.write_table(pa.table({"end": ends}), path, use_deprecated_int96_timestamps=True)
    assert cells(source.Source("OLD", path), source.Source("NEW", path))[0] == [
        [end.timestamp() for end in ends]
    ]


def test_underscores_and_spaces_in_a_header_are_alike(tmp_path):
    old = TABLE.rename(columns={"day": "order_date"})
    new = TABLE.rename(columns={"day": "Order Date"})
    found = compare(*both_formats(old, tmp_path, csv(new)), "--json").json
    assert (found["differs"], len(found["columns"])) == (False, 5)


NUMBERS = pd.DataFrame(
    np.random.default_rng(0).normal(size=(60, 3)), columns=list("012")
)
QUOTED = pd.DataFrame({"size": ['"big', *["small"] * 50, '12"'], "n": range(52)})
TAGS = pd.DataFrame({"tags": ["a", "b;c", "d"] * 20})
LONG = pd.DataFrame({"n": ["1" * 30_000 + "x", *map(str, range(59))], "other": 1})
LISTS = pd.DataFrame({"items": [["a", "b"][: i % 3] for i in range(60)], "other": 1})
YEARS = NUMBERS.set_axis(["2019", "2020", "2021"], axis=1)


@pytest.mark.parametrize(
    ("table", "suffix", "text"),
    [
        (NUMBERS, ".csv", csv(NUMBERS, sep=";", decimal=",")),
        (NUMBERS, ".csv", csv(NUMBERS, header=False)),
        (NUMBERS, ".csv", csv(NUMBERS, header=False, sep=";", decimal=",")),
        (YEARS, ".csv", csv(YEARS)),
        (QUOTED, ".tsv", csv(QUOTED, sep="\t", quoting=3)),
        (TAGS, ".csv", csv(TAGS)),
        (LONG, ".csv", csv(LONG)),
        (LISTS, ".csv", csv(LISTS)),
        (LISTS, ".jsonl", LISTS.to_json(orient="records", lines=True)),
    ],
    ids=lambda _: "",
)
@pytest.mark.usefixtures("any_batches")
def test_awkward_files_have_the_cells_of_their_parquet(table, suffix, text, tmp_path):
    old = write(tmp_path / "old.parquet", table.to_parquet)
    new = write(tmp_path / f"new{suffix}", text)
    expected, found = cells(source.Source("OLD", old), source.Source("NEW", new))
    assert (found, len(found[0])) == (expected, len(table))


def test_a_file_with_words_and_no_header_names_a_flag_that_works(tmp_path):
    table = TABLE[["town"]].set_axis(["0"], axis=1).assign(**{"1": "x"})
    old, new = both_formats(table, tmp_path, csv(table, header=False))
    assert "--header 0" in compare(old, new).err
    assert compare(old, new, "--header", 0, "--json").json["pvalue"] == 1


def test_a_row_that_is_only_called_total_is_kept(clean, tmp_path):
    new = write(tmp_path / "new.csv", csv() + "12.5,3,Total,2022-02-02,True\n")
    found = cells(source.Source("OLD", clean), source.Source("NEW", new))
    assert len(found[1][0]) == 61


@pytest.mark.parametrize("flags", [["--tolerance", "0.05"], ["--given", "paid"]])
def test_other_questions_take_text_beside_typed_columns(flags, tmp_path):
    paths = both_formats(EARLY, tmp_path, csv(EARLY, date_format="%d/%m/%Y"))
    assert compare(*paths, *flags, "--dates", "day-first").status == 0


CELLS = st.sampled_from(
    ["", " ", "1", "é", 'a"', '"a,\t"', '"a\nb"', '""""', '" "', "\ufeff"]
)
FAULTS = st.text('a" ,\t\n\r\\', max_size=4)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.data(), st.sampled_from([",", "\t", ", "]), st.integers(1, 3), st.integers(1, 40)
)
def test_arrow_reads_any_text_as_python_does(tmp_path_factory, data, mark, width, size):
    row = st.lists(CELLS, min_size=width, max_size=width).map(mark.join)
    lines = data.draw(st.lists(row, min_size=1, max_size=8))
    lines.insert(data.draw(st.integers(0, len(lines))), data.draw(row | FAULTS))
    path = tmp_path_factory.getbasetemp() / "drawn.csv"
    write(path, "\n".join([*[mark.join("xyz"[:width])] * 50, *lines]))

    def outcome():
        try:
            stored = delimited.read_delimited(source.Source("OLD", path, None, mark[0]))
        except ValueError as error:
            return str(error)
        return pa.concat_tables(stored.open()).to_pylist()

    with pytest.MonkeyPatch.context() as patch:
        shrink_batches(patch, size)
        found = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited.Dialect, "parse", lambda *_: None)
        assert found == outcome()


@pytest.mark.parametrize("name", ["all quoted", "CRLF", "empty rows", "tabs", "cp1252"])
def test_ordinary_files_are_parsed_by_arrow(name, tmp_path, monkeypatch):
    suffix, contents, flags = VARIANTS[name]
    path = write(tmp_path / f"table{suffix}", contents)
    monkeypatch.delattr(delimited, "as_batch")
    assert delimited.read_delimited(source.Source("OLD", path, **flags)).n_rows == 60


@pytest.mark.usefixtures("any_batches")
def test_late_records_may_bring_other_fields_and_types(tmp_path):
    early = {"size": 1, "code": 7, "id": 2**60 + 1, "to": None}
    late = {"size": 2.125, "code": "x", "id": 0.5, "to": {"town": "Leeds"}}
    lines = map(json.dumps, [early] * 27 + [late] * 3)
    side = source.Source("OLD", write(tmp_path / "rows.jsonl", "\n".join(lines)))
    assert datasets(side, side)[0].native.to_pylist() == [
        *[{"size": 1, "code": "7", "id": str(2**60 + 1), "to.town": None}] * 27,
        *[{"size": 2.125, "code": "x", "id": "0.5", "to.town": "Leeds"}] * 3,
    ]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([1, 2], [2.125], [1, 2, 2.125]),
        ([2**60 + 1, 2], [2.0], [str(2**60 + 1), "2", "2"]),
        ([None, None], [True], [None, None, True]),
        ([1.5, 2.0], ["x"], ["1.5", "2", "x"]),
    ],
)
def test_parts_of_two_types_lose_nothing(first, second, expected, tmp_path):
    pq.write_table(pa.table({"value": first}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"VALUE": second}), tmp_path / "b.parquet")
    side = source.Source("OLD", tmp_path)
    assert datasets(side, side)[0].native.to_pydict() == {"value": expected}


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".jsonl"])
def test_a_table_is_never_in_memory_whole(suffix, rng, tmp_path, monkeypatch):
    table = pd.DataFrame(
        {name: [rng.bytes(200).hex() for _ in range(20_000)] for name in "ab"}
    )
    writers = {
        ".parquet": lambda path: table.to_parquet(
            path, use_dictionary=False, data_page_size=2**14, write_batch_size=64
        ),
        ".csv": lambda path: table.to_csv(path, index=False),
        ".jsonl": lambda path: table.to_json(path, orient="records", lines=True),
    }
    side = source.Source("OLD", write(tmp_path / f"table{suffix}", writers[suffix]))
    shrink_batches(monkeypatch, 2**18, 1000)
    monkeypatch.setattr(batches, "BATCH_CELLS", 1000)
    before = pa.total_allocated_bytes()
    held = [pa.total_allocated_bytes() for _ in datasets(side, side)[0].batches()]
    assert len(held) == 40
    assert max(held) - before < side.path.stat().st_size / 4


def test_bad_input_is_refused_before_the_slow_imports(clean, tmp_path):
    (pictures := tmp_path / "pictures").mkdir()
    for name in "ab":
        write(pictures / f"{name}.png", b"not an image")
    bad = {
        "empty.parquet": "",
        "cut.parquet": TABLE.to_parquet()[:-30],
        "damaged.parquet": b"PAR1" + bytes(40) + TABLE.to_parquet()[44:],
        "ragged.csv": csv() + "1,2\n",
        "short.csv": csv(TABLE[:1]),
        "cut.jsonl": '{"pri',
    }
    calls = [
        *([clean, write(tmp_path / name, bad[name])] for name in bad),
        [clean, tmp_path / "missing.csv"],
        *(
            [clean, clean, flag, "prize"]
            for flag in ("--ignore", "--given", "--groups")
        ),
        [clean, clean, "--kind", "prize=text"],
        [clean, clean, "--groups", "items"],
        [clean, clean, "--html", tmp_path / "no" / "page.html"],
        [pictures, pictures],
    ]
    code = (
        "import sys\n"
        "from sklearn_encmmd._cli.main import main\n"
        f"calls = {[list(map(str, call)) for call in calls]}\n"
        "statuses = {main(['compare', *call]) for call in calls}\n"
        "print(statuses, sys.modules.keys() & {'torch', 'sklearn'})"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == "{2} set()"
    assert done.stderr.count("encmmd: ") == len(calls)
    assert "Error(" not in done.stderr


@pytest.mark.slow
def test_large_files_are_streamed_to_one_result_in_any_format(tmp_path, monkeypatch):
    def require_room(data):
        assert data.labels == ["customer"]

    monkeypatch.setattr(batches, "require_room", require_room)
    n = 25_000
    old, new = (
        orders(seed, n, price).assign(customer=(seed * n + np.arange(n)) // 2)
        for seed, price in ((0, 1), (1, 1.1))
    )
    first = write(tmp_path / "old.parquet", old.to_parquet)
    text = write(tmp_path / "new.csv", csv(new, sep=";", decimal=","))
    (folder := tmp_path / "new").mkdir()
    new[:999].to_parquet(folder / "a.parquet")
    new[999:].to_parquet(folder / "b.parquet")
    flags = "--json", "--groups", "customer", "--kind", "paid=category"
    found, expected = (compare(first, path, *flags).json for path in (text, folder))
    assert (found["differs"], found["columns"][0]["name"]) == (True, "price")
    for finding in found["findings"] + expected["findings"]:
        # Examples quote the cells as each file spells them.
        finding["examples"] = [example["row"] for example in finding["examples"]]
    assert found | {"notes": []} == expected | {"notes": []}
