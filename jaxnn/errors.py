"""The one error that bad input raises."""

from collections.abc import Sequence


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names it and the cause."""


def some_of(names: Sequence[str], most: int = 8) -> str:
    """The first few offenders, for a message.

    >>> some_of(["a", "b", "c"], most=2)
    'a, b and 1 more'
    """
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def printable(text: str) -> str:
    """Text that may quote a file's name, with any bytes of it that are not UTF-8 escaped."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
