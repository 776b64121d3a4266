"""Results as files: Kaldi's `text`, CTM, TextGrid, ELAN, subtitles, CSV and JSON."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

from jaxnn.asr.results import Doubt, Event, Result, Span
from jaxnn.io import elan, subtitles, textgrids
from jaxnn.io.entries import distinct

_UNSAFE = re.compile(r"[\s%]|^;")  # A semicolon would begin a comment in a CTM file.
_FORMULA = re.compile(
    r"\s*[-=+@＝＋－＠]|[\t\r\n]"
)  # How a cell starts that a spreadsheet would run.
_WORDS_OUT_OF_ORDER = 20  # How far to look for the word of a phone, where turns overlap.
CSV_HEADER = "file,speaker,word,phone,start,end,confidence\n"
HITS_HEADER = "file,speaker,keyword,start,end,confidence\n"

T = TypeVar("T")


class Placed(NamedTuple):
    """One utterance or turn of a recording. Its times count from the start of the recording."""

    result: Result
    tier: int = 0
    channel: int = 0
    speaker: str | None = None


def as_text(results: Iterable[Result]) -> str:
    """A line for each result: its id, then its words."""
    return "".join(" ".join([escaped(one.id), *one.text.split()]) + "\n" for one in results)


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


def as_textgrid(utterances: Sequence[Placed], speakers: Sequence[str], duration: float) -> str:
    """MFA's tiers: `words` and `phones`, or `NAME - words` and so on for several speakers."""
    return textgrids.as_textgrid(_tiers(utterances, speakers)[0], duration)


def as_elan(
    utterances: Sequence[Placed],
    speakers: Sequence[str],
    duration: float,
    media: elan.Media | None = None,
) -> str:
    """The same tiers as a TextGrid has, each with its speaker as the participant."""
    return elan.as_elan(*_tiers(utterances, speakers), duration, media)


def _tiers(
    utterances: Sequence[Placed], speakers: Sequence[str]
) -> tuple[list[textgrids.Tier], list[str]]:
    """The tiers, and whose each is. The doubts come last, if there are any.

    A tier's intervals cannot overlap, so where a speaker's utterances do there are further tiers.
    """
    worded: list[list[Placed]] = [[] for _ in speakers]
    for one in utterances:
        worded[one.tier] += [one] if one.result.words else []
    lanes = [
        (name, lane)
        for name, own in zip(speakers, worded, strict=True)
        for lane in _lanes(own, lambda one: (one.result.words[0].start, one.result.words[-1].end))
        or [[]]
    ]
    tiers, owners = [], []
    names = distinct(name or "speaker" for name, _ in lanes)
    for name, (_, lane) in zip(names, lanes, strict=True):
        for kind in "words", "phones":
            spans = (span for one in lane for span in getattr(one.result, kind))
            intervals = [textgrids.Interval(span.start, span.end, span.label) for span in spans]
            tiers.append(textgrids.Tier(f"{name} - {kind}" if len(names) > 1 else kind, intervals))
            owners.append((lane and lane[0].speaker) or "")
    doubts = _lanes([doubt for one in utterances for doubt in one.result.doubts], lambda d: d[:2])
    for name, own in zip(distinct(["doubts"] * len(doubts)), doubts, strict=True):
        tiers.append(textgrids.Tier(name, [textgrids.Interval(*doubt[:3]) for doubt in own]))
        owners.append("")
    return tiers, owners


def _lanes(items: Iterable[T], times: Callable[[T], tuple[float, float]]) -> list[list[T]]:
    """The items in order of time, in as few lists as keep them from overlapping."""
    lanes: list[list[T]] = []
    for item in sorted(items, key=times):
        free = (lane for lane in lanes if times(lane[-1])[1] <= times(item)[0] + 1e-6)
        if (lane := next(free, None)) is None:
            lanes.append(lane := [])
        lane.append(item)
    return lanes


def as_subtitles(utterances: Sequence[Placed], speakers: Sequence[str], format: str) -> str:
    """SRT, or with the format `vtt` WebVTT. No cue mixes speakers."""
    names = speakers if len(speakers) > 1 else [""]
    cues = (
        cue for one in utterances for cue in subtitles.cues_of(one.result.words, names[one.tier])
    )
    return subtitles.as_subtitles(cues, format)


def as_csv(recording: str, utterances: Sequence[Placed]) -> str:
    """The rows under `CSV_HEADER`: one for each word, and then one for each of its phones."""
    words = [
        (word, phones, one.speaker or "")
        for one in utterances
        for word, phones in zip(one.result.words, phones_by_word(one.result), strict=True)
    ]
    return _csv(
        [recording, speaker, word.label, label, *_figures(span)]
        for word, phones, speaker in sorted(words, key=lambda row: row[0].start)
        for label, span in [("", word), *((phone.label, phone) for phone in phones)]
    )


def as_hits_csv(recording: str, utterances: Sequence[Placed]) -> str:
    """The rows under `HITS_HEADER`, in order of time."""
    hits = [(hit, one.speaker or "") for one in utterances for hit in one.result.words]
    return _csv(
        [recording, speaker, hit.label, *_figures(hit)]
        for hit, speaker in sorted(hits, key=lambda row: row[0].start)
    )


def as_doubts_csv(doubts: Iterable[tuple[str, Doubt]]) -> str:
    """Doubts, each with its recording, worst first."""
    return "file,start,end,confidence,reason\n" + _csv(
        [recording, *_figures(doubt), doubt.reason]
        for recording, doubt in sorted(doubts, key=lambda pair: pair[1].confidence)
    )


def _csv(rows: Iterable[Sequence[str | float]]) -> str:
    """An apostrophe before a cell tells a spreadsheet that it is text."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
        for row in rows
    )
    return text.getvalue()


def _figures(span: Span | Doubt) -> tuple[float, float, float]:
    return round(span.start, 6), round(span.end, 6), round(span.confidence, 3)


def phones_by_word(result: Result) -> list[list[Span]]:
    """The phones of each word. One that lies in no word, such as a silence, is left out."""
    groups: list[list[Span]] = [[] for _ in result.words]
    at = 0
    for phone in result.phones:
        middle = (phone.start + phone.end) / 2
        for index in range(at, len(groups)):
            word, own = result.words[index], groups[index]
            if word.start <= middle <= word.end and not (own and middle < own[-1].end):
                own.append(phone)
                at = index
                break
            if word.start > middle and index > at + _WORDS_OUT_OF_ORDER:
                break
    return groups


def listed_doubts(result: Result) -> list[dict[str, object]]:
    """Worst first."""
    return [
        dict(zip(("start", "end", "confidence"), _figures(doubt), strict=True), reason=doubt.reason)
        for doubt in sorted(result.doubts, key=lambda doubt: doubt.confidence)
    ]


def origin(result: Result) -> dict[str, str]:
    """The language that Whisper heard, and where its word times came from."""
    return {"language": result.language, "timing": result.timing} if result.language else {}


def as_json(
    result: Result, details: Mapping[str, Any] = {}, speakers: Sequence[str | None] = ()
) -> str:
    """`speakers` has one for each word, if the utterance has several."""
    words = _listed(result.words, result.duration)
    for word, speaker in zip(words, speakers, strict=False):
        word["speaker"] = speaker
    content = {
        "id": result.id,
        **details,
        **origin(result),
        "duration": result.duration,
        "text": result.text,
        "words": words,
        "phones": _listed(result.phones, result.duration),
        "alternatives": [{"text": t, "score": round(s, 3)} for t, s in result.alternatives],
        "doubts": listed_doubts(result),
    }
    return json.dumps(content, ensure_ascii=False, indent=1) + "\n"


def event_as_json(event: Event) -> str:
    """One line, in ASCII. Only a final event has a `status`, a `reason` and `hits`."""
    result = event.result
    content = {"final": event.final, "text": event.text, "words": _listed(event.words, event.end)}
    content |= {"start": event.start, "end": event.end}
    if event.final:
        hits = _listed(event.hits, event.end)
        content |= {"status": result.status, "reason": result.reason, "hits": hits}
    return json.dumps(content)


def _listed(spans: Sequence[Span], duration: float) -> list[dict[str, object]]:
    return [
        {
            "label": label,
            "start": round(start, 6),
            "end": end if end == duration else round(end, 6),
            "confidence": round(confidence, 3),
        }
        for label, start, end, confidence in spans
    ]


def escaped(name: str) -> str:
    """An id with its whitespace and `%` percent-encoded."""
    return _UNSAFE.sub(lambda match: quote(match[0]), name)
