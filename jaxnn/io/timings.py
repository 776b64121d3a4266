"""Results as text: Kaldi's `text`, CTM, TextGrid and JSON."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from jaxnn.asr.results import Result, Span
from jaxnn.errors import InputError
from jaxnn.io import textgrids
from jaxnn.io.entries import distinct
from jaxnn.io.files import StrPath, read_text
from jaxnn.io.kaldi import read_table

_UNSAFE = re.compile(r"[\s%]|^;")  # A semicolon would begin a comment in a CTM file.


class Placed(NamedTuple):
    """One utterance of a recording. Its times count from the start of the recording."""

    result: Result
    speaker: int = 0
    channel: int = 0


def as_text(results: Iterable[Result]) -> str:
    """A line for each result: its id, then its words."""
    return "".join(" ".join([escaped(one.id), *one.text.split()]) + "\n" for one in results)


def read_transcripts(path: StrPath) -> dict[str, str]:
    """The words of each id in a file of the form that `as_text` gives."""
    return {unquote(name): " ".join(text.split()) for name, text in read_table(path).items()}


def as_ctm(recording: str, utterances: Sequence[Placed], duration: float) -> tuple[str, str]:
    """The words' file and the phones': recording, channel, start, duration, token, confidence."""
    name, last = escaped(recording), int(duration * 1000 + 1e-6)  # Rounding must not pass the end.

    def line(channel: int, span: Span) -> str:
        start, end = (min(round(1000 * time), last) for time in (span.start, span.end))
        return (
            f"{name} {channel + 1} {start / 1000:.3f} {(end - start) / 1000:.3f} "
            f"{'_'.join(span.label.split())} {span.confidence:.3f}\n"
        )

    def lines(kind: str) -> str:
        rows = [(one.channel, span) for one in utterances for span in getattr(one.result, kind)]
        return "".join(line(*row) for row in sorted(rows, key=lambda row: (row[0], row[1].start)))

    return lines("words"), lines("phones")


def read_ctm(path: StrPath) -> dict[str, str]:
    """The tokens of each recording in a CTM file, in the order of their times."""
    tokens = defaultdict(list)
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if (fields := line.split()) and not fields[0].startswith(";;"):
            try:
                name, _, start, duration, token = fields[:5]
                if not math.isfinite(float(start) + float(duration)):
                    raise ValueError
            except ValueError:
                wanted = "a recording, a channel, a start, a duration and a token"
                raise InputError(f"{path}: line {number}: must give {wanted}") from None
            tokens[unquote(name)].append((float(start), number, token))
    return {name: " ".join(row[-1] for row in sorted(rows)) for name, rows in tokens.items()}


def as_textgrid(utterances: Sequence[Placed], speakers: Sequence[str], duration: float) -> str:
    """MFA's tiers: `words` and `phones`, or `NAME - words` and so on for several speakers.

    Where a speaker's utterances overlap, the later one goes on a further pair of tiers.
    """
    lanes: list[list[list[Result]]] = [[[]] for _ in speakers]
    worded = [one for one in utterances if one.result.words]
    for result, speaker, _ in sorted(worded, key=lambda one: one.result.words[0].start):
        own, start = lanes[speaker], result.words[0].start
        if all(lane and lane[-1].words[-1].end > start for lane in own):
            own.append([])
        next(lane for lane in own if not lane or lane[-1].words[-1].end <= start).append(result)
    names = distinct(
        name or "speaker" for name, own in zip(speakers, lanes, strict=True) for _ in own
    )
    tiers = [
        textgrids.Tier(
            f"{name} - {kind}" if len(names) > 1 else kind,
            [
                textgrids.Interval(span.start, span.end, span.label)
                for result in lane
                for span in getattr(result, kind)
            ],
        )
        for name, lane in zip(names, (lane for own in lanes for lane in own), strict=True)
        for kind in ("words", "phones")
    ]
    return textgrids.as_textgrid(tiers, duration)


def as_json(result: Result, details: Mapping[str, Any] = {}) -> str:
    def listed(spans: Sequence[Span]) -> list[dict[str, object]]:
        return [
            {
                "label": label,
                "start": round(start, 6),
                "end": end if end == result.duration else round(end, 6),
                "confidence": round(confidence, 3),
            }
            for label, start, end, confidence in spans
        ]

    content = {
        "id": result.id,
        **details,
        "duration": result.duration,
        "text": result.text,
        "words": listed(result.words),
        "phones": listed(result.phones),
        "alternatives": [{"text": t, "score": round(s, 3)} for t, s in result.alternatives],
    }
    return json.dumps(content, ensure_ascii=False, indent=1) + "\n"


def escaped(name: str) -> str:
    """An id with its whitespace and `%` percent-encoded."""
    return _UNSAFE.sub(lambda match: quote(match[0]), name)
