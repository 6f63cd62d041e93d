"""Read each format with its library. What the cells mean is decided later, for both sides."""

import csv
import gzip
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet
import python_calamine

from .._backend.notes import note
from .._data.pictures import image_suffixes, visible_files
from .database import connect
from .grids import as_table
from .source import MAX_CELL_LENGTH, MAX_TEXT_LENGTH, Source


class Tables(list[tuple[Source, pa.Table]]):
    """The tables of one side, each with its own file."""


Contents = Tables | list[str] | np.ndarray | Path

_DAMAGE = (
    *(pa.ArrowException, python_calamine.CalamineError, gzip.BadGzipFile),
    *(zlib.error, EOFError),
)


def read_source(source: Source) -> Contents:
    """Return tables with their files, lines of text, an array or a folder of images."""
    path = source.path
    if not path.exists():
        raise ValueError(f"{source} does not exist.")
    if path.is_dir():
        return _read_folder(source)
    if _suffix(path) in _TABLES:
        return Tables([(source, _read_table(source))])
    if _suffix(path) not in _OTHERS:
        raise ValueError(
            f"{source} has no suffix that names its format. Rename it to end in one of "
            f"{', '.join([*_TABLES, *_OTHERS])}, or pass a folder of images."
        )
    with _reading(source):
        return _OTHERS[_suffix(path)](source)


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def _reading(source: Source) -> Iterator[None]:
    """Name the file in whatever goes wrong while it is read."""
    if not source.path.stat().st_size:
        raise ValueError(f"{source} is empty.")
    try:
        yield
    except UnicodeError as error:
        raise ValueError(
            f"{source} is not in the encoding {source.encoding or 'utf-8'}. Spreadsheets often "
            f"save in cp1252 or utf-16: {source.advise('encoding', 'cp1252', 'utf-8')}."
        ) from error
    except (*_DAMAGE, OSError) as error:
        raise ValueError(
            f"{source} cannot be read as {_suffix(source.path)}, and may be truncated or "
            f"damaged: {str(error)[:300]}"
        ) from error


def _read_folder(source: Source) -> Contents:
    files = visible_files(source.path)
    if any(path.suffix.lower() in image_suffixes() for path in files):
        return source.path
    # Spark and Excel leave files whose names start so.
    files = [path for path in files if not path.name.startswith(("_", "~$"))]
    parts = [replace(source, path=path) for path in files if _suffix(path) in _TABLES]
    if not parts:
        raise ValueError(f"{source} is a folder with no images and no table files.")
    if others := [path.name for path in files if _suffix(path) not in _TABLES]:
        note(
            "other_files",
            f"{len(others):,} file(s) of {source.side} are not tables and were left out, such "
            f"as {others[:3]}.",
        )
    tables, n_rows = Tables(), 0
    for part in parts:
        tables.append((part, table := _read_table(part)))
        source.check_size(n_rows := n_rows + table.num_rows, table.num_columns)
    return tables


def _read_table(source: Source) -> pa.Table:
    with _reading(source):
        table = _TABLES[_suffix(source.path)](source)
    while any(pa.types.is_struct(type_) for type_ in table.schema.types):
        table = table.flatten()
    source.check_size(*table.shape)
    return table


@contextmanager
def _as_utf8(source: Source) -> Iterator[Path]:
    """Copy a file of text under a name of our own, as DuckDB takes names for patterns."""
    opener = gzip.open if source.path.suffix.lower() == ".gz" else open
    encoding = "utf-8-sig" if source.encoding in (None, "utf-8") else source.encoding
    with tempfile.TemporaryDirectory() as folder:
        with (
            opener(source.path, "rt", encoding=encoding) as file,
            open(
                path := Path(folder, "text"), "w", encoding="utf-8", newline=""
            ) as copy,
        ):
            length = 0
            while block := file.read(2**20):
                if "\0" in block:  # as in UTF-16, or in what is not text at all
                    raise UnicodeError
                if (length := length + copy.write(block)) > MAX_TEXT_LENGTH:
                    raise ValueError(
                        f"{source} holds more than {MAX_TEXT_LENGTH:,} characters, which is "
                        "the limit. Compare a part of it."
                    )
        yield path


def _read_delimited(source: Source) -> pa.Table:
    csv.field_size_limit(MAX_CELL_LENGTH)
    with _as_utf8(source) as path, path.open(encoding="utf-8", newline="") as file:
        delimiter = source.delimiter or _sniff_delimiter(path, source)
        # DuckDB's own reader takes a ragged file for one column, or skips rows in silence.
        reader = csv.reader(
            file, delimiter=delimiter, skipinitialspace=True, strict=True
        )
        try:
            return as_table(((reader.line_num, row) for row in reader), source)
        except csv.Error as error:
            raise ValueError(
                f"{source} cannot be read at line {reader.line_num:,}: {error}. Look there and "
                "above for a quotation mark that is not closed, or not doubled within a cell."
            ) from error


def _sniff_delimiter(path: Path, source: Source) -> str:
    query = """
        SELECT Delimiter FROM sniff_csv(?, header = false, all_varchar = true, quote = '"',
            escape = '"', comment = '', null_padding = true, ignore_errors = true,
            strict_mode = false, max_line_size = 30000000)
    """
    usual = "\t" if _suffix(source.path) == ".tsv" else ","
    with connect() as database:
        ((delimiter,),) = database.execute(query, [str(path)]).fetchall()
    if delimiter != usual:
        note("reading", f"{source.side} was read with {delimiter!r} between its cells.")
    return str(delimiter)


def _read_parquet(source: Source) -> pa.Table:
    with source.path.open("rb") as file:
        parquet = pyarrow.parquet.ParquetFile(file)
        source.check_size(parquet.metadata.num_rows, parquet.metadata.num_columns)
        table = parquet.read()
    # pandas keeps an index that counts the rows only in the metadata, but writes it to a CSV.
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["name"] is not None:
            numbers = np.arange(index["start"], index["stop"], index["step"])
            if len(numbers) == table.num_rows:
                table = table.append_column(str(index["name"]), pa.array(numbers))
    return table


def _read_json_lines(source: Source) -> pa.Table:
    with _as_utf8(source) as path:
        return pyarrow.json.read_json(path, pyarrow.json.ReadOptions(block_size=2**25))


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
    source.check_size(sheet.height, sheet.width)
    rows = ([_as_text(cell) for cell in row] for row in sheet.iter_rows())
    return as_table(enumerate(rows if sheet.height else (), 1), source)


def _as_text(cell: object) -> str:
    # A workbook holds every number as a float.
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _read_lines(source: Source) -> list[str]:
    with _as_utf8(source) as path:
        lines = [line.strip() for line in path.read_text("utf-8").split("\n")]
    texts = list(filter(None, lines))
    source.check_size(len(texts), 1)
    source.check_cell_length(max(map(len, lines)))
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
    **dict.fromkeys((".csv", ".tsv"), _read_delimited),
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
    **dict.fromkeys((".jsonl", ".ndjson"), _read_json_lines),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), _read_workbook),
}
_OTHERS: dict[str, Callable[[Source], Contents]] = {
    ".txt": _read_lines,
    ".npy": _read_array,
}
