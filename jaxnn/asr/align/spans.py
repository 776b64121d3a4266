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
_LEAST_MEAN = 0.6  # Of the confidences of a decoded result that is `ok`.
_LEAST_FIT = 0.55  # The mean confidence of a transcript. Some words of a wrong one fit by chance.
_LEAST_EXPLAINED = 0.35  # Right transcripts explain over twice this share of the speech.


def result_of(alignment: Alignment) -> Result:
    if alignment.problem:
        return Result.failure(alignment.id, alignment.problem)
    if reason := alignment.rejection:
        whole, lattices = Doubt(0.0, alignment.duration, reason, 0.0), alignment.lattices
        return Result(
            alignment.id, "doubtful", reason, alignment.duration, doubts=(whole,), lattices=lattices
        )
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
    if alignment.word_confidences is None:
        reason, doubts = _misfits([spans[at] for at in spoken], sounds)
    else:
        pairs = zip(spans, alignment.word_confidences.tolist(), strict=True)
        spans = tuple(span._replace(confidence=own) for span, own in pairs)
        reason, doubts = unsure(spans)
    reason = _unknown(words) or alignment.warning or reason
    if reason and not doubts:
        doubts = (Doubt(spans[0].start, spans[-1].end, reason, _MISFIT),)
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
        doubts,
        lattices=alignment.lattices,
    )


def unsure(words: Sequence[Span]) -> tuple[str, tuple[Doubt, ...]]:
    """Why decoded words are probably wrong, if they are, and the runs of them that need a look."""
    reason, doubts = _weak_runs(words, "unsure of")
    if words and (mean := sum(word.confidence for word in words) / len(words)) < _LEAST_MEAN:
        reason = f"only about {mean:.0%} of the words are likely to be right"
    return reason, doubts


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


def _misfits(
    words: Sequence[Span], sounds: Sequence[tuple[int, Span]]
) -> tuple[str, tuple[Doubt, ...]]:
    """As `unsure`, for the words of a given text."""
    reason, doubts = _weak_runs(words, "the audio does not fit")
    for doubt in _unexplained(sounds):
        reason, doubts = reason or doubt.reason, tuple(sorted([*doubts, doubt]))
    if not reason and len(words) >= _MISFITS_IN_A_ROW:
        mean = sum(word.confidence for word in words) / len(words)
        reason = f"the words fit poorly, with a mean confidence of {mean:.2f}" * (mean < _LEAST_FIT)
    return reason, doubts


def _weak_runs(words: Sequence[Span], phrase: str) -> tuple[str, tuple[Doubt, ...]]:
    """A doubt for each run of words with little confidence, and that of a long run as a reason."""
    runs = [list(run) for weak, run in groupby(words, lambda one: one.confidence < _MISFIT) if weak]
    doubts = tuple(
        Doubt(
            run[0].start,
            run[-1].end,
            f"{phrase} {quoted(run)}",
            math.prod(one.confidence for one in run),
        )
        for run in runs
    )
    sizes = list(map(len, runs))
    is_long = runs and max(sizes) >= min(_MISFITS_IN_A_ROW, len(words))
    return doubts[sizes.index(max(sizes))].reason if is_long else "", doubts


def quoted(words: Sequence[Span]) -> str:
    return f"“{' '.join(word.label for word in words[:6])}{' …' * (len(words) > 6)}”"


def _unexplained(sounds: Sequence[tuple[int, Span]]) -> Iterator[Doubt]:
    said = [span for _, span in sounds if span.label not in (PAUSE, FILLER)]
    speech = said + [span for word, span in sounds if word == NO_WORD and span.label == FILLER]
    if said:
        explained = sum((span.end - span.start) * span.confidence for span in said)
        share = explained / sum(span.end - span.start for span in speech)
        if share < _LEAST_EXPLAINED:
            start, end = min(span.start for span in speech), max(span.end for span in speech)
            yield Doubt(start, end, f"the words explain only {share:.0%} of the speech", share)
