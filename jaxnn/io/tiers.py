"""A TextGrid or an ELAN file as a transcript: which tiers hold speech, and whose it is."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from jaxnn.errors import InputError, some_of
from jaxnn.io.elan import read_elan
from jaxnn.io.textgrids import Interval, read_textgrid
from jaxnn.io.transcripts import NoTranscript
from jaxnn.io.trigraphs import from_trigraphs

# Names that say what a tier holds, and not who speaks.
_NO_SPEAKER = re.compile(
    r"(?i)(?:(?:utterance|utt|text|txt|tx|transcription|transcript|trs|sentence|phrase|word|speech"
    r"|segment|turn|ortho|orthography|orthographic|ipu|silence|annotation|label|default|tier|main)"
    r"s?[ _\d-]{0,3}){0,2}"
)
_NO_SPEECH = re.compile(
    r"(?i)(?<![a-z])(?:transl[a-z]*|tradu[a-z]*|gloss(?:es)?|phones?|ft)(?![a-z])"
)
_SAME_TIME = 0.1  # In seconds.
_MOST_TIERS = 200


class SpeechTier(NamedTuple):
    name: str
    speaker: str | None  # None if the file does not say.
    intervals: Sequence[Interval]  # The empty ones too.
    is_participant: bool = False  # Whether ELAN names the speaker apart from the tier.


def speech_tiers(path: Path, chosen: Sequence[str] = ()) -> list[SpeechTier]:
    """The tiers that are `chosen`, by name or by a pattern with `*`, or else those with speech."""
    tiers = _read(path)
    if chosen:
        kept = [tier for tier in tiers if any(is_called(tier.name, name) for name in chosen)]
        if not kept:
            wanted = " or ".join(map(repr, chosen))
            raise InputError(f"{path}: has no tier {wanted}; its tiers are {_listed(tiers)}")
    else:
        aligned = _aligner_tiers(tiers)
        kept = [tier for tier in tiers if tier.name not in aligned and tier.name.lower() != "notes"]
        if aligned and not any(map(_labelled, kept)):
            raise NoTranscript(f"{path}: holds an alignment and no transcript")
        _check_unambiguous(path, [tier for tier in kept if _labelled(tier)])
    if not any(map(_labelled, kept)):
        raise NoTranscript(f"{path}: holds no labelled interval")
    return kept if path.suffix.lower() != ".eaf" else list(filter(_labelled, kept))


def is_called(name: str, pattern: str) -> bool:
    pattern = _tidy(pattern)
    return name == pattern or ("*" in pattern and fnmatchcase(name, pattern))


def _read(path: Path) -> list[SpeechTier]:
    if path.suffix.lower() == ".eaf":
        tiers, participants = read_elan(path)
        return [
            SpeechTier(_tidy(name), _tidy(who) or _speaker(_tidy(name)), intervals, bool(who))
            for (name, intervals), who in zip(tiers, participants, strict=True)
        ]
    return [
        SpeechTier(
            tidy := _tidy(from_trigraphs(name)),
            _speaker(tidy),
            [one._replace(text=from_trigraphs(one.text)) for one in intervals],
        )
        for name, intervals in read_textgrid(path)
    ]


def _speaker(name: str) -> str | None:
    """In ELAN it is usual to write `tx@Ann`."""
    return None if _NO_SPEAKER.fullmatch(name) else name.rpartition("@")[2] or name


def _aligner_tiers(tiers: Sequence[SpeechTier]) -> set[str]:
    """The names of the tiers that an aligner wrote, which come in pairs of words and phones."""
    names = {tier.name for tier in tiers}
    owners = {name.removesuffix("words") for name in names if re.fullmatch(r"(.* - )?words", name)}
    paired = [owner for owner in owners if f"{owner}phones" in names]
    doubts = {name for name in names if paired and re.fullmatch(r"doubts(_\d+)?", name)}
    return {owner + kind for owner in paired for kind in ("words", "phones")} | doubts


def _check_unambiguous(path: Path, tiers: Sequence[SpeechTier]) -> None:
    """A translation or a gloss looks just like a second speaker, but for its times or its name."""
    advice = f"choose the speech with --tier, from {_listed(tiers)}"
    if len(tiers) > _MOST_TIERS:
        raise InputError(f"{path}: over the limit of {_MOST_TIERS} tiers; {advice}")
    times = [[one[:2] for one in _labelled(tier)] for tier in tiers]
    for (one, own), (other, others) in combinations(zip(tiers, times, strict=True), 2):
        apart = one.is_participant and other.is_participant and one.speaker != other.speaker
        if not apart and _cover_the_same(own, others):
            names = f"{one.name!r} and {other.name!r}"
            raise InputError(f"{path}: the tiers {names} cover the same intervals; {advice}")
    for tier in tiers if len(tiers) > 1 else ():
        if _NO_SPEECH.search(tier.name) or tier.name.lower() in ("word", "words"):
            raise InputError(f"{path}: the tier {tier.name!r} may be no speaker's; {advice}")


def _cover_the_same(*tiers: Sequence[tuple[float, float]]) -> bool:
    """Whether most intervals of the coarser tier start and end where intervals of the other do."""
    coarse, fine = sorted(tiers, key=len)
    starts, ends = (sorted(times) for times in zip(*fine, strict=True))

    def near(times: Sequence[float], time: float) -> bool:
        at = bisect_left(times, time - _SAME_TIME)
        return at < len(times) and times[at] <= time + _SAME_TIME

    return 2 * sum(near(starts, start) and near(ends, end) for start, end in coarse) > len(coarse)


def _labelled(tier: SpeechTier) -> list[Interval]:
    return [one for one in tier.intervals if one.text.strip()]


def _listed(tiers: Sequence[SpeechTier]) -> str:
    return some_of([repr(tier.name) for tier in tiers], 20) or "none"


def _tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())
