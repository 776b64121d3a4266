"""Praat's TextGrid files, in the long and the short text format.

Both are one sequence of numbers and quoted strings. All else that the long format adds is comment.
"""

import codecs
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from jaxnn.errors import InputError
from jaxnn.io.files import StrPath, blaming, check_size

_TOKEN = re.compile(r'"(?:[^"]++|"")*+"|"|![^\n]*|\[[^\]\[\n]*\]|[^\s"=\[]+')
_DIGITS = 6


class Interval(NamedTuple):
    start: float
    end: float
    text: str


class Tier(NamedTuple):
    name: str
    intervals: Sequence[Interval]


def read_textgrid(path: StrPath) -> list[Tier]:
    """The interval tiers in their order, with their empty intervals. Point tiers are left out."""
    check_size(path)
    with blaming(path):
        content = Path(path).read_bytes()
        if content.startswith(b"ooBinaryFile"):
            raise InputError(f"{path}: a binary TextGrid; in Praat, save it as a text file")
        # Praat saves as UTF-16, with a byte-order mark, whenever a label is not ASCII.
        wide = content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE))
        text = content.decode("utf-16" if wide else "utf-8-sig")
    values = _Values(re.sub(r"\r\n?", "\n", text))
    try:
        return _tiers(values)
    except InputError as error:
        raise InputError(f"{path}: line {values.line}: {error}") from error


def as_textgrid(tiers: Sequence[Tier], duration: float) -> str:
    """The long format. Each tier's intervals must be in order, and its gaps get an empty label."""
    extent = f"xmin = 0\n{{0}}xmax = {_number(duration)}\n"
    lines = [
        f'File type = "ooTextFile"\nObject class = "TextGrid"\n\n{extent.format("")}'
        f"tiers? <exists>\nsize = {len(tiers)}\nitem []:\n"
    ]
    for number, tier in enumerate(tiers, 1):
        intervals = list(_filled(tier.intervals, duration))
        lines.append(
            f'    item [{number}]:\n        class = "IntervalTier"\n'
            f"        name = {_quoted(tier.name)}\n        {extent.format(' ' * 8)}"
            f"        intervals: size = {len(intervals)}\n"
        )
        lines += (
            f"        intervals [{at}]:\n            xmin = {_number(start)}\n"
            f"            xmax = {_number(end)}\n            text = {_quoted(text)}\n"
            for at, (start, end, text) in enumerate(intervals, 1)
        )
    return "".join(lines)


def in_ticks(
    intervals: Sequence[Interval], per_second: int, duration: float
) -> list[tuple[int, int, str]]:
    """Intervals on a clock of whole ticks, moved just enough that each lasts at least one.

    >>> in_ticks([Interval(0.5, 0.5, "a"), Interval(0.5, 1, "b"), Interval(1, 1, "c")], 10, 1)
    [(5, 6, 'a'), (6, 9, 'b'), (9, 10, 'c')]
    """
    ticks, last, earliest = [], int(duration * per_second + 1e-6), 0
    for later, (start, end, text) in zip(range(len(intervals), 0, -1), intervals, strict=True):
        first = max(earliest, min(round(start * per_second), last - later))
        earliest = max(first + 1, min(round(end * per_second), last - later + 1))
        ticks.append((first, earliest, text))
    return ticks


class _Values:
    """The numbers and strings of a file, one at a time."""

    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0
        self._tokens = (m for m in _TOKEN.finditer(text) if m[0][0] in '"+-.0123456789')

    @property
    def line(self) -> int:
        return 1 + self._text.count("\n", 0, self._at)

    def next(self) -> str:
        """The next value as it is written, or nothing at the end."""
        match = next(self._tokens, None)
        self._at = match.start() if match else len(self._text)
        return match[0] if match else ""

    def string(self) -> str:
        token = self.next()
        if len(token) < 2 or token[0] != '"':
            raise _unexpected(token, "a text in quotes")
        return token[1:-1].replace('""', '"')

    def number(self) -> float:
        token = self.next()
        try:
            if math.isfinite(float(token)):
                return float(token) + 0.0  # Turns -0 into 0.
        except ValueError:
            pass
        raise _unexpected(token, "a number")

    def times(self) -> tuple[float, float]:
        return self.number(), self.number()


def _tiers(values: _Values) -> list[Tier]:
    if not values.next().startswith('"ooTextFile') or values.next() != '"TextGrid"':
        raise InputError("not a TextGrid in Praat's long or short text format")
    values.times()
    tiers = []
    for _ in range(int(values.number())):
        kind, name = values.string(), values.string()
        values.times()
        items = range(int(values.number()))
        if kind == "IntervalTier":
            tiers.append(Tier(name, [Interval(*values.times(), values.string()) for _ in items]))
        elif kind == "TextTier":
            for _ in items:
                values.number()
                values.string()
        else:
            raise _unexpected(kind, "IntervalTier or TextTier")
    if values.next():
        raise InputError("there are more intervals or tiers than the file's sizes say")
    return tiers


def _unexpected(token: str, wanted: str) -> InputError:
    found = f"there is {token[:40]!r}" if token else "the file ends"
    return InputError(f"{found} where there should be {wanted}")


def _filled(intervals: Iterable[Interval], duration: float) -> Iterator[Interval]:
    """Intervals that cover the duration. Each has a length, or Praat would drop the next one."""

    def seconds(tick: int) -> float:
        return duration if tick > duration * 10**_DIGITS - 1 + 1e-6 else tick / 10**_DIGITS

    at = 0.0
    kept = [Interval(start, end, text) for start, end, text in intervals if text or start < end]
    for first, last, text in in_ticks(kept, 10**_DIGITS, duration):
        start, end = seconds(first), seconds(last)
        if start < end:
            if at < start:
                yield Interval(at, start, "")
            yield Interval(start, end, text)
            at = end
    if at < duration:
        yield Interval(at, duration, "")


def _number(time: float) -> str:
    """A time with no exponent, since some readers of TextGrids cannot parse one."""
    return repr(float(time)) if time >= 1e-4 else f"{time:.{_DIGITS}f}".rstrip("0").rstrip(".")


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
