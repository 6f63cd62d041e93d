"""Read each format with its library. Text stays text, for the package to interpret."""

import itertools
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeAlias
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import python_calamine

from .._data.images import image_suffixes, visible_files
from .._notes import note
from .delimited import read_delimited
from .grids import as_batch, as_stored, take_head
from .parts import Part, Parts, as_words
from .source import BLOCK_LENGTH, Source, Stored

Contents: TypeAlias = Parts | list[str] | np.ndarray | Path
_Record: TypeAlias = dict[str, object]

_BETWEEN_RECORDS = re.compile(r"[\s,\[\]]*")
_BATCH_CELLS = 2**19
_MIN_BATCH_ROWS = 256  # as each column of a batch has a fixed cost


def check_source(source: Source) -> None:
    """Refuse what can be refused without reading anything."""
    if not source.path.exists():
        raise ValueError(f"{source} does not exist.")
    if source.path.is_dir():
        return
    if source.suffix not in _TABLES | _OTHERS:
        raise ValueError(
            f"{source} has no suffix that names its format. Rename it to end in one of "
            f"{', '.join([*_TABLES, *_OTHERS])}, or pass a folder of images."
        )
    if not source.path.stat().st_size:
        raise ValueError(f"{source} is empty.")


def read_source(source: Source) -> Contents:
    """Return the parts of a table, lines of text, an array or a folder of images."""
    if source.path.is_dir():
        return _read_folder(source)
    if source.suffix in _TABLES:
        return Parts.of(source, [_read_part(source, source.path.parent)])
    with source.reading():
        return _OTHERS[source.suffix](source)


def _read_folder(source: Source) -> Contents:
    files = visible_files(source.path)
    if any(path.suffix.lower() in image_suffixes() for path in files):
        return source.path
    parts = table_files(source, files)
    return Parts.of(source, (_read_part(part, source.path) for part in parts))


def table_files(source: Source, files: list[Path]) -> list[Source]:
    """Choose the tables among a folder's files."""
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
    return parts


def _is_left_over(path: Path, folder: Path) -> bool:
    """Recognise what Spark and Excel leave beside the data, and parts of no bytes."""
    names = path.relative_to(folder).parts
    is_private = any(name.startswith(("_", "~$")) and "=" not in name for name in names)
    return is_private or not path.stat().st_size


def _read_part(source: Source, root: Path) -> Part:
    with source.reading():
        stored = _TABLES[source.suffix](source)
    # A folder named state=NY holds rows whose files lack that column.
    constants = {}
    for folder in source.path.relative_to(root).parent.parts:
        name, is_partition, value = map(unquote, folder.partition("="))
        if is_partition:
            constants[name] = "" if value == "__HIVE_DEFAULT_PARTITION__" else value
    return Part.of(source, stored, constants)


def _read_parquet(source: Source) -> Stored:
    """Read only the footer now, and the rows whenever they are asked for."""

    def opened(file: pa.NativeFile) -> pyarrow.parquet.ParquetFile:
        return pyarrow.parquet.ParquetFile(
            file,
            # In nanoseconds, Spark's timestamps after the year 2262 would wrap around.
            coerce_int96_timestamp_unit="us",
            # Without these, a whole row group would be in memory, however large it is.
            buffer_size=2**16,
            pre_buffer=False,
        )

    with pa.OSFile(os.fsencode(source.path)) as file:
        schema, n_rows = (footer := opened(file)).schema_arrow, footer.metadata.num_rows
    # pandas keeps an index that counts the rows only in the metadata, but writes it to a CSV.
    indices = {
        str(index["name"]): numbers
        for index in (schema.pandas_metadata or {}).get("index_columns", ())
        if isinstance(index, dict) and index["name"] is not None
        if len(numbers := range(index["start"], index["stop"], index["step"])) == n_rows
    }
    names = [*_flattened(pa.Table.from_batches([], schema)).column_names, *indices]

    def batches() -> Iterator[pa.Table]:
        stop, size = 0, max(_MIN_BATCH_ROWS, _BATCH_CELLS // max(1, len(names)))
        with pa.OSFile(os.fsencode(source.path)) as file:
            for batch in opened(file).iter_batches(size):
                table, start, stop = (
                    _flattened(pa.table(batch)),
                    stop,
                    stop + len(batch),
                )
                for name, numbers in indices.items():
                    own = numbers[start:stop]
                    table = table.append_column(
                        name, [np.arange(own.start, own.stop, own.step)]
                    )
                yield table

    return Stored(names, n_rows, batches)


def _flattened(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(type_) for type_ in table.schema.types):
        table = table.flatten()
    return table


def _read_json(source: Source) -> Stored:
    """Spool each batch of records by itself, as a later one may have more fields."""
    spools, has_values, n_rows = list[Stored](), dict[str, bool](), 0
    for records in _in_batches(_records(source)):
        own = dict.fromkeys(itertools.chain.from_iterable(records))
        source.check_room(len(records), len(own))
        batch = pa.table(
            {name: _as_array([r.get(name) for r in records]) for name in own}
        )
        for name, column in zip(own, batch.columns, strict=True):
            has_values[name] = has_values.get(name) or column.type != pa.null()
        source.check_size(n_rows := n_rows + len(batch), len(has_values))
        spools.append(Stored.spooled(batch.schema, [batch]))
    # A record that is null in some rows is no column beside its own fields.
    nested = {name.rpartition(".")[0] for name in has_values}
    names = [name for name in has_values if has_values[name] or name not in nested]

    def batches() -> Iterator[pa.Table]:
        for spool in spools:
            for batch in spool.open():
                held, nulls = set(spool.names), pa.nulls(len(batch))
                yield pa.table({n: batch[n] if n in held else nulls for n in names})

    return Stored(names, n_rows, batches)


def _records(source: Source) -> Iterator[_Record]:
    """Read records that follow each other, on lines of their own or in one array."""
    decoder, block, end = json.JSONDecoder(), "", 0
    with source.text() as text:
        while (gap := _BETWEEN_RECORDS.match(block, end)) is not None:
            try:
                record, end = decoder.raw_decode(block, gap.end())
            except json.JSONDecodeError as error:
                # A block ends with a line, so a record that it cuts short fails at its end.
                rest = block[gap.end() :]
                if error.pos == len(block) and (
                    more := text.read(BLOCK_LENGTH + len(rest))
                ):
                    block, end = rest + more, 0
                    continue
                if not rest:
                    return
                line = text.n_lines - block.count("\n", error.pos, -1)
                raise OSError(
                    f"{error.msg} (line {line:,}, column {error.colno:,})"
                ) from error
            if not isinstance(record, dict):
                raise ValueError(
                    f"{source} has {repr(record)[:60]} where a record should be. Save each row "
                    'as an object, such as {"price": 1}.'
                )
            is_nested = dict in map(type, record.values())
            yield dict(_fields(record, "")) if is_nested else record


def _in_batches(records: Iterator[_Record]) -> Iterator[list[_Record]]:
    batch, n_cells = list[_Record](), 0
    for record in records:
        # Records with no fields make no table by themselves, so they join the others.
        if n_cells >= _BATCH_CELLS and record:
            yield batch
            batch, n_cells = [], 0
        batch.append(record)
        n_cells += len(record)
    yield batch


def _as_array(cells: list[object]) -> pa.Array:
    """Keep the type that the cells share, or else write them as words."""
    types = set(map(type, cells)) - {type(None)}
    if types <= {int, float} or types in ({bool}, {str}):
        # The type may be unable to hold some integer.
        with suppress(pa.ArrowInvalid, OverflowError):
            return pa.array(cells)
    return as_words(cells)


def _fields(record: _Record, prefix: str) -> Iterator[tuple[str, object]]:
    for name, cell in record.items():
        if isinstance(cell, dict):
            yield from _fields(cell, f"{prefix}{name}.")
        else:
            yield prefix + name, cell


def _read_workbook(source: Source) -> Stored:
    with source.path.open("rb") as file:
        workbook = python_calamine.load_workbook(file)
    names = workbook.sheet_names
    knows_merges = source.suffix != ".ods"  # The library cannot read those of ODS.
    load = partial(workbook.get_sheet_by_name, load_merged_cells=knows_merges)
    if source.sheet is None:
        chosen = [name for name in names if load(name).height]
    else:
        chosen = [name for name in names if name.casefold() == source.sheet.casefold()]
    if len(chosen) > 1 or (source.sheet and not chosen):
        raise ValueError(
            f"{source} has the sheets {names}. Name one with --sheet, and give the flag twice "
            "if it differs between OLD and NEW."
        )
    sheet = load((chosen or names)[0])
    source.check_room(*(sheet.end or (0, 0)))
    rows = [list(map(_written, row)) for row in sheet.to_python(skip_empty_area=False)]
    # A cell that is merged with those below it holds its value for each of their rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if knows_merges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    top = take_head(lines := enumerate(rows, 1), source)
    return as_stored(top, [as_batch(lines, top.column_names, source)], source)


def _written(cell: object) -> str:
    # A workbook holds every number as a float.
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _read_lines(source: Source) -> list[str]:
    texts = list[str]()
    for block in source.blocks():
        lines = [line.strip() for line in block.split("\n")]
        texts += filter(None, lines)
        source.check_room(len(texts), 1)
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


_TABLES: dict[str, Callable[[Source], Stored]] = {
    **dict.fromkeys((".csv", ".tsv"), read_delimited),
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _read_json),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _read_workbook),
}
_OTHERS: dict[str, Callable[[Source], Contents]] = {
    ".txt": _read_lines,
    ".npy": _read_array,
}
