"""Messages that speak of flags where the library has parameters."""

_EACH = "once for both files or twice, for OLD and then for NEW"
_FLAGS = {
    "groups= with that column's values, and leave it out with ignore=": "--groups with it",
    "groups=False": "--independent",
    "If they are visits of the same subjects, pass paired=True as well.": "",
    "ignore or given": "--ignore or --given",
    "ignore=": "--ignore",
    "keep=": "--keep",
    "key=": "--key",
    "periods=": "--by",
    "kinds=": "--kind",
    "kinds says": "--kind says",
    "groups=": "--groups",
    "Convert it to numbers first": f"Pass --decimal point or --decimal comma, {_EACH}",
    "Convert it to dates first": f"Pass --dates day-first or --dates month-first, {_EACH}",
}


def in_flags(message: str) -> str:
    for parameter, flag in _FLAGS.items():
        message = message.replace(parameter, flag)
    return message
