"""From the ways in which a file spells numbers, dates and blanks to their values."""

from functools import partial
from typing import NamedTuple
from unicodedata import normalize

import pyarrow as pa
import pyarrow.compute as pc

from .._backend.notes import note
from .database import connect
from .source import Source

BLANKS = [
    "",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "NaN",
    "nan",
    "NAN",
    "NULL",
    "Null",
    "null",
    "None",
    "<NA>",
    "NaT",
    r"\N",
]
MAX_STRAYS = 3  # how many different words a column of numbers or dates may hold

_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_MARKED = {  # with their thousands in groups or not
    "point": r"^[-+]?(\d*|[1-9]\d{0,2}([,' \x{a0}\x{202f}]\d{3})+)(\.\d+)?([eE][-+]?\d+)?$",
    "comma": r"^[-+]?(\d*|[1-9]\d{0,2}([.' \x{a0}\x{202f}]\d{3})+)(,\d+)?([eE][-+]?\d+)?$",
}
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
_SPELLED = ["%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]
_ORDERS = {
    "day-first": ["%d %m %y", "%d %m %Y", *_SPELLED],
    "month-first": ["%m %d %y", "%m %d %Y", *_SPELLED],
}
_DATE = r"^(\d{1,2}|[[:alpha:]]{3,9})[-/. ]+(\d{1,2}|[[:alpha:]]{3,9})[-/., ]+(\d{4}|\d\d)( |$)"
_WEEKDAY = r"^(Mon|Tues?|Wed(nes)?|Thu(rs)?|Fri|Sat(ur)?|Sun)(day)?,? +"
_UNIT = r"[$€£¥%]"
_AMOUNT = rf"^[-+]?[$€£¥] ?[-+]?\d[\d.,]*$|^[-+]?\d[\d.,]*[ \x{{a0}}]?{_UNIT}$"
_SAMPLE = 64


class Cells(NamedTuple):
    """One column of one file."""

    source: Source
    stored: pa.Array  # text is trimmed, and its blanks are null
    values: pa.Array | None  # numbers, dates or times; null where a cell is none
    strays: list[str]  # the few words that stand among those


def tidy(column: pa.ChunkedArray, source: Source) -> pa.Array:
    """Bring a column to the one type that we use for its kind, and its blanks to null."""
    type_, types = column.type, pa.types
    if types.is_dictionary(type_):
        return tidy(column.cast(type_.value_type), source)
    if type_ in (pa.string(), pa.large_string(), pa.string_view()):
        text = pc.utf8_trim_whitespace(column.cast(pa.large_string()).combine_chunks())
        source.check_cell_length(pc.max(pc.utf8_length(text)).as_py() or 0)
        if pc.any(pc.match_substring(text, "\r")).as_py():
            text = pc.replace_substring_regex(text, "\r\n?", "\n")
        if not pc.all(pc.string_is_ascii(text)).as_py():
            # The normaliser of older pyarrows takes accents apart, even for NFC.
            coded = text.dictionary_encode()
            words = map(partial(normalize, "NFC"), coded.dictionary.to_pylist())
            text = pa.array(words, text.type).take(coded.indices)
        if pc.any(pc.is_in(text, pa.array(BLANKS[1:]))).as_py():
            note(
                "reading",
                f"Words such as 'NA' and 'null' in {source.side} are missing cells.",
            )
        return pc.if_else(pc.is_in(text, pa.array(BLANKS)), None, text)
    values = column.combine_chunks()
    if getattr(type_, "extension_name", None) == "arrow.uuid":
        return pa.array(
            [id_ and str(id_) for id_ in values.to_pylist()], pa.large_string()
        )
    if types.is_floating(type_) or types.is_decimal(type_):
        values = values.cast(pa.string()) if types.is_decimal(type_) else values
        values = values.cast(pa.float64())
        return pc.if_else(pc.is_nan(values), None, values)
    if types.is_date(type_) or types.is_timestamp(type_):
        return values.cast(pa.timestamp("us"), safe=False)
    if types.is_duration(type_):
        return values.cast(pa.duration("us"), safe=False)
    if types.is_time(type_):
        return (
            values.cast(pa.time64("us"), safe=False)
            .cast(pa.int64())
            .cast(pa.duration("us"))
        )
    return values.cast(pa.int64()) if types.is_boolean(type_) else values


def without_unit(columns: list[pa.Array], name: str) -> list[pa.Array]:
    """Drop a currency or percent sign from one column of each file, if they all agree on it."""
    filled = [own for own in columns if own.null_count < len(own)]
    found = list(map(_units, filled))
    units = set().union(*found)
    # Beside 45%, a plain number could be 45 or 0.45.
    if len(units) != 1 or (units == {"%"} and not all(found)):
        return columns
    (unit,) = units
    note("reading", f"Its values were read as numbers, without their {unit!r}.", [name])
    return [
        pc.replace_substring_regex(own, rf"[ \x{{a0}}]?{_UNIT} ?", "")
        if own.type == pa.large_string()
        else own
        for own in columns
    ]


def _units(stored: pa.Array) -> set[str]:
    """Return the signs on a column's numbers, if all but a few of its words are such."""
    if stored.type != pa.large_string():
        return set()
    for some in stored.drop_null()[:_SAMPLE], stored:  # the first is a quick look
        words = some.unique().drop_null()
        amounts = _only(words, _AMOUNT)
        if amounts.null_count > min(MAX_STRAYS, len(words) - 1):
            return set()
    signs = pc.replace_substring_regex(amounts.drop_null(), r"[^$€£¥%]", "")
    return set(signs.unique().to_pylist())


def parse(stored: pa.Array, source: Source, name: str) -> Cells:
    """Read text as numbers, dates or times if all but a few of its words are such."""
    if stored.type != pa.large_string():
        return Cells(source, stored, stored, [])
    encoded = stored.dictionary_encode()
    words = encoded.dictionary
    for reader in _numbers, _truths, _dates, _times:
        if reader(words[:_SAMPLE], None, name).null_count > min(
            MAX_STRAYS, len(words) - 1
        ):
            continue  # most columns of text are given up here, quickly
        values = reader(words, source, name)
        if values.null_count <= MAX_STRAYS:
            strays = words.filter(values.is_null()).to_pylist()
            return Cells(source, stored, values.take(encoded.indices), strays)
    return Cells(source, stored, None, [])


def _only(words: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(words, pattern), words, None)


def _numbers(words: pa.Array, source: Source | None, name: str) -> pa.Array:
    """Without a `source`, only tell which words could be numbers."""
    words = _only(pc.replace_substring(words, "−", "-"), r"^[-+]?[.,]?\d|^[-+]?[iI]nf$")
    # 007 is a code.
    words = pc.if_else(pc.match_substring_regex(words, r"^0\d"), None, words)
    readings = {
        "point": _only(words, rf"{_PLAIN}|{_MARKED['point']}|nf$"),
        "comma": _only(words, rf"{_MARKED['comma']}|nf$"),
    }
    if source is None:
        return pc.coalesce(*readings.values())
    point, comma = (own.null_count for own in readings.values())
    example = _only(readings["comma"], ",").drop_null()[:1].to_pylist()
    if source.decimal is None and example and comma <= point:
        raise ValueError(
            f"Column {name!r} of {source} has numbers such as {example[0]!r}. If that is a "
            f"decimal comma, {source.advise('decimal', 'comma', 'point')}. If it is not, pass "
            "--decimal point."
        )
    if source.decimal == "comma" and point < comma:
        example = readings["point"].filter(readings["comma"].is_null()).drop_null()
        raise ValueError(
            f"Column {name!r} of {source} has a decimal point, as in "
            f"{example[0].as_py()!r}. Give --decimal twice: for OLD, and then for NEW."
        )
    mark = "," if source.decimal == "comma" else "."
    digits = pc.replace_substring_regex(
        readings[source.decimal or "point"], rf"^\+|[^-+\deEiInf{mark}]", ""
    )
    if pc.all(pc.match_substring_regex(digits, r"^-?\d{1,18}$")).as_py():
        return digits.cast(pa.int64())
    return pc.replace_substring(digits, ",", ".").cast(pa.float64())


def _truths(words: pa.Array, source: Source | None, name: str) -> pa.Array:
    return pc.index_in(pc.utf8_lower(words), pa.array(["false", "true"])).cast(
        pa.int64()
    )


def _dates(words: pa.Array, source: Source | None, name: str) -> pa.Array:
    """Read dates with the year first, or last. Without a `source`, either order will do."""
    words = pc.replace_substring_regex(words, rf"{_WEEKDAY}| (GMT|UTC)$", "")
    words = pc.replace_substring_regex(words, r",( \d\d?:)| ([-+]\d\d:?\d\d)$", r"\1\2")
    year_first = _only(words, r"^\d{4}[-/]\d\d?[-/]\d")
    found = _query(
        "try_cast(word AS TIMESTAMPTZ)::TIMESTAMP", year_first, pa.timestamp("us")
    )
    spaced = pc.replace_substring_regex(_only(words, _DATE), _DATE, r"\1 \2 \3\4")
    if spaced.null_count == len(spaced):
        return found
    readings = {
        order: _query(
            "try_strptime(word, ?)",
            spaced,
            found.type,
            [day + clock for clock in _CLOCKS for day in days],
        )
        for order, days in _ORDERS.items()
    }
    day, month = readings.values()
    if source is None:
        return pc.coalesce(found, day, month)
    if day.null_count != month.null_count or day.equals(month):
        return pc.coalesce(found, day if day.null_count < month.null_count else month)
    if source.dates is None:
        example = words.filter(pc.not_equal(day, month))[:1].to_pylist() or [
            words[0].as_py()
        ]
        raise ValueError(
            f"Column {name!r} of {source} has dates such as {example[0]!r}, which could start "
            "with the day or with the month. Pass --dates day-first or --dates month-first."
        )
    return pc.coalesce(found, readings[source.dates])


def _times(words: pa.Array, source: Source | None, name: str) -> pa.Array:
    """Read times of day, and durations as pandas and Python write them."""
    times = _only(words, r"^(-?\d+ days?,? \+?)?\d\d?:\d\d(:\d\d(\.\d+)?)?$")
    times = pc.replace_substring_regex(times, "[,+]", "")
    microseconds = _query("epoch_us(try_cast(word AS INTERVAL))", times, pa.int64())
    return microseconds.cast(pa.duration("us"))


def _query(
    expression: str, words: pa.Array, type_: pa.DataType, *parameters: object
) -> pa.Array:
    """Apply an SQL expression of ours to each `word`."""
    if words.null_count == len(words):
        return pa.nulls(len(words), type_)
    with connect() as database:
        database.register("words", pa.table({"word": words}))
        found = pa.table(
            database.sql(f"SELECT {expression} FROM words", params=parameters)
        )
    return found[0].combine_chunks().cast(type_)
