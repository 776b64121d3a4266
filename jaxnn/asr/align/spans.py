"""From an alignment to a result: the spans of its words, and the places not to be trusted."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, islice, pairwise

import numpy as np

from jaxnn.acoustic.topology import FILLER, PAUSE
from jaxnn.asr.graphs.alignment import Alignment
from jaxnn.asr.graphs.phone_graphs import NO_WORD, Sound
from jaxnn.asr.graphs.words import Word, guesses_in
from jaxnn.asr.results import Doubt, Result, Span
from jaxnn.errors import some_of

UNKNOWN_PHONE = "spn"  # Spoken noise, as the Montreal Forced Aligner calls it.

_PHONE_SECONDS = 0.01, 0.15  # The least and the most for a phone of a word that was not found.
_PHONES_PER_LETTER = 2  # Of an unknown word, whose letters may be digits or ideographs.
_MISFIT = 0.4  # A word with less confidence does not fit.
_MISFITS_IN_A_ROW = 3  # More than a slip of the pen.
_LEAST_EXPLAINED = 0.35  # Right transcripts explain over twice this share of the speech.


def result_of(alignment: Alignment) -> Result:
    if alignment.problem:
        return Result.failure(alignment.id, alignment.problem)
    words, times = alignment.words, np.minimum(alignment.bounds.round(6), alignment.duration)
    sounds = [
        (sound.word, Span(sound.label, start, end, confidence))
        for sound, (start, end), confidence in zip(
            _tags_widened(words, alignment.sounds),
            pairwise(times.tolist()),
            alignment.confidences.tolist(),
            strict=True,
        )
    ]
    phones = _phones_by_word(words, sounds)
    spans = tuple(map(_word_span, words, phones))
    spoken = [index for index, word in enumerate(words) if not word.is_noise]
    misfits = _misfits([spans[at] for at in spoken])
    worst, unexplained = max(misfits, key=len, default=[]), list(_unexplained(sounds))
    is_slip = len(worst) < min(_MISFITS_IN_A_ROW, len(spoken))
    reason = _unknown(words) or ("" if is_slip or not worst else _doubt(worst).reason)
    reason = reason or (unexplained[0].reason if unexplained else "")
    # Guesses are listed as they were said, so that giving them back as a lexicon changes nothing.
    guessed = guesses_in(
        word._replace(pronunciations=[tuple(one.label for one in own if one.label != PAUSE)])
        for word, own in zip(words, phones, strict=True)
        if word.guessed
    )
    return Result(
        alignment.id,
        "doubtful" if reason else "ok",
        reason,
        alignment.duration,
        spans,
        tuple(phone for index in spoken for phone in phones[index] if phone.label != PAUSE),
        alignment.alternatives,
        guessed,
        tuple(sorted([*map(_doubt, misfits), *unexplained])),
        lattices=alignment.lattices,
    )


def _tags_widened(words: Sequence[Word], sounds: Sequence[Sound]) -> list[Sound]:
    """A noise that the model hears as a pause cannot be told from the pauses beside it."""
    widened = []
    for pause, group in groupby(sounds, key=lambda sound: sound.label == PAUSE):
        run = list(group)
        tags = [one for one in run if pause and one.word != NO_WORD and words[one.word].is_noise]
        for sound in run:
            if sound in tags:
                tags = tags[tags.index(sound) :]
            widened.append(tags[0] if tags and sound.word == NO_WORD else sound)
    return widened


def _phones_by_word(words: Sequence[Word], sounds: Sequence[tuple[int, Span]]) -> list[list[Span]]:
    phones: list[list[Span]] = []
    room: list[Span] = []
    for word, group in groupby(sounds, key=lambda pair: pair[0]):
        spans = [span for _, span in group]
        if word == NO_WORD:
            room = spans
        else:
            phones += [*_spread(words[len(phones) : word], room, early=bool(phones)), spans]
    return phones + _spread(words[len(phones) :], room, early=bool(phones))


def _spread(words: Sequence[Word], room: Sequence[Span], *, early: bool) -> list[list[Span]]:
    """Phones with no confidence for words that were skipped, in the room that was left there.

    They share its filler evenly, or only the `early` or late part if it is too long for them.
    """
    if not words:
        return []
    said = [(UNKNOWN_PHONE,) if word.is_unknown else word.pronunciations[0] for word in words]
    sizes = [
        _PHONES_PER_LETTER * len(word.label) if word.is_unknown else 1
        for word, labels in zip(words, said, strict=True)
        for _ in labels
    ]
    filler, total = [span for span in room if span.label == FILLER], sum(sizes)
    first, last, low, high = filler[0].start, filler[-1].end, room[0].start, room[-1].end
    least, most = (total * seconds for seconds in _PHONE_SECONDS)
    length = min(max(last - first, least), most, high - low)
    start = max(low, min(first if early else last - length, high - length))
    times = pairwise(min(start + length * at / total, high) for at in accumulate(sizes, initial=0))
    return [
        [Span(label, *pair, 0.0) for label, pair in zip(own, islice(times, len(own)), strict=True)]
        for own in said
    ]


def _word_span(word: Word, phones: Sequence[Span]) -> Span:
    """A geometric mean, since a wrong word often has some of the right phones."""
    confidence = math.prod(phone.confidence ** (1 / len(phones)) for phone in phones)
    return Span(word.label, phones[0].start, phones[-1].end, confidence)


def _unknown(words: Sequence[Word]) -> str:
    labels = list(dict.fromkeys(word.label for word in words if word.is_unknown))
    return f"no pronunciation could be guessed for {some_of(labels)}" if labels else ""


def _misfits(words: Sequence[Span]) -> list[list[Span]]:
    """Each run of words that do not fit the audio."""
    return [list(run) for bad, run in groupby(words, lambda word: word.confidence < _MISFIT) if bad]


def _doubt(run: Sequence[Span]) -> Doubt:
    quoted = " ".join(word.label for word in run[:6]) + " …" * (len(run) > 6)
    confidence = math.prod(word.confidence for word in run)
    return Doubt(run[0].start, run[-1].end, f"the audio does not fit “{quoted}”", confidence)


def _unexplained(sounds: Sequence[tuple[int, Span]]) -> Iterator[Doubt]:
    said = [span for _, span in sounds if span.label not in (PAUSE, FILLER)]
    speech = said + [span for word, span in sounds if word == NO_WORD and span.label == FILLER]
    if said:
        explained = sum((span.end - span.start) * span.confidence for span in said)
        share = explained / sum(span.end - span.start for span in speech)
        if share < _LEAST_EXPLAINED:
            start, end = min(span.start for span in speech), max(span.end for span in speech)
            yield Doubt(start, end, f"the words explain only {share:.0%} of the speech", share)
