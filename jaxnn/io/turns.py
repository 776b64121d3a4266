"""Plain text whose turns may start with a speaker's name, a time or both.

Prose has colons and times of day too, and must lose no words. So a name or a time is taken out only
if it has a form that prose lacks, as `ANN:` and `[00:01:05]` do, or if the whole file is in turns.
"""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from jaxnn.io.speaker_labels import COLON, LABEL, NAME, ROLE, is_name, speakers_among


class Turn(NamedTuple):
    """What one speaker says at a go, or one subtitle. Its times are in seconds, and are rough."""

    text: str
    speaker: str | None = None
    start: float | None = None
    end: float | None = None


_CLOCK = r"\d{1,3}:\d\d(?::\d\d(?::\d\d)?)?(?:[.,]\d{1,3}(?!\d*:\d))?"
_SECONDS = r"\d{1,6}\.\d{1,9}"
_TO = r" ?(?:--?>|[-–—]) ?"
_BARE = rf"{_CLOCK}(?:(?:{_TO}|[ ,](?=\d+:\d\d:\d\d)){_CLOCK})?"
_BRACKETED = rf"[\[(<] ?(?:{_BARE}|{_SECONDS}s?{_TO}{_SECONDS}s?) ?[\])>]"
_HEADINGS = [  # The ways to write a time, with a name or without.
    re.compile(pattern)
    for pattern in (
        rf"{NAME}(?: ?[-–|,])? ?(?P<time>{_BRACKETED}|(?<= ){_BARE})\**(?:{COLON}|$)",
        rf"{NAME}(?:{COLON}| )(?P<time>{_BRACKETED}|(?=00:){_BARE})(?: |$)",
        rf"(?P<time>{_BRACKETED}|{_BARE}) (?:[-–|] )?{NAME}$",
        rf"(?P<time>{_BRACKETED}|{_BARE}(?=[: ]|$))(?::| [-–|](?= ))? ?",
    )
]
_NO_TIME_OF_DAY = r"00?:|0\d:\d\d:"
_TIME_WITHIN = re.compile(rf"\[{_CLOCK}\]|\((?={_NO_TIME_OF_DAY}){_CLOCK}\)|#{_CLOCK}-\d#")
_SAMPLE_NUMBERS = re.compile(r"(\d{1,12}) (\d{4,12}) (?=.*[^\W\d])")  # As TIMIT has them.
_LABEL_TRACK = re.compile(rf"({_SECONDS}) ({_SECONDS})(?: |$)")  # As Audacity exports it.
_ROW_NUMBER = re.compile(r"(\d{1,5})[.):]? ")
_COLUMN_NAME = re.compile(
    r"(?i)speaker|name|who|line|turn|no\.?|#|(?:start|begin|end)(?: time)?|time(?:stamp|code)?"
    r"|text|content|transcript(?:ion)?|utterance|dialogue"
)
_TITLE_SECONDS = 2.0  # Text before a turn that starts so early cannot have been said.


def turns_in(text: str) -> list[Turn]:
    """The turns of a plain text. Prose is one turn, with no speaker and no times.

    >>> turns_in("Ann (01:05):\\nListen: no.\\nBo (01:07): Why?")[0]
    Turn(text='Listen: no.', speaker='Ann', start=65.0, end=None)
    """
    if not (re.search(r"[:：]|\S *\t", text) or re.match(r"\s*[\[(<]?\d", text)):
        return [Turn(text)]
    rows = _from_columns([line for line in text.split("\n") if line.strip()])
    lines = _without_row_numbers([" ".join(row.split()) for row in rows])
    timed = _numbered(lines) or _timed(lines)
    turns = with_speakers(timed, expected=bool(timed) and timed[0].start is not None)
    if not turns or turns == [Turn("\n".join(lines))]:
        return [Turn(text)]
    start = turns[1].start if len(turns) > 1 else None
    if turns[0] == Turn(turns[0].text) and start is not None and start < _TITLE_SECONDS:
        warnings.warn(f"passed over “{lines[0][:60]}” as a title", stacklevel=2)
        return turns[1:]
    return turns


def with_speakers(lines: Sequence[Turn], expected: bool = False) -> list[Turn]:
    """Join lines into turns, and take each `Name:` as the speaker until the next.

    If names are `expected`, one on the first line needs no other to confirm it.
    """
    labels = [None if line.speaker else LABEL.match(line.text) for line in lines]
    known = {line.speaker for line in lines if line.speaker}
    names = speakers_among([line.text for line in lines], labels, known, expected)
    spellings: dict[str, str] = {}  # `ANN` and `Ann` are one speaker.
    heads, texts = [Turn("")], [list[str]()]
    for line, label in zip(lines, labels, strict=True):
        if label and label["name"] in names:
            line = line._replace(text=line.text[label.end() :].strip(), speaker=label["name"])
        if line.speaker:
            line = line._replace(speaker=spellings.setdefault(line.speaker.lower(), line.speaker))
        last = heads[-1]
        if line.start is None and not texts[-1]:  # A time on a line of its own.
            line = line._replace(start=last.start, end=last.end)
        if line.speaker or (line.start is not None and line[2:] != last[2:]):
            heads.append(line._replace(speaker=line.speaker or last.speaker))
            texts.append([])
        if line.text:
            texts[-1].append(line.text)
    pairs = zip(heads, texts, strict=True)
    return [head._replace(text="\n".join(own)) for head, own in pairs if own]


def with_ends(turns: Sequence[Turn], duration: float) -> list[tuple[float, float]]:
    """Each turn's times. With no start it has the one before's, and with no end lasts to the next.

    >>> with_ends([Turn("a"), Turn("b", start=2), Turn("c"), Turn("d", None, 5, 6)], 9)
    [(0.0, 2), (2, 5), (2, 5), (5, 6)]
    """
    starts = [0.0]
    for turn in turns:
        starts.append(starts[-1] if turn.start is None else turn.start)
    times, following = [], duration
    for turn, start in zip(reversed(turns), reversed(starts), strict=False):
        times.append((start, max(start, following if turn.end is None else turn.end)))
        following = following if turn.start is None else start
    return times[::-1]


def seconds(clock: str) -> float:
    """The seconds in `H:MM:SS,mmm` or `MM:SS`. A fourth field counts video frames, and is dropped.

    >>> seconds("1:02:03,5"), seconds("02:03"), seconds("00:02:03:24")
    (3723.5, 123.0, 123.0)
    """
    fields = reversed(clock.replace(",", ".").split(":")[:3])
    return round(sum(float(field) * 60**place for place, field in enumerate(fields)), 6)


def _from_columns(lines: list[str]) -> list[str]:
    """A table's rows, with tabs after a name and any number or times, as `Name [times]: text`."""
    if not any("\t" in line for line in lines):
        return lines
    rows = [[cell for cell in map(str.strip, line.split("\t")) if cell] for line in lines]
    named = {at: found for at, cells in enumerate(rows) if (found := _named_row(cells))}
    counts = Counter(name for name, _ in named.values())
    kept = {at: line for at, (name, line) in named.items() if is_name(name) or counts[name] > 1}
    if len(counts) < len(named):  # Once a name recurs, the whole column holds names.
        kept = {at: line for at, (_, line) in named.items()}
    opening = sum(bool(row[1:] or LABEL.match(row[0]) or _heading(row[0])) for row in rows)
    if 2 * len(kept) <= opening or (len(kept) == 1 and counts.keys() & {"I", "A"}):
        return lines
    has_headings = len(rows) > 1 < len(rows[0]) and all(map(_COLUMN_NAME.fullmatch, rows[0]))
    return [kept.get(at, line) for at, line in enumerate(lines)][has_headings:]


def _named_row(cells: Sequence[str]) -> tuple[str, str] | None:
    *head, text = cells
    clocks, decimals = ([c for c in head if re.fullmatch(one, c)] for one in (_BARE, _SECONDS))
    names = {cell for cell in head if cell not in clocks + decimals and not cell.isdigit()}
    label = LABEL.fullmatch(f"{names.pop().rstrip(':')}:") if len(names) == 1 else None
    if not label or re.fullmatch(f"{_BARE}|{_BRACKETED}", text):
        return None
    times = " --> ".join((clocks or decimals * (len(decimals) > 1))[:2])
    return label["name"], f"{label['name']} [{times}]: {text}" if times else f"{label[0]} {text}"


def _without_row_numbers(lines: list[str]) -> list[str]:
    """`1 Ann: so` as `Ann: so`, where the turns or all the lines are numbered in rising order."""
    numbered = {at: found for at, line in enumerate(lines) if (found := _ROW_NUMBER.match(line))}
    rests = {at: lines[at][found.end() :] for at, found in numbered.items()}

    def rise(places: Sequence[int]) -> bool:
        return all(int(numbered[a][1]) < int(numbered[b][1]) for a, b in pairwise(places))

    turns = [at for at, rest in rests.items() if LABEL.match(rest) or _heading(rest)]
    if not (turns and rise(turns)) or (len(turns) == 1 and int(numbered[turns[0]][1]) > 1):
        return lines
    if len(turns) <= sum(bool(LABEL.match(line)) for line in lines[turns[0] :]):
        return lines  # A list within someone's turn.
    rest = range(turns[0], len(lines))
    chosen = set(rest if all(at in numbered for at in rest) and rise(rest) else turns)
    return [rests[at] if at in chosen else line for at, line in enumerate(lines)]


def _numbered(lines: Sequence[str]) -> list[Turn]:
    """The lines without the start and the end that each begins with, or none if one does not."""
    for pattern in _SAMPLE_NUMBERS, _LABEL_TRACK:
        rows = [row for line in lines if (row := pattern.match(line))]
        if len(rows) == len(lines) and all(float(row[1]) <= float(row[2]) for row in rows):
            if pattern is _LABEL_TRACK and (len(rows) > 1 or re.search(r"\.\d{3}", rows[0][2])):
                return [
                    Turn(row.string[row.end() :], None, float(row[1]), float(row[2]))
                    for row in rows
                ]
            if len(rows) > 2 or rows[0][1] == "0":
                return [Turn(row.string[row.end() :]) for row in rows]
    return []


def _timed(lines: Sequence[str]) -> list[Turn]:
    """Each line with the time that it starts with, and any name that is joined to that time."""
    headings = _without_prose([_heading(line) for line in lines])
    found = [heading for heading in headings if heading]
    # `00:05 Ann` is a time and a name only if the speech is always on the lines below.
    names_above = not headings[-1] and all(heading.re is _HEADINGS[2] for heading in found)
    turns = []
    for line, heading in zip(lines, headings, strict=True):
        if heading and heading.re is _HEADINGS[2] and not names_above:
            heading = heading if ROLE.fullmatch(heading["name"]) else _HEADINGS[3].match(line)
        text = _TIME_WITHIN.sub("", line[heading.end() if heading else 0 :]).strip()
        times = re.findall(f"{_CLOCK}|{_SECONDS}", heading["time"]) if heading else []
        name = heading.groupdict().get("name") if heading else None
        turns.append(Turn(text, name, *map(seconds, times)))
    return turns


def _without_prose(headings: Sequence[re.Match[str] | None]) -> list[re.Match[str] | None]:
    """The headings, less those that may be speech, such as `10:30 suits me`."""
    found = [one for one in headings if one]
    names = Counter(one.groupdict().get("name") for one in found)
    bare = [one for one in found if one["time"][0].isdigit()]
    elapsed = [one for one in bare if re.match(_NO_TIME_OF_DAY, one["time"])]
    alone = [one for one in bare if one.end() == len(one.string)]
    bare_are_times = len(alone) > 1 or bool(elapsed and (len(found) > 1 or alone or headings[0]))

    def is_heading(one: re.Match[str]) -> bool:
        if one["time"][0].isdigit():
            return bare_are_times
        name = one.groupdict().get("name")
        if name is None or is_name(name, True) or names[name] > 1:
            return True
        return one.end() == len(one.string) or bool(re.match(_NO_TIME_OF_DAY, one["time"][1:]))

    return [one if one and is_heading(one) else None for one in headings]


def _heading(line: str) -> re.Match[str] | None:
    for pattern in _HEADINGS:
        if match := pattern.match(line):
            name = match.groupdict().get("name")
            plain_form = pattern is _HEADINGS[0] and re.search(r"[\])]:$", match[0].rstrip())
            if name is None or plain_form or is_name(name):
                return match
    return None
