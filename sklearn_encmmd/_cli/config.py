"""``--config``: a TOML file whose keys are flags, and are read as if they had been typed."""

import difflib
import tomllib
from argparse import Action, ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path


def parse_with_config(
    parser: ArgumentParser, argv: Sequence[str], commands: Iterable[ArgumentParser]
) -> Namespace:
    """Parse a subcommand's arguments. One file may hold the flags of all the `commands`."""
    finder = type(parser)(parser.prog, add_help=False, allow_abbrev=False)
    finder.add_argument("--config", type=Path)
    if (path := finder.parse_known_args(argv)[0].config) is None:
        return parser.parse_args(argv)
    flags = _flags(parser)
    names = (word[2:].partition("=")[0] for word in argv if word.startswith("--"))
    typed = {flags[name].dest for name in names if name in flags}
    settings = {
        key: value
        for key, value in _read(path, set().union(*map(_flags, commands))).items()
        if key in flags and flags[key].dest not in typed
    }
    try:
        words = [w for key in settings for w in _words(key, settings[key], flags[key])]
        return parser.parse_args([*words, *argv])
    except ValueError as error:
        if str(error).startswith(tuple(f"argument --{key}:" for key in settings)):
            raise ValueError(
                f"In {path}, {str(error).removeprefix('argument --')}"
            ) from None
        raise


def _flags(parser: ArgumentParser) -> dict[str, Action]:
    return {
        flag.removeprefix("--"): action
        for action in parser._actions
        for flag in action.option_strings
        if action.dest not in ("help", "config")
    }


def _read(path: Path, known: set[str]) -> dict[str, object]:
    try:
        settings = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise ValueError(f"--config cannot open {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not TOML in UTF-8: {error}.") from None
    for key in settings:
        if key not in known:
            nearest = difflib.get_close_matches(key.lower(), known, n=1)
            hint = (
                f"Did you mean {nearest[0]!r}?"
                if nearest
                else f"The keys are {sorted(known)}."
            )
            raise ValueError(f"{path} has the key {key!r}, which is no flag. {hint}")
    return settings


def _words(key: str, value: object, flag: Action) -> list[str]:
    """Spell a setting as it would be typed. A list or a table repeats its flag."""
    if flag.nargs == 0:
        if not isinstance(value, bool):
            raise ValueError(f"argument --{key}: {value!r} is not true or false.")
        return [f"--{key}"] * value
    values = [value]
    if isinstance(value, dict) and "=" in str(flag.metavar):
        values = [f"{column}={setting}" for column, setting in value.items()]
    elif isinstance(value, list) and flag.default == []:
        values = value
    if wrong := [v for v in values if isinstance(v, bool | list | dict)]:
        raise ValueError(f"argument --{key}: {wrong[0]!r} is not one string or number.")
    return [f"--{key}={value}" for value in values]
