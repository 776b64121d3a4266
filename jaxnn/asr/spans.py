"""Give known words their times and confidences, and say when they are not to be trusted."""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate, groupby, islice, pairwise

import numpy as np

from jaxnn.asr.frontend import FRAMES_PER_SECOND, Clip
from jaxnn.asr.model import Model
from jaxnn.asr.phone_graphs import FILLER, NO_WORD, PAUSE, Sound, Word, guesses_in
from jaxnn.asr.placer.chains import UNMODELLED, Segments
from jaxnn.asr.results import Result, Span
from jaxnn.asr.tracks import Track, best_tracks
from jaxnn.errors import some_of

UNKNOWN_PHONE = "spn"  # Spoken noise, as the Montreal Forced Aligner calls it.

_SHARPNESS = 4.0  # The log odds of a phone's confidence, for each unit of its fit.
_PHONE_SECONDS = 0.01, 0.15  # The least and the most for a phone of a word that was not found.
_PHONES_PER_LETTER = 2  # Of an unknown word, whose letters may be digits or ideographs.
_MISFIT = 0.4  # A word with less confidence does not fit.
_MISFITS_IN_A_ROW = 3  # More than a slip of the pen.
_LEAST_EXPLAINED = 0.35  # Right transcripts explain over twice this share of the speech.


def place_words(
    model: Model,
    clips: Sequence[Clip],
    transcripts: Sequence[Sequence[Word]],
    scores: Iterable[np.ndarray],
    stride: int = 1,
) -> list[Result]:
    """Align one batch of clips, given the scores of each, with a row for every `stride` frames."""
    tracks = best_tracks(model, clips, transcripts, scores, stride)
    tracks = _refined(model, clips, tracks)
    return [_result(*item) for item in zip(clips, transcripts, tracks, strict=True)]


def _refined(model: Model, clips: Sequence[Clip], tracks: list[Track | None]) -> list[Track | None]:
    """The tracks with the second pass's bounds. A filler or a noise tag keeps those it has."""
    if model.placer is None:
        return tracks

    def phone(sound: Sound) -> int:
        noise = sound.label == FILLER or (sound.label == PAUSE and sound.word != NO_WORD)
        return UNMODELLED if noise else model.phone_numbers[sound.label]

    alignments = [
        Segments(clip.frames, np.array([phone(sound) for sound in track.sounds]), track.bounds)
        for clip, track in zip(clips, tracks, strict=True)
        if track
    ]
    bounds = iter(model.placer.place(alignments))
    return [track and track._replace(bounds=next(bounds)) for track in tracks]


def _result(clip: Clip, words: Sequence[Word], track: Track | None) -> Result:
    if track is None:
        return Result.failure(clip.id, "no alignment of its words is possible")
    times = np.minimum(track.bounds / FRAMES_PER_SECOND, clip.duration).tolist()
    confidences = np.exp(-np.logaddexp(0, -_SHARPNESS * track.fits)).tolist()
    sounds = [
        (sound.word, Span(sound.label, start, end, confidence))
        for sound, (start, end), confidence in zip(
            _tags_widened(words, track.sounds), pairwise(times), confidences, strict=True
        )
    ]
    phones = _phones_by_word(words, sounds)
    spans = tuple(map(_word_span, words, phones))
    spoken = [index for index, word in enumerate(words) if not word.is_noise]
    reason = _unknown(words) or _misfit([spans[at] for at in spoken]) or _unexplained(sounds)
    heard = tuple(phone for index in spoken for phone in phones[index] if phone.label != PAUSE)
    guessed = (
        guesses_in(  # As they were said, so that giving them back as a lexicon changes nothing.
            word._replace(pronunciations=[tuple(one.label for one in own if one.label != PAUSE)])
            for word, own in zip(words, phones, strict=True)
            if word.guessed
        )
    )
    result = Result(clip.id, "ok", reason, clip.duration, spans, heard, guessed=guessed)
    return result._replace(status="doubtful") if reason else result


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
    """Phones with no confidence for words that were passed over, in the room that was left there.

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


def _misfit(words: Sequence[Span]) -> str:
    runs = groupby(words, key=lambda word: word.confidence < _MISFIT)
    longest = max(([word.label for word in run] for bad, run in runs if bad), key=len, default=[])
    if not longest or len(longest) < min(_MISFITS_IN_A_ROW, len(words)):
        return ""
    return f"the audio does not fit “{' '.join(longest[:6])}{' …' * (len(longest) > 6)}”"


def _unexplained(sounds: Sequence[tuple[int, Span]]) -> str:
    said = [span for _, span in sounds if span.label not in (PAUSE, FILLER)]
    other = [span for word, span in sounds if word == NO_WORD and span.label == FILLER]
    explained = sum((span.end - span.start) * span.confidence for span in said)
    speech = sum(span.end - span.start for span in said + other)
    if not said or explained >= _LEAST_EXPLAINED * speech:
        return ""
    return f"the words explain only {explained / speech:.0%} of the speech"
