"""The files that `score` compares: lines of words with an id first, last or not at all, and CTM."""

import math
import re
from collections import defaultdict
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import unquote

from jaxnn.errors import InputError
from jaxnn.io.files import StrPath, check_size, read_text

Ids = Literal["first", "last", "none"]  # Where a line has its id. With none, its number serves.

MAX_CHARACTERS = 256_000_000

_ID_LAST = re.compile(r"\(\s?([^\s()]+)(?: -?\d+)?\s?\)$")  # Sphinx adds a score after the id.
_SPEAKER = re.compile(r"(.+)/|([^-_]+)[-_]")
_TIMES = re.compile(r"(?:\S+\s+){2,3}\d+\.\d+\s+\d+\.\d+(?:\s|$)")
_CHANNELS = {"a": "1", "b": "2"}


class Lines(NamedTuple):
    texts: dict[str, str]  # By id.
    ids: Ids


def read_lines(path: StrPath, ids: Ids | None = None) -> Lines:
    """Kaldi's `id words`, or sclite's `words (id)` if most lines end so. `ids` overrides that."""
    lines = [line.strip() for line in _text(path).removesuffix("\n").split("\n")]
    if ids == "none":
        while lines and not lines[-1]:
            lines.pop()
        return Lines({f"line {number}": line for number, line in enumerate(lines, 1)}, ids)
    rows = [(number, line) for number, line in enumerate(lines, 1) if line[:2] not in ("", ";;")]
    if Path(path).suffix.lower() == ".stm" or (rows and all(_TIMES.match(row[1]) for row in rows)):
        raise InputError(
            f"{path}: has times, but STM is not read and a CTM file must be named .ctm"
        )
    last_ids = {found[1] for _, line in rows if (found := _ID_LAST.search(line))}
    ids = ids or ("last" if 2 * len(last_ids) > len(rows) else "first")
    texts: dict[str, str] = {}
    for number, line in rows:
        if ids == "first":
            name, *words = line.split()
        elif found := _ID_LAST.search(line):
            name, words = found[1], line[: found.start()].split()
        else:
            raise InputError(f"{path}: line {number}: it does not end with an id in parentheses")
        if unquote(name) in texts:
            raise InputError(
                f"{path}: line {number}: the id {name[:80]!r} comes a second time; "
                "if the lines have no ids, give --ids none"
            )
        texts[unquote(name)] = " ".join(words)
    return Lines(texts, ids)


def read_ctm(path: StrPath) -> dict[str, dict[str, str]]:
    """The tokens of each recording and channel in a CTM file, in the order of their times."""
    rows: dict[str, dict[str, list]] = defaultdict(lambda: defaultdict(list))
    for number, line in enumerate(_text(path).split("\n"), 1):
        if (fields := line.split()) and not fields[0].startswith(";;"):
            try:
                name, channel, start, duration, token = fields[:5]
                time, length = (float(field.replace(",", ".")) for field in (start, duration))
                if not math.isfinite(time + length):
                    raise ValueError
            except ValueError:
                wanted = "a recording, a channel, a start, a duration and a token"
                raise InputError(f"{path}: line {number}: must give {wanted}") from None
            channel = _CHANNELS.get(channel.lower(), channel)
            rows[unquote(name)][channel].append((time, number, token))
    return {
        name: {channel: " ".join(row[-1] for row in sorted(own)) for channel, own in sides.items()}
        for name, sides in rows.items()
    }


def is_ctm(path: StrPath) -> bool:
    return Path(path).name.lower().endswith((".ctm", ".ctm.gz", ".ctm.xz"))


def speaker_of(id: str) -> str:
    """An id's folder, or else what comes before its first `-` or `_`, as sclite has it."""
    found = _SPEAKER.match(id)
    return (found[1] or found[2]) if found else ""


def _text(path: StrPath) -> str:
    check_size(path)
    return read_text(path, limit=MAX_CHARACTERS)
