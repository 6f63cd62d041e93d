"""Bring the tables of both sides under one schema, so that how each was saved plays no part."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from .._backend.notes import note
from .cells import MAX_STRAYS, Cells, parse, tidy, without_unit
from .source import Source

_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")
_MIN_VALUES = 20  # with fewer, a word among numbers is one more level


def match_key(name: str) -> str:
    """Drop what does not tell headers apart: letter case, and stray spaces."""
    return " ".join(
        unicodedata.normalize("NFKC", name).lstrip("\ufeff").split()
    ).casefold()


class Side:
    """The files of one side, each as its columns by their keys."""

    def __init__(self, tables: Sequence[tuple[Source, pa.Table]]):
        self.source = tables[0][0]
        self.files = [(source, _keyed(table, source)) for source, table in tables]
        self.names = {key: name for key, (name, _) in self.files[0][1].items()}
        for source, columns in self.files:
            if odd := sorted(columns.keys() ^ self.names.keys()):
                raise ValueError(
                    f"{source} and {self.source.path} differ in the columns {odd[:10]}. The "
                    "files of one folder must have the same columns."
                )

    def pop(self, key: str) -> list[tuple[Source, pa.ChunkedArray]]:
        """Hand over a column of each file, so that its memory is freed once it is read."""
        return [(source, columns.pop(key)[1]) for source, columns in self.files]


def _keyed(table: pa.Table, source: Source) -> dict[str, tuple[str, pa.ChunkedArray]]:
    columns, counts = {}, Counter[str]()
    for place, (header, column) in enumerate(
        zip(table.column_names, table.columns, strict=True), 1
    ):
        name = " ".join(header.split())
        if _UNNAMED.fullmatch(name):
            if tidy(column, source).null_count < len(column):
                note(
                    "reading",
                    f"Column {place} of {source.side} has no name, and was left out.",
                )
            continue
        if count := counts[key := match_key(name)]:
            note(
                "repeated_names",
                "Columns that share a name were matched in order.",
                [name],
            )
            name = f"{name}.{count}"
        counts[key] += 1
        columns[match_key(name)] = name, column
    return columns


def find_columns(asked: Iterable[str], flag: str, sides: Sequence[Side]) -> list[str]:
    """Return the names that the result will use for columns that a flag names."""
    names = sides[1].names | sides[0].names
    if unknown := [name for name in asked if match_key(name) not in names]:
        raise ValueError(
            f"{flag} names {unknown[0]!r}, which is in neither file. The columns are "
            f"{list(names.values())[:50]}."
        )
    return [names[match_key(name)] for name in asked]


def shared_tables(
    sides: Sequence[Side], ignored: Collection[str], as_text: Collection[str]
) -> list[pa.Table]:
    """Return the columns that both sides have, in the order of their names."""
    old, new = sides
    if not old.names.keys() & new.names.keys():
        raise ValueError(
            f"The files share no column: {old.source} has {list(old.names.values())[:5]}, and "
            f"{new.source} has {list(new.names.values())[:5]}. Each needs a header row, and "
            "--delimiter if its cells were split wrongly."
        )
    for side, other in (old, new), (new, old):
        alone = [name for key, name in side.names.items() if key not in other.names]
        if alone := [name for name in alone if name not in ignored]:
            note("unshared", f"Only in {side.source.side}, and so not compared.", alone)
    if ignored:
        note("ignored", "These columns were left out, as asked.", ignored)
    columns: list[dict[str, pa.Array]] = [{}, {}]
    for key in sorted(old.names.keys() & new.names.keys()):
        if (name := old.names[key]) in ignored:
            continue
        stored = [(s, tidy(own, s)) for side in sides for s, own in side.pop(key)]
        if name not in as_text:
            bare = without_unit([own for _, own in stored], name)
            pairs = zip(stored, bare, strict=True)
            parts = _one_type([parse(own, s, name) for (s, _), own in pairs], name)
        else:
            parts = _as_text(stored, name)
        split = len(old.files)
        for found, own in zip(columns, (parts[:split], parts[split:]), strict=True):
            found[name] = pa.concat_arrays(own) if own[1:] else own[0]
            if own[0].type == pa.large_string():
                found[name] = found[name].dictionary_encode()
        pa.default_memory_pool().release_unused()
    if not columns[0]:
        raise ValueError(
            "No column is left to compare, once those in --ignore are out."
        )
    return [_without_empty_rows(pa.table(own)) for own in columns]


def _as_text(files: list[tuple[Source, pa.Array]], name: str) -> list[pa.Array]:
    """Keep text as it is written, unless another file has the column as numbers or dates."""
    parts = [own for _, own in files]
    if any(own.type != pa.large_string() for own in parts):
        cells = [parse(_unpadded(own), source, name) for source, own in files]
        if all(own.values is not None and not own.strays for own in cells):
            parts = _one_type(cells, name)
    return [own.cast(pa.large_string()) for own in parts]


def _unpadded(values: pa.Array) -> pa.Array:
    if values.type != pa.large_string():
        return values
    return pc.replace_substring_regex(values, r"^0+(\d+)$", r"\1")


def _without_empty_rows(table: pa.Table) -> pa.Table:
    if not all(column.null_count for column in table.columns):
        return table
    kept = table.filter(reduce(pc.or_, map(pc.is_valid, table.columns)))
    if len(kept) < len(table):
        note("reading", "Rows with no value in any compared column were left out.")
    return kept


def _one_type(files: list[Cells], name: str) -> list[pa.Array]:
    """Choose one type for a column. A file in which it is empty has no say."""
    filled = [own for own in files if own.stored.null_count < len(own.stored)]
    if any(pa.types.is_nested(own.stored.type) for own in filled):
        raise ValueError(
            f"Column {name!r} holds lists, which cannot be compared. Leave it out with "
            "--ignore, or save embeddings as .npy."
        )
    typed = [own for own in filled if own.values is not None]
    _refuse_grouped_thousands(typed, name)
    types = {own.values.type for own in typed if own.values is not None}
    if len(types) > 1 and all(
        pa.types.is_integer(t) or pa.types.is_floating(t) for t in types
    ):
        whole = all(pa.types.is_integer(t) and t != pa.uint64() for t in types)
        types = {pa.int64() if whole else pa.float64()}
    strays = sorted({word for own in typed for word in own.strays})
    if len(typed) == len(filled) and len(types) <= 1:
        varied = strays and max(len(own.stored.unique()) for own in typed) > _MIN_VALUES
        codes = any(
            word.isdecimal() for word in strays
        )  # such as 007, which is no blank
        if not strays or (varied and len(strays) <= MAX_STRAYS and not codes):
            if strays:
                note(
                    "reading", f"Among its values, {strays} counted as missing.", [name]
                )
            type_ = next(iter(types), pa.float64())
            return [
                pa.nulls(len(own.stored), type_)
                if own.values is None or own.values.null_count == len(own.values)
                else own.values.cast(type_, safe=False)
                for own in files
            ]
    texts = [own.stored.cast(pa.large_string()) for own in files]
    _refuse_two_spellings(files, texts, name)
    return texts


def _refuse_grouped_thousands(files: list[Cells], name: str) -> None:
    """Beside a file of whole numbers, 2.787 may well be 2787."""
    numbers = [
        own
        for own in files
        if own.values is not None
        and (
            pa.types.is_integer(own.values.type)
            or pa.types.is_floating(own.values.type)
        )
    ]
    if not any(_is_whole(own.values) for own in numbers):
        return
    for own in numbers:
        if own.stored.type != pa.large_string() or own.source.decimal:
            continue
        dotted = own.stored.filter(pc.match_substring(own.stored, "."))
        if pc.all(pc.match_substring_regex(dotted, r"^-?[1-9]\d{0,2}\.\d{3}$")).as_py():
            example = dotted[0].as_py()
            raise ValueError(
                f"Column {name!r} of {own.source} has numbers such as {example!r}. If the "
                f"dot marks thousands, {own.source.advise('decimal', 'comma', 'point')}. If "
                "it is a decimal point, pass --decimal point."
            )


def _is_whole(numbers: pa.Array) -> bool:
    floats = numbers.cast(pa.float64(), safe=False)  # ids may have more digits than fit
    return bool(pc.all(pc.equal(pc.floor(floats), floats)).as_py())


def _refuse_two_spellings(files: list[Cells], texts: list[pa.Array], name: str) -> None:
    """Text that has nothing in common with another file's numbers or dates is no finding."""
    pairs = [(own, text.drop_null()) for own, text in zip(files, texts, strict=True)]
    typed = next(
        ((o, t) for o, t in pairs if len(t) and o.values is not None and not o.strays),
        None,
    )
    if typed is None:
        return
    own, text = typed
    shapes = _shapes(text).unique()
    whole = own.values is not None and pa.types.is_integer(own.values.type)
    for other, words in pairs:
        odd = words.filter(pc.invert(pc.is_in(_shapes(words), shapes)))
        padded = pc.any(pc.match_substring_regex(words, r"^0\d+$")).as_py()
        if 2 * len(odd) > len(words) or (padded and whole):
            example = odd if len(odd) else words.filter(pc.starts_with(words, "0"))
            raise ValueError(
                f"Column {name!r} has values such as {text[0].as_py()!r} in {own.source}, but "
                f"{example[0].as_py()[:60]!r} in {other.source}. Save both alike, "
                f"leave it out with --ignore, or pass --kind {name}=category."
            )


def _shapes(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, r"\d+", "0")
