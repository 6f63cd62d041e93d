"""The ways in which a string spells a number, a date, a duration or a blank.

Each reader returns a value and a pattern, which is the string with # for that value: 70.1 and
"# kg" for "70.1 kg". The two together lose nothing but the spelling. A string that holds no
value is its own pattern, beside NaN.
"""

import datetime as dt
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from math import isinf, nan

BLANKS = {
    *("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NaT"),
    *("NULL", "Null", "null", "None", r"\N"),
}
CURRENCIES = frozenset("$€£¥")
CONVENTIONS = {"date": ("day-first", "month-first"), "number": ("point", "comma")}
EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
# Longer strings are words, which keeps the time of every expression here bounded.
_MAX_LENGTH = 200

_TRUTHS = {"false": 0, "true": 1}
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE | re.ASCII)
_AMOUNT = re.compile(
    r"(?P<sign>[-+−]?)(?P<currency>[$€£¥]\s?|)(?P<late_sign>[-−]?)"
    r"(?P<digits>[.,]?\d+(?:[.,]\d+|['\s]\d{3})*(?:\.$)?(?:[eE][-+]?\d+)?)"
    r"(?:(?P<last_sign>-)|(?![-._@])(?P<unit>\D*))"
)
_EXPONENT = r"([eE][-+]?\d+)?"
_DECIMALS = {
    "point": re.compile(
        rf"(\d*|[1-9]\d{{0,2}}(,\d\d)*([,'\s]\d{{3}})+)(\.\d*)?{_EXPONENT}"
    ),
    "comma": re.compile(rf"(\d*|[1-9]\d{{0,2}}([.'\s]\d{{3}})+)(,\d+)?{_EXPONENT}"),
}
_GROUPING = {"point": re.compile(r"[,'\s]"), "comma": re.compile(r"[.'\s]")}
_PADDED = re.compile(r"0\d")  # a code such as 007 is not the number 7
_HASH = re.compile(r"[0-9a-fA-F]{8}[-0-9a-fA-F]{4,}")
_LAST_DIGITS = re.compile(r"(\d{1,15})(\D*)$")

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun"]
_MONTHS += ["jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = f"(?:{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_CLOCK = (
    r"(?P<hours>\d+):(?P<minutes>\d\d)(?::(?P<seconds>\d\d(?:\.\d+)?))?"
    r"(?:\s?(?P<half>[ap])m)?"
)
_TIME_AND_ZONE = (
    rf"(?:(?:t|,? +){_CLOCK} ?(?:z|gmt|utc)?"
    r"(?:(?P<zone>[-+]\d\d):?(?P<zone_minutes>\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?,? +)?"
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<year>\d{4}|\d\d)"
_DATES = [
    re.compile(_WEEKDAY + day + _TIME_AND_ZONE, re.IGNORECASE)
    for day in (
        # The day and the month may be in either order here. 1.2.10 is a version.
        rf"(?!\d\d?[-.]\d[-.]\d\d$|\d[-.]\d\d[-.]\d\d$)"
        rf"(?P<first>\d\d?)[-/.] ?(?P<second>\d\d?)[-/.] ?{_YEAR}",
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        rf"{_DAY}[-/. ]+(?P<month>{_MONTH})[-/., ]+{_YEAR}",
        rf"(?P<month>{_MONTH})[-/. ]+{_DAY}[-/., ]+{_YEAR}",
        rf"(?P<year>[12]\d{{3}})[-/ ](?P<month>\d\d|{_MONTH})",
        rf"(?P<month>\d\d|{_MONTH})[-/, ]+(?P<year>(?:19|20)\d\d)",
        r"(?P<year>[12]\d{3})[- ]?q(?P<quarter>[1-4])",
    )
]
_DURATIONS = [
    re.compile(duration, re.IGNORECASE)
    for duration in (
        rf"(?:(?P<days>-?\d+) days?,? \+?)?{_CLOCK}",
        r"P(?P<days>-?\d+)DT(?P<hours>\d+)H(?P<minutes>\d+)M(?P<seconds>\d+(?:\.\d+)?)S",
    )
]


def read_number(word: str, decimal: str | None) -> tuple[float, str]:
    """Read 12, true, -$1,200.50, (3.10) or 70.12 kg. A whole number stays an int."""
    if word.lower() in _TRUTHS:
        return _TRUTHS[word.lower()], "#"
    if _INFINITY.fullmatch(word):  # a cell must be finite, so this counts as a word
        return nan, str(float(word))
    decimal, match = decimal or "point", _match_amount(word)
    if not (match and _DECIMALS[decimal].fullmatch(match["digits"])):
        return nan, word
    digits = _GROUPING[decimal].sub("", match["digits"]).replace(",", ".")
    value = int(digits) if digits.isdecimal() else float(digits)
    if isinf(value):
        return nan, word
    if match["sign"] not in "+" or match["late_sign"] or match["last_sign"]:
        value = -value
    place = "0#" if _PADDED.match(digits) else "#"
    return value, match["currency"] + place + (match["unit"] or "")


def _match_amount(word: str) -> re.Match[str] | None:
    if word.startswith("(") and word.endswith(")"):  # as accountants write a loss
        word = f"-{word[1:-1]}"
    return _AMOUNT.fullmatch(word)


def read_code(word: str, form: str | None) -> tuple[float, str]:
    """Read the last digits of ORD-2024-17, which the pattern counts if they are "padded".

    In the form "hash", read the hexadecimal digits of a UUID or the like as a fraction.
    """
    if form == "hash" and (match := _HASH.search(word)):
        digits = match[0].replace("-", "")
        place = re.sub("[^-]", "X" if digits.isupper() else "x", match[0])
        return int(digits, 16) / 16 ** len(digits), word.replace(match[0], place)
    if form == "hash" or not (match := _LAST_DIGITS.search(word)):
        return nan, word
    place = "#" * len(match[1]) if form else "#"
    return int(match[1]), word[: match.start()] + place + match[2]


def read_date(word: str, order: str | None) -> tuple[float, str]:
    """Read a point in time as seconds since 1970. A month or a quarter is its first day."""
    if word[4:8:3] == "--":  # ISO 8601, which Python reads more quickly
        with suppress(ValueError):
            return seconds_since_epoch(dt.datetime.fromisoformat(word)), "#"
    if not (parts := _parts(word, _DATES)):
        return nan, word
    day, month = parts.get("day", "1"), parts.get("month", "")
    if "first" in parts:
        day, month = parts["first"], parts["second"]
        if order == "month-first":
            day, month = month, day
    elif "quarter" in parts:
        month = str(3 * int(parts["quarter"]) - 2)
    elif month.isalpha():
        month = str(_MONTHS.index(month.casefold()[:3]) + 1)
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 1900 if year >= 69 else 2000  # as POSIX has it
    try:
        midnight = dt.datetime(year, int(month), int(day))
    except ValueError:
        return nan, word
    zone = parts.get("zone", "+0")
    offset = 3600 * int(zone) + 60 * int(zone[0] + parts.get("zone_minutes", "0"))
    return seconds_since_epoch(midnight) + _clock_seconds(parts) - offset, "#"


def read_duration(word: str, _: str | None) -> tuple[float, str]:
    """Read a time of day, or a length of time as pandas and Python write it."""
    if not (parts := _parts(word, _DURATIONS)):
        return nan, word
    return 86400 * int(parts.get("days", 0)) + _clock_seconds(parts), "#"


def _parts(word: str, forms: Sequence[re.Pattern[str]]) -> dict[str, str]:
    for form in forms:
        if match := form.fullmatch(word):
            return {name: part for name, part in match.groupdict().items() if part}
    return {}


def _clock_seconds(parts: dict[str, str]) -> float:
    hours = int(parts.get("hours", 0))
    if "half" in parts:
        hours = hours % 12 + (12 if parts["half"] in "pP" else 0)
    minutes = 60 * hours + int(parts.get("minutes", 0))
    return 60 * minutes + float(parts.get("seconds", 0))


def seconds_since_epoch(moment: dt.datetime) -> float:
    aware = moment if moment.tzinfo else moment.replace(tzinfo=dt.UTC)
    return (aware - EPOCH).total_seconds()


_READERS: dict[str, Callable[[str, str | None], tuple[float, str]]] = {
    "number": read_number,
    "identifier": read_code,
    "date": read_date,
    "duration": read_duration,
}


def read_word(word: str, kind: str, convention: str | None = None) -> tuple[float, str]:
    """Read a string as a value of some kind. A blank has an empty pattern."""
    if (word := word.strip()) in BLANKS:
        return nan, ""
    if len(word) > _MAX_LENGTH:
        return nan, word
    return _READERS[kind](unicodedata.normalize("NFKC", word), convention)


def find_convention(words: Iterable[str], kind: str) -> tuple[str | None, str | None]:
    """Return the decimal mark or order of dates that most words show, and one in doubt."""
    possible = _possible_orders if kind == "date" else _possible_marks
    votes, doubtful = Counter[str](), None
    for word in words if kind in CONVENTIONS else ():
        choices = possible(word.strip()) if len(word) <= _MAX_LENGTH else []
        if len(choices) == 1:
            votes[choices[0]] += 1
        elif choices:
            doubtful = doubtful or word
    return max(sorted(votes), key=votes.__getitem__, default=None), doubtful


def _possible_marks(word: str) -> list[str]:
    match = ("." in word or "," in word) and _match_amount(word)
    if not match or not {".", ","} & set(match["digits"]):
        return []
    marks = [m for m, form in _DECIMALS.items() if form.fullmatch(match["digits"])]
    # Where the sign of these currencies comes first, commas group the thousands.
    return marks[:1] if match["currency"].startswith(("$", "£", "¥")) else marks


def _possible_orders(word: str) -> list[str]:
    match = _DATES[0].fullmatch(word)
    if not match or int(match["first"]) == int(match["second"]):
        return []
    months = {"day-first": match["second"], "month-first": match["first"]}
    return [order for order, month in months.items() if 1 <= int(month) <= 12]
