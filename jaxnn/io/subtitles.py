"""Subtitles: SRT and WebVTT.

pysubs2 writes them. It does not read them here, because it takes WebVTT's comments and cue names
for speech, and a line with two of YouTube's word times for a new cue.
"""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from jaxnn.asr.results import Span
from jaxnn.errors import InputError
from jaxnn.io.turns import Turn, seconds, with_speakers
from jaxnn.language.text import joined

_CLOCK = r"(\d{1,4}(?::\d\d?){1,2}(?:[.,]\d{1,6})?)"
TIMING = re.compile(rf"^[ \t]*+{_CLOCK}[ \t]*+-{{1,2}}>[ \t]*+{_CLOCK}(?:[ \t].*)?$", re.MULTILINE)
_BROKEN_TIMING = re.compile(r"-?\d+:\d.{0,20}?(?:-+ ?>|[–—]>|→)|.{0,20}?--> ?-?\d+:\d")
_NO_CUE = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?: |$)")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*+)? ([^<>]{1,200})>")
_MARKUP = re.compile(
    r"(?i)<rt>[^<]*+|</? ?(?:[ibusvcp]|em|strong|font|span|lang|ruby|rt)(?:[. ][^<>]*+)?>"
    r"|<\d[\d:.]*+>|\{(?:\\|[ycfs]:)[^{}]*+\}|\{/?[ibu]\}"
)
_LINE_BREAK = re.compile(r"(?i:<br ?/?>)|\\N")
_NEW_SPEAKER = re.compile(r"^(?:>>+|(?:&gt;){2,}|[-–—](?![\d-])) ?")

# What a player would take for markup, an entity or a time.
_LIKE_MARKUP = re.compile(
    r"[<>{}]|\\(?=[Nnh])|&(?=#|\w+;|amp|[lg]t|quot|nbsp)|(?<=\d):(?=\d\d?[.,]\d)"
)
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
_FULL_WIDTH = 0xFEE0  # From an ASCII sign to the wide one that looks like it.
_WIDE_TAG = re.compile(r"[＜｛][!-~]{1,40}[＞｝]")

_LINE_CHARACTERS = 42
_CUE_SECONDS = 7.0
_LONG_PAUSE = 1.0  # In seconds. It always ends a cue.
_SENTENCE_END = re.compile(r"[.!?…。！？؟।][\"'”’»)\]]*$")
_ABBREVIATION = re.compile(r"\W*(?:Mrs?|Ms|Dr|Prof|St|vs|[A-HJ-Z]|(?:\w\.)+\w)\.")


class Cue(NamedTuple):
    start: float
    end: float
    text: str  # One line or two.
    speaker: str = ""


def turns_in_subtitles(text: str) -> list[Turn]:
    """A turn for each cue and each speaker in it, in order of time and with no markup."""
    cues = sorted(_cues(text), key=lambda cue: cue[0])
    spoken = [list(_spoken(lines, start, end)) for start, end, lines in cues]
    turns = with_speakers([line for lines in _without_repeats(spoken) for line in lines])
    return [turn._replace(text=html.unescape(turn.text)) for turn in turns]


def _cues(text: str) -> list[tuple[float, float, list[str]]]:
    """The start, the end and the lines of each cue."""
    lines = [" ".join(line.split()) for line in text.split("\n")]
    is_vtt = text.lstrip().startswith("WEBVTT")
    cues: list[tuple[float, float, list[str]]] = []
    in_cue = False
    for at, (before, line, after) in enumerate(
        zip(["", *lines], lines, [*lines[1:], ""], strict=False)
    ):
        if timing := TIMING.match(line):
            cues.append((seconds(timing[1]), seconds(timing[2]), []))
            in_cue = True
        elif is_vtt and not before and _NO_CUE.match(line):
            in_cue = False
        elif _BROKEN_TIMING.match(line):
            raise InputError(
                f"line {at + 1}: a cue's times must read 00:01:05,000 --> 00:01:07,500"
            )
        elif in_cue and line:
            numbered = line.lstrip("\ufeff").isdigit() and bool(cues[-1][2] or not before)
            is_name = bool(TIMING.match(after)) and (numbered or (is_vtt and not before))
            # Blank lines may part a cue's number from its times, in a file that is double-spaced.
            is_number = not before and line == str(len(cues) + 1) and bool(cues[-1][2])
            if not (is_name or is_number):
                cues[-1][2].append(line)
    if not cues and text.strip() and not is_vtt:
        raise InputError("not SRT or WebVTT: no line reads like 00:01:05,000 --> 00:01:07,500")
    return cues


def _spoken(lines: Iterable[str], start: float, end: float) -> Iterator[Turn]:
    for line in _LINE_BREAK.sub("\n", "\n".join(lines)).split("\n"):
        parts = ["", *_VOICE.split(line)]
        for voice, said in zip(parts[::2], parts[1::2], strict=True):
            said = _NEW_SPEAKER.sub("", _MARKUP.sub("", said).replace("\\h", " ").strip())
            said = _WIDE_TAG.sub(
                lambda tag: tag[0].translate(str.maketrans("＜＞｛｝", "<>{}")), said
            )
            if said or voice:
                yield Turn(said, html.unescape(voice).strip() or None, start, end)


def _without_repeats(cues: Sequence[list[Turn]]) -> Sequence[list[Turn]]:
    """Captions that roll up, as YouTube's do, begin each cue with the end of the one before."""
    texts = [[line.text for line in cue] for cue in cues]
    repeats = [0] + [
        max(
            count
            for count in range(min(len(own), 3) + 1)
            if last[len(last) - count :] == own[:count]
        )
        for last, own in pairwise(texts)
    ]
    growing = sum(0 < count < len(own) for count, own in zip(repeats, texts, strict=False))
    if not growing or 2 * sum(map(bool, repeats)) < len(cues):
        return cues
    return [cue[count:] for cue, count in zip(cues, repeats, strict=True)]


def cues_of(words: Sequence[Span], speaker: str = "") -> Iterator[Cue]:
    """One speaker's words as cues of at most two lines, cut at sentences and long pauses."""
    ends = [at for at in range(1, len(words)) if _ends_cue(words[at - 1], words[at])]
    pending = [words[first:last] for first, last in pairwise([0, *ends, len(words)])][::-1]
    while pending and (own := pending.pop()):
        labels = [" ".join(word.label.split()) for word in own]
        lines = _lines(labels)
        fits = max(map(len, lines)) <= _LINE_CHARACTERS
        if len(own) == 1 or (fits and own[-1].end - own[0].start <= _CUE_SECONDS):
            yield Cue(own[0].start, own[-1].end, "\n".join(lines), speaker)
        else:
            cut = _best_cut(own)
            pending += [own[cut:], own[:cut]]


def _ends_cue(word: Span, following: Span) -> bool:
    if following.start - word.end >= _LONG_PAUSE:
        return True
    return bool(_SENTENCE_END.search(word.label)) and not _ABBREVIATION.fullmatch(word.label)


def _best_cut(words: Sequence[Span]) -> int:
    """Where to part a long sentence: at a pause or a comma, and near its middle."""

    def merit(at: int) -> float:
        pause = words[at].start - words[at - 1].end
        return pause + 0.3 * (words[at - 1].label[-1:] in ",;:，、") - abs(at / len(words) - 0.5)

    return max(range(max(1, len(words) // 8), len(words) - len(words) // 8), key=merit)


def _lines(labels: Sequence[str]) -> list[str]:
    """One line, or two even ones. A number alone on the second would pass for the next cue's."""
    text = joined(labels)
    if len(text) <= _LINE_CHARACTERS or len(text) > 2 * _LINE_CHARACTERS + 1:
        return [text]
    pairs = [[joined(labels[:at]), joined(labels[at:])] for at in range(1, len(labels))]
    pairs = [pair for pair in pairs if not pair[1].isdigit()]
    return min(pairs, key=lambda pair: max(map(len, pair)), default=[text])


def as_subtitles(cues: Iterable[Cue], format: str) -> str:
    """SRT, or with the format `vtt` WebVTT, which names the speakers."""
    import pysubs2  # Slow to import.

    subtitles = pysubs2.SSAFile()
    for start, end, text, speaker in sorted(cues):
        text = _as_text(text, format)
        if speaker and format == "vtt":
            text = f"<v {_as_text(' '.join(speaker.split()), format)}>{text}"
        first = round(1000 * start)
        last = max(round(1000 * end), first + 1)
        subtitles.append(pysubs2.SSAEvent(first, last, text))
    return subtitles.to_string(format, keep_ssa_tags=True)


def _as_text(text: str, format: str) -> str:
    """WebVTT has escapes. SRT has none, so there a sign is replaced by its full-width form."""
    if format == "vtt":
        return _LIKE_MARKUP.sub(lambda sign: _ENTITIES.get(sign[0], f"&#{ord(sign[0])};"), text)
    return _LIKE_MARKUP.sub(lambda sign: chr(ord(sign[0]) + _FULL_WIDTH), text)
