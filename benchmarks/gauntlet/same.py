"""Ways of saving or sharing the same rows. Each makes a case of a table and a generator."""

from csv import QUOTE_ALL

import numpy as np
import pandas as pd

from . import tables
from .case import ROWS, Case, csv, parquet, require
from .tables import as_text, halves


def saved(save, columns=None, flags=lambda table: ()):
    """Only the file differs."""

    def way(table, rng):
        old, _ = halves(table.assign(**columns(table)) if columns else table)
        return Case(old, old, save, flags(old), aligned=True)

    return way


def stored(columns, convert):
    """Every column of one sort is held in another form."""

    def way(table, rng):
        require(chosen := columns(table))
        old, _ = halves(table.assign(**chosen))
        new = old.assign(**{name: convert(old[name]) for name in chosen})
        return Case(old, new, aligned=True)

    return way


def shared(choose, **truth):
    """The new sample has some or all of the old rows, which are the table's first."""
    return lambda table, rng: Case(table[:ROWS], choose(table), **truth)


def _workbook(table, stem):
    # A workbook cannot hold control characters, and takes "=" for a formula.
    for cells in tables.words(table).values():
        require(not cells.str.contains(r"^=|[\x00-\x1f]", na=False).any())
    table.to_excel(path := stem.with_suffix(".xlsx"), index=False)
    return path


def _json_lines(table, stem):
    # pandas writes ten decimals, which truly changes tiny numbers, and no infinity.
    for cells in tables.numbers(table).values():
        require(np.allclose(cells.round(10), cells, 1e-8, 0, equal_nan=True))
        require(not np.isinf(cells).any())
    table.to_json(path := stem.with_suffix(".jsonl"), orient="records", lines=True)
    return path


def _titled(table, stem):
    text = "Monthly export\n\n" + table.to_csv(index=False, lineterminator="\n")
    (path := stem.with_suffix(".csv")).write_text(text, "utf-8")
    return path


def _respelled(table, stem):
    return csv()(
        table.rename(columns=lambda name: name.replace("_", " ").upper()), stem
    )


def _thousands(table, stem):
    marked = {name: as_text(own, "{:,}") for name, own in tables.numbers(table).items()}
    require(any(own.str.contains(",", na=False).any() for own in marked.values()))
    return csv()(table.assign(**marked), stem)


def _parts(table, stem):
    stem.mkdir()
    for start in range(0, ROWS, 128):
        csv()(table[start : start + 128], stem / f"part-{start:03}")
    return stem


def _partitioned(table, stem):
    column = tables.stratum(table, np.random.default_rng(0))
    require(table[column].nunique() <= 12)
    table.to_parquet(stem, partition_cols=[column], index=False)
    return stem


def _decimal(mark, form):
    """Give the flag if some column's only marks are like that of 1,234."""

    def flags(table):
        for cells in tables.numbers(table).values():
            texts = as_text(cells.dropna(), form)
            marked = texts[texts.str.contains("[.,]")]
            if len(marked) and marked.str.fullmatch(r"-?\d{1,3}[.,]\d{3}").all():
                return "--decimal", "point", "--decimal", mark
        return ()

    return flags


def _order(first):
    """Give the flag if some column has no day that could not be a month."""

    def flags(table):
        days = [cells.dt.day for _, cells in table.select_dtypes("datetime").items()]
        return ("--dates", first) if any(own.max() <= 12 for own in days) else ()

    return flags


def _encoded(name):
    def save(table, stem):
        require((text := table.to_csv()).encode(name, "ignore").decode(name) == text)
        return csv(encoding=name)(table, stem)

    flags = "--encoding", "utf-8", "--encoding", name
    return saved(save, tables.accents, lambda table: flags)


WAYS = {
    "copy": saved(parquet),
    "gzipped-csv": saved(csv(".csv.gz")),
    "tsv": saved(csv(".tsv", sep="\t")),
    "quoted-pipes": saved(csv(sep="|", quoting=QUOTE_ALL)),
    "windows": saved(csv(encoding="utf-8-sig", lineterminator="\r\n")),
    "index-and-nulls": saved(csv(index=True, na_rep="NULL")),
    "exponents": saved(csv(float_format="%.14E"), tables.thirds),
    "decimal-comma": saved(csv(sep=";", decimal=","), flags=_decimal("comma", "{}")),
    "thousands": saved(_thousands, flags=_decimal("point", "{:,}")),
    "day-first": saved(csv(date_format="%d/%m/%Y"), tables.dates, _order("day-first")),
    "us-dates": saved(csv(date_format="%m/%d/%Y"), tables.dates, _order("month-first")),
    "cp1252": _encoded("cp1252"),
    "title": saved(_titled),
    "header": saved(_respelled),
    "workbook": saved(_workbook),
    "json-lines": saved(_json_lines, tables.thirds),
    "parts": saved(_parts),
    "partitioned": saved(_partitioned),
    "float32": stored(tables.fractions, lambda cells: cells.astype("float32")),
    "wholes-as-floats": stored(tables.wholes, lambda cells: cells.astype(float)),
    "nullable": stored(dict, pd.Series.convert_dtypes),
    "categorical": stored(dict, lambda cells: cells.astype("category")),
    "numbers-as-text": stored(tables.numbers, as_text),
    "12-digits": stored(tables.thirds, lambda c: as_text(c, "{:.12g}").astype(float)),
    "arithmetic": stored(tables.fractions, lambda cells: cells * 0.1 * 10),
    "nfd": stored(tables.accents, lambda cells: cells.str.normalize("NFD")),
    "iso-dates": stored(tables.dates, lambda c: c.dt.strftime("%Y-%m-%dT%H:%M:%S")),
    "month-names": stored(
        tables.months, lambda c: pd.to_datetime(c).dt.strftime("%b %Y")
    ),
    "column-order": shared(lambda table: table.iloc[:ROWS, ::-1], aligned=True),
    "sorted": shared(lambda table: table[:ROWS].sort_values(list(table))),
    "appended": shared(lambda table: table[: ROWS + ROWS // 50], changed=0.02),
    "subset": shared(lambda table: table[: ROWS // 2], independent=True),
    "overlapping": shared(lambda table: table[ROWS // 2 :][:ROWS], independent=True),
}
