"""Read each format with its library. Text stays text, for the package to interpret."""

import csv
import gzip
import json
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import TypeAlias
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
import python_calamine

from .._data.columns import as_word
from .._data.images import image_suffixes, visible_files
from .._data.spellings import BLANKS
from .._notes import note
from .delimited import read_delimited
from .grids import as_table
from .headers import named_like, with_distinct_names
from .source import Source

Contents: TypeAlias = pa.Table | list[str] | np.ndarray | Path

_STRINGS = pa.string(), pa.large_string(), pa.string_view()
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]]*")
_DAMAGE = (
    *(pa.ArrowException, python_calamine.CalamineError, gzip.BadGzipFile),
    *(zlib.error, EOFError, csv.Error, json.JSONDecodeError, RecursionError),
)


def read_source(source: Source) -> Contents:
    """Return a table, lines of text, an array or a folder of images."""
    path = source.path
    if not path.exists():
        raise ValueError(f"{source} does not exist.")
    if path.is_dir():
        return _read_folder(source)
    if source.suffix in _TABLES:
        return _without_empty_rows(_read_table(source))
    if source.suffix not in _OTHERS:
        raise ValueError(
            f"{source} has no suffix that names its format. Rename it to end in one of "
            f"{', '.join([*_TABLES, *_OTHERS])}, or pass a folder of images."
        )
    with _reading(source):
        return _OTHERS[source.suffix](source)


@contextmanager
def _reading(source: Source) -> Iterator[None]:
    """Name the file in whatever goes wrong while it is read."""
    if not source.path.stat().st_size:
        raise ValueError(f"{source} is empty.")
    try:
        yield
    except UnicodeError as error:
        old, new = ("cp1252", "utf-8") if source.side == "OLD" else ("utf-8", "cp1252")
        raise ValueError(
            f"{source} is not in the encoding {source.encoding or 'utf-8'}. Spreadsheets often "
            f"save in cp1252 or utf-16: pass --encoding cp1252 if both files are so, or else "
            f"one for each: --encoding {old} --encoding {new}."
        ) from error
    except (*_DAMAGE, OSError) as error:
        raise ValueError(
            f"{source} cannot be read as {source.suffix}, and may be truncated or "
            f"damaged: {str(error)[:300]}"
        ) from error


def _read_folder(source: Source) -> Contents:
    files = visible_files(source.path)
    if any(path.suffix.lower() in image_suffixes() for path in files):
        return source.path
    files = [path for path in files if not _is_left_over(path, source.path)]
    found = [replace(source, path=path) for path in files]
    parts = [part for part in found if part.suffix in _TABLES]
    # Beside tables of another format, a .json file is a manifest or a schema.
    parts = [part for part in parts if part.suffix != ".json"] or parts
    if not parts:
        raise ValueError(f"{source} is a folder with no images and no table files.")
    if others := sorted(part.path.name for part in set(found) - set(parts)):
        note(
            "other_files",
            f"{len(others):,} file(s) of {source.side} are not tables and were left out, such "
            f"as {others[:3]}.",
        )
    tables, n_rows = list[pa.Table](), 0
    for part in parts:
        table = _read_table(part)
        # A folder named state=NY holds rows whose files lack that column.
        for folder in part.path.relative_to(source.path).parent.parts:
            name, is_partition, value = map(unquote, folder.partition("="))
            if is_partition and name not in table.column_names:
                cell = "" if value == "__HIVE_DEFAULT_PARTITION__" else value
                table = table.append_column(name, _as_words([cell] * len(table)))
        tables.append(table := named_like(table, tables[0] if tables else table))
        if odd := sorted(set(table.column_names) ^ set(tables[0].column_names)):
            raise ValueError(
                f"{part} and {parts[0].path} differ in the columns {odd[:10]}. The files of "
                "one folder must have the same columns."
            )
        source.check_size(n_rows := n_rows + table.num_rows, table.num_columns)
    names = tables[0].column_names
    columns = {name: _joined([table[name] for table in tables]) for name in names}
    return _without_empty_rows(pa.table(columns))


def _joined(parts: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Lay a column's parts end to end, as text if the files do not agree on its type."""
    if len({part.type for part in parts}) > 1:
        return _as_words([cell for part in parts for cell in part.to_pylist()])
    return pa.chunked_array(
        [chunk for part in parts for chunk in part.chunks], parts[0].type
    )


def _is_left_over(path: Path, folder: Path) -> bool:
    """Recognise what Spark and Excel leave beside the data, and parts of no bytes."""
    names = path.relative_to(folder).parts
    is_private = any(name.startswith(("_", "~$")) and "=" not in name for name in names)
    return is_private or not path.stat().st_size


def _read_table(source: Source) -> pa.Table:
    with _reading(source):
        table = _TABLES[source.suffix](source)
    while any(pa.types.is_struct(type_) for type_ in table.schema.types):
        table = table.flatten()
    source.check_size(*table.shape)
    columns = [_unwrapped(column, source) for column in table.columns]
    return with_distinct_names(pa.table(columns, table.column_names), source)


def _unwrapped(column: pa.ChunkedArray, source: Source) -> pa.ChunkedArray:
    """Undo Arrow's several ways of storing strings."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if getattr(column.type, "extension_name", None) == "arrow.uuid":
        return _as_words(column.to_pylist())
    if column.type in _STRINGS:
        column = column.cast(pa.large_string())
        source.check_cell_length(pc.max(pc.utf8_length(column)).as_py() or 0)
    return column


def _as_words(cells: list[object]) -> pa.ChunkedArray:
    words = [cell if cell is None else as_word(cell) for cell in cells]
    return pa.chunked_array([words], pa.large_string())


def _without_empty_rows(table: pa.Table) -> pa.Table:
    """Drop the rows with no value, but for a single column, where those are missing cells."""
    if table.num_columns < 2:
        return table
    empty = reduce(pc.and_, map(_is_blank, table.columns))
    if not pc.any(empty).as_py():
        return table
    note("reading", "Rows with no value at all were left out.")
    return table.filter(pc.invert(empty))


def _is_blank(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type == pa.large_string():
        return pc.is_in(column, pa.array([None, *BLANKS], column.type))
    if column.type == pa.float16():  # Older pyarrows cannot look for NaN in these.
        column = column.cast(pa.float32())
    return pc.is_null(column, nan_is_null=True)


def _read_parquet(source: Source) -> pa.Table:
    with source.path.open("rb") as file:
        # In nanoseconds, Spark's timestamps after the year 2262 would wrap around.
        parquet = pyarrow.parquet.ParquetFile(file, coerce_int96_timestamp_unit="us")
        source.check_size(parquet.metadata.num_rows, parquet.metadata.num_columns)
        table = parquet.read()
    # pandas keeps an index that counts the rows only in the metadata, but writes it to a CSV.
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["name"] is not None:
            numbers = np.arange(index["start"], index["stop"], index["step"])
            if len(numbers) == table.num_rows:
                table = table.append_column(str(index["name"]), pa.array(numbers))
    return table


def _read_json(source: Source) -> pa.Table:
    """Read records that follow each other, on lines of their own or in one array."""
    text, decoder = "".join(source.lines()), json.JSONDecoder()
    records, names, end = list[dict[str, object]](), dict[str, object](), 0
    while (gap := _BETWEEN_RECORDS.match(text, end)) and gap.end() < len(text):
        record, end = decoder.raw_decode(text, gap.end())
        if not isinstance(record, dict):
            raise ValueError(
                f"{source} has {repr(record)[:60]} where a record should be. Save each row "
                'as an object, such as {"price": 1}.'
            )
        records.append(dict(_fields(record, "")))
        names |= records[-1]
    source.check_size(len(records), len(names))
    # A record that is null in some rows is no column beside its own fields.
    nested = {name.rpartition(".")[0] for name in names}
    columns = {}
    for name in names:
        cells = [record.get(name) for record in records]
        types = set(map(type, cells)) - {type(None)}
        if types in ({float}, {float, int}):
            columns[name] = np.array(cells, float)
        elif types or name not in nested:
            columns[name] = _as_words(cells)
    return pa.table(columns)


def _fields(record: dict[str, object], prefix: str) -> Iterator[tuple[str, object]]:
    for name, cell in record.items():
        if isinstance(cell, dict):
            yield from _fields(cell, f"{prefix}{name}.")
        else:
            yield prefix + name, cell


def _read_workbook(source: Source) -> pa.Table:
    with source.path.open("rb") as file:
        workbook = python_calamine.load_workbook(file)
    names = workbook.sheet_names
    if source.sheet is None:
        chosen = [name for name in names if workbook.get_sheet_by_name(name).height]
    else:
        chosen = [name for name in names if name.casefold() == source.sheet.casefold()]
    if len(chosen) > 1 or (source.sheet and not chosen):
        raise ValueError(
            f"{source} has the sheets {names}. Name one with --sheet, and give the flag twice "
            "if it differs between OLD and NEW."
        )
    sheet = workbook.get_sheet_by_name((chosen or names)[0])
    source.check_size(*(sheet.end or (0, 0)))
    rows = [list(map(_written, row)) for row in sheet.to_python(skip_empty_area=False)]
    # A cell that is merged with those below it holds its value for each of their rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return as_table(enumerate(rows, 1), source)


def _written(cell: object) -> str:
    # A workbook holds every number as a float.
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _read_lines(source: Source) -> list[str]:
    lines = [line.strip() for line in source.lines()]
    texts = list(filter(None, lines))
    source.check_size(len(texts), 1)
    source.check_cell_length(max(map(len, lines), default=0))
    note(
        "reading", "Each line of a text file is one item, and empty lines are left out."
    )
    return texts


def _read_array(source: Source) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(source.path, "r")
    except ValueError as error:
        raise OSError(error) from error
    source.check_size(len(np.atleast_1d(array)), 1)
    return array


_TABLES: dict[str, Callable[[Source], pa.Table]] = {
    **dict.fromkeys((".csv", ".tsv"), read_delimited),
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _read_json),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _read_workbook),
}
_OTHERS: dict[str, Callable[[Source], Contents]] = {
    ".txt": _read_lines,
    ".npy": _read_array,
}
