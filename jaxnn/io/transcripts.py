"""The transcript of a whole recording: plain text, subtitles or Whisper's JSON."""

import json
import re
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

from jaxnn.errors import InputError
from jaxnn.io.files import check_size, naming, read_text
from jaxnn.io.subtitles import TIMING, turns_in_subtitles
from jaxnn.io.turns import Turn, turns_in

PLAIN = ".lab", ".txt"
TIERED = ".textgrid", ".eaf"  # These divide a recording into utterances: see `tiers.py`.
SUBTITLES = ".srt", ".vtt"
TIMED = *SUBTITLES, ".json"
STRUCTURED = TIERED + TIMED
SUFFIXES = PLAIN + STRUCTURED  # The first of these wins where a recording has several.
KINDS = ".lab, .txt, .TextGrid, .eaf, .srt, .vtt or Whisper's .json"

MOST_MEGABYTES = 64  # Of JSON or ELAN.
_MEGABYTES = {".json": MOST_MEGABYTES, ".srt": 16, ".vtt": 16}
_MOST_WORDS = _MOST_VALUES = 2_000_000
_MOST_LINES = 500_000  # And as many tags.
DEEPEST = 32

_COLOUR_CODE = re.compile(r"\x1b\[[\d;]{0,20}m")  # As whisper.cpp prints them.
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_SPECIAL_TOKEN = re.compile(r"<\|[^|<>]*+\|>|\[_\w++\]")


class NoTranscript(InputError):
    """A recording has no transcript. One that cannot be read raises a plain `InputError`."""


def read_turns(path: Path) -> list[Turn]:
    """The turns of a file, without the names, times and markup that are not speech."""
    suffix = path.suffix.lower()
    if suffix in _MEGABYTES:
        check_size(path, _MEGABYTES[suffix])
    else:
        check_size(path)
    text = _COLOUR_CODE.sub("", read_text(path)).replace("\u2028", "\n")
    with naming(path):
        if suffix == ".json":
            return _whisper_turns(_parsed(text))
        if max(text.count("\n") + text.count("\\N"), text.count("<")) > _MOST_LINES:
            raise InputError(f"over the limit of {_MOST_LINES:,} lines or tags")
        if len(text.split(None, _MOST_WORDS)) > _MOST_WORDS:
            raise InputError(f"over the limit of {_MOST_WORDS:,} words")
        is_subtitles = suffix in SUBTITLES or ("-->" in text and TIMING.search(text))
        return turns_in_subtitles(text) if is_subtitles else turns_in(text)


def _parsed(text: str) -> Any:
    """JSON, measured first, since parsing it takes many times its size in memory."""
    if text.count('"') > 4 * _MOST_VALUES:
        raise InputError(f"over the limit of {_MOST_VALUES:,} values")
    structure = _JSON_STRING.sub("", text)
    if (
        sum(map(structure.count, ",[{")) > _MOST_VALUES
        or sum(map(structure.count, "]}")) > _MOST_VALUES
    ):
        raise InputError(f"over the limit of {_MOST_VALUES:,} values")
    steps = (1 if bracket in "[{" else -1 for bracket in re.findall(r"[\[\]{}]", structure))
    if any(depth > DEEPEST for depth in accumulate(steps)):
        raise InputError(f"nested deeper than the limit of {DEEPEST} levels")
    try:
        return json.loads(text)
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}") from error


def _whisper_turns(content: Any) -> list[Turn]:
    """As Whisper, WhisperX, whisper.cpp or a Transformers pipeline saves its segments."""
    segments = content
    if isinstance(content, dict):
        if "phones" in content:
            raise NoTranscript("holds an alignment and no transcript")
        lists = (content.get(key) for key in ("segments", "transcription", "chunks"))
        segments = next((one for one in lists if one and isinstance(one, list)), [content])
    if not (isinstance(segments, list) and any(map(_has_text, segments))):
        raise NoTranscript('not Whisper\'s JSON: it has neither "segments" with text, nor "text"')
    turns = []
    for number, segment in enumerate(segments, 1):
        if not _has_text(segment):
            raise InputError(f'segment {number} has no "text" in quotes')
        text = segment["text"]
        speaker = None if segment.get("speaker") is None else str(segment["speaker"])
        if re.search("[\0\ud800-\udfff]", f"{text}{speaker}"):
            raise InputError(f"segment {number} holds an escape that is no character")
        turns.append(Turn(_SPECIAL_TOKEN.sub("", text).strip(), speaker, *_times(segment)))
    return [turn for turn in turns if turn.text]


def _has_text(segment: Any) -> bool:
    return isinstance(segment, dict) and isinstance(segment.get("text"), str)


def _times(segment: dict[str, Any]) -> tuple[float | None, float | None]:
    match segment:
        case {"offsets": {"from": start, "to": end}}:
            return _seconds(start, 1000), _seconds(end, 1000)
        case {"timestamp": [start, end]}:
            return _seconds(start), _seconds(end)
    return _seconds(segment.get("start")), _seconds(segment.get("end"))


def _seconds(time: Any, per_second: int = 1) -> float | None:
    """Times only guide the search, so one that is missing or malformed is done without."""
    with suppress(TypeError, ValueError, OverflowError):
        if 0 <= float(time) < 1e9:
            return float(time) / per_second
    return None
