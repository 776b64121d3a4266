"""The transcript of a whole recording: plain text, subtitles or Whisper's JSON."""

import json
import re
from itertools import accumulate
from pathlib import Path
from typing import Any

from jaxnn.errors import InputError
from jaxnn.io.files import check_size, read_text
from jaxnn.io.subtitles import TIMING, turns_in_subtitles
from jaxnn.io.turns import Turn, turns_in

PLAIN = ".lab", ".txt"
TIERED = ".textgrid", ".eaf"  # These divide a recording into utterances: see `tiers.py`.
SUBTITLES = ".srt", ".vtt"
TIMED = *SUBTITLES, ".json"
STRUCTURED = TIERED + TIMED
SUFFIXES = PLAIN + STRUCTURED  # The first of these wins where a recording has several.
KINDS = ".lab, .txt, .TextGrid, .eaf, .srt, .vtt or Whisper's .json"

MOST_MEGABYTES = 64  # Of subtitles, JSON or ELAN.
MOST_ITEMS = 2_000_000  # Lines of text, values in JSON, or elements in XML.
DEEPEST = 32

_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_SPECIAL_TOKEN = re.compile(r"<\|[^|<>]*+\|>|\[_\w++\]")


class NoTranscript(InputError):
    """There is none, as against one that cannot be read."""


def read_turns(path: Path) -> list[Turn]:
    """The turns of a file, without the names, times and markup that are not speech."""
    suffix = path.suffix.lower()
    if suffix in TIMED:
        check_size(path, MOST_MEGABYTES)
    else:
        check_size(path)
    text = read_text(path)
    try:
        if suffix == ".json":
            return _whisper_turns(_parsed(text))
        if text.count("\n") > MOST_ITEMS:
            raise InputError(f"over the limit of {MOST_ITEMS:,} lines")
        is_subtitles = suffix in SUBTITLES or ("-->" in text and TIMING.search(text))
        return turns_in_subtitles(text) if is_subtitles else turns_in(text)
    except InputError as error:
        raise type(error)(f"{path}: {error}") from error


def _parsed(text: str) -> Any:
    """JSON, measured first, since parsing it takes many times its size in memory."""
    if text.count('"') > 4 * MOST_ITEMS:
        raise InputError(f"over the limit of {MOST_ITEMS:,} values")
    structure = _JSON_STRING.sub("", text)
    if (
        sum(map(structure.count, ",[{")) > MOST_ITEMS
        or sum(map(structure.count, "]}")) > MOST_ITEMS
    ):
        raise InputError(f"over the limit of {MOST_ITEMS:,} values")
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
    has_text = (
        [isinstance(one, dict) and "text" in one for one in segments or []]
        if isinstance(segments, list)
        else []
    )
    if not any(has_text):
        raise NoTranscript('not Whisper\'s JSON: it has neither "segments" with text, nor "text"')
    turns = []
    for number, segment in enumerate(segments, 1):
        if not (has_text[number - 1] and isinstance(text := segment["text"], str)):
            raise InputError(f'segment {number} has no "text" in quotes')
        speaker = None if segment.get("speaker") is None else str(segment["speaker"])
        if re.search("[\0\ud800-\udfff]", f"{text}{speaker}"):
            raise InputError(f"segment {number} holds an escape that is no character")
        turns.append(Turn(_SPECIAL_TOKEN.sub("", text).strip(), speaker, *_times(segment)))
    return [turn for turn in turns if turn.text]


def _times(segment: dict[str, Any]) -> tuple[float | None, float | None]:
    """Times only guide the search, so any that are missing or malformed are done without."""
    unit, times = 1, [segment.get("start"), segment.get("end")]
    match segment:
        case {"offsets": {"from": start, "to": end}}:
            unit, times = 1000, [start, end]
        case {"timestamp": [start, end]}:
            times = [start, end]
    start, end = (t / unit if isinstance(t, int | float) and 0 <= t < 1e9 else None for t in times)
    return start, end
