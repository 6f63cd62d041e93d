"""Text that is safe to print, and that speaks of flags where the library has parameters."""

_FLAGS = {
    "ignore=": "--ignore",
    "kinds=": "--kind",
    "kinds says": "--kind says",
    "groups, paired, block_size or given": "--given",
    "Drop them, or pass groups= to say which belong together.": "Drop them.",
}


def printable(text: str) -> str:
    """Spell out control characters, so that data cannot move the cursor or hide text."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def in_flags(message: str) -> str:
    for parameter, flag in _FLAGS.items():
        message = message.replace(parameter, flag)
    return message
