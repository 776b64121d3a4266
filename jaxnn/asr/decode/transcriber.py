"""Transcription with Whisper: it proposes text, and an aligner times and checks each word.

Each segment of up to 30 s is decoded greedily, and again with a beam if Whisper is unsure or loops.
The text that fits the sound best is kept, less any words that the sound does not support. Sound
that is then left without words is decoded once more, by itself.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from jaxnn.acoustic.clips import Clip, clips_of
from jaxnn.asr.align.aligner import Aligner
from jaxnn.asr.decode.recognizer import wordless
from jaxnn.asr.decode.whisper_checks import Draft, checked, gaps
from jaxnn.asr.decode.whisper_search import ENGLISH, Hypothesis, Search, contenders
from jaxnn.asr.decode.whisper_timing import timed_by_attention
from jaxnn.asr.results import Progress, Result, Utterance, no_progress
from jaxnn.asr.segmentation import cut_at_pauses, in_segments, joined, with_progress
from jaxnn.errors import InputError
from jaxnn.features import is_steady
from jaxnn.machine import release_memory
from jaxnn.nn.threads import map_in_threads
from jaxnn.pretrained.whisper import SAMPLE_RATE, SHIFT, levelled
from jaxnn.pretrained.whisper_weights import Whisper
from jaxnn.streams import packed

_BATCH, _BEAMS = 12, 6
_BATCH_SECONDS, _ALIGNED_SECONDS = 180.0, 600.0  # These bound the memory.
_UNSURE = 0.85  # Under this mean probability of its tokens, a text is searched for with a beam.
_NOISE = 0.5  # Over this probability of no speech, it is not.
_ENGLISH_ODDS = 4.0  # Whisper often takes English in a foreign accent for the speaker's language.
_OTHER_LANGUAGE = 0.05  # The chance of a language that a speaker has not used elsewhere.
_TELLING_SECONDS = 12.0  # A shorter segment says less about its language than Whisper believes.
_SECOND_TRY_SECONDS = 10.0


class _Heard(NamedTuple):
    """What Whisper made of a segment."""

    language: str
    languages: np.ndarray  # The probability of each.
    no_speech: float
    hypotheses: list[Hypothesis]
    timed: Result | None  # The first of those, where the language has no aligner.


class Transcriber:
    """Transcribes recordings of any length with Whisper, with capitals and punctuation.

    Args:
        aligners: By the code of its language, each `Aligner` that is to time and check words.
            Other languages get rougher times from Whisper's attention, and no phones.
        language: A code such as "es". By default it is detected, a speaker at a time.
        terms: Names and terms to favour.
    """

    def __init__(
        self,
        model: Whisper,
        aligners: Mapping[str, Aligner] = {},
        *,
        language: str | None = None,
        terms: Sequence[str] = (),
    ) -> None:
        self.languages = list(model.languages) or [ENGLISH]
        if not isinstance(aligners, Mapping) or isinstance(terms, str):
            raise InputError('aligners must be like {"en": Aligner(model)}, and terms a list')
        if language is not None and language not in self.languages:
            known = " ".join(sorted(self.languages))
            raise InputError(f"the model has no language {language!r}; its codes are {known}")
        self.aligners, self.language, self.search = aligners, language, Search(model, terms)
        self._heads = model.alignment_heads
        self._window = 2 * SHIFT * model.config.max_steps  # In samples.

    def recognize(
        self, utterances: Iterable[Utterance], on_progress: Progress = no_progress
    ) -> list[Result]:
        """A result for each utterance, in order. One that fails costs only itself."""
        spoken: dict[int, Counter[str]] = defaultdict(Counter)

        def transcribed(every: Sequence[Clip]) -> list[Result]:
            steady = [is_steady(one.spectrum) for one in every]  # Silence, hum or hiss.
            segments = [one for one, flat in zip(every, steady, strict=True) if not flat]
            drafts = self.drafts(segments, on_progress)
            results = list(map(checked, drafts))
            for draft, result in zip(drafts, results, strict=True):
                spoken[draft.clip.number][draft.language] += len(result.words)
            filled = iter(self._with_gaps_filled(drafts, results))
            return [
                Result(one.id, duration=one.duration) if flat else next(filled)
                for one, flat in zip(every, steady, strict=True)
            ]

        def labelled(clip: Clip, result: Result) -> Result:
            if not result.words:
                return result
            ((language, _),) = spoken[clip.number].most_common(1)
            timing = "aligner" if language in self.aligners else "attention"
            return result._replace(language=language, timing=timing)

        outcomes = list(clips_of(utterances, keep_samples=True))
        clips = [one for one in outcomes if isinstance(one, Clip)]
        results = map(labelled, clips, in_segments(clips, self._window / SAMPLE_RATE, transcribed))
        return [next(results) if isinstance(one, Clip) else wordless(one) for one in outcomes]

    def drafts(self, segments: Sequence[Clip], on_progress: Progress = no_progress) -> list[Draft]:
        """The best text for each clip of up to 30 s, before its words are checked."""
        return self._best_drafts(segments, self._in_their_languages(segments, on_progress))

    def _in_their_languages(self, segments: Sequence[Clip], on_progress: Progress) -> list[_Heard]:
        """A few words can sound like any language, so the speaker's other segments count too."""
        heard = self._hear(segments, [self.language] * len(segments), on_progress)
        if self.language:
            return heard
        voices = [one.number if one.speaker is None else one.speaker for one in segments]
        usual: dict[int | str, np.ndarray] = defaultdict(lambda: np.zeros(len(self.languages)))
        for voice, segment, one in zip(voices, segments, heard, strict=True):
            usual[voice] += segment.duration * (1 - one.no_speech) * self._favoured(one.languages)

        def likeliest(voice: int | str, segment: Clip, one: _Heard) -> str:
            prior = usual[voice] / (usual[voice].sum() + 1e-9) + _OTHER_LANGUAGE
            weight = min(segment.duration / _TELLING_SECONDS, 1.0)
            return self.languages[np.argmax(self._favoured(one.languages) ** weight * prior)]

        pooled = list(map(likeliest, voices, segments, heard))
        wrong = [at for at, one in enumerate(heard) if one.language != pooled[at]]
        again = self._hear([segments[at] for at in wrong], [pooled[at] for at in wrong])
        for at, one in zip(wrong, again, strict=True):
            heard[at] = one
        return heard

    def _favoured(self, probabilities: np.ndarray) -> np.ndarray:
        odds = probabilities * np.where(np.equal(self.languages, ENGLISH), _ENGLISH_ODDS, 1)
        return odds / odds.sum()

    def _hear(
        self,
        segments: Sequence[Clip],
        languages: Sequence[str | None],
        on_progress: Progress = no_progress,
    ) -> list[_Heard]:
        """In batches of like length, which take turns on the cores."""
        order = sorted(range(len(segments)), key=lambda at: -segments[at].duration)
        threads = self.search.runner.threads
        most = min(_BATCH, max(1, -(-len(order) // threads)))  # So that each thread has some.
        sizes = [max(one.duration / _BATCH_SECONDS, 1 / most - 1e-9) for one in segments]
        batches = list(packed(order, sizes.__getitem__, 1.0))

        def work(batch: list[int]) -> list[_Heard]:
            return self._hear_batch([segments[at] for at in batch], [languages[at] for at in batch])

        done = (one for batch in map_in_threads(work, batches, threads) for one in batch)
        shown = with_progress(done, [segments[at] for at in order], "Decoding", on_progress)
        heard = dict(zip(order, shown, strict=True))
        release_memory()
        return [heard[at] for at in range(len(segments))]

    def _hear_batch(self, segments: list[Clip], given: list[str | None]) -> list[_Heard]:
        search, runner = self.search, self.search.runner
        sounds = (levelled(np.asarray(one.samples)) for one in segments)
        encoded = [runner.encode(sound[: self._window]) for sound in sounds]
        memory, seconds = runner.remember(encoded), [one.duration for one in segments]
        probabilities, no_speech = search.detect(memory)
        languages = [
            named or self.languages[self._favoured(own).argmax()]
            for named, own in zip(given, probabilities, strict=True)
        ]
        heard = []
        for at, found in enumerate(search.run(memory, languages, seconds, beams=1)):
            language, timed = languages[at], None
            if no_speech[at] < _NOISE and found[0].probability < _UNSURE:
                own = runner.remember([encoded[at]])
                (beams,) = search.run(own, [language], [seconds[at]], _BEAMS)
                found = contenders(beams + found)
            if language not in self.aligners:
                best, prompt = found[0], search.prompt(language)
                weights = runner.attention(prompt + best.tokens, encoded[at], self._heads)
                found = [best]
                timed = timed_by_attention(segments[at], best, weights[:, len(prompt) - 1 :])
            heard.append(_Heard(language, probabilities[at], float(no_speech[at]), found, timed))
        return heard

    def _best_drafts(self, segments: Sequence[Clip], heard: Sequence[_Heard]) -> list[Draft]:
        """For each segment, the text that Whisper and the aligner together find likeliest."""
        texts: dict[str, list[Clip]] = defaultdict(list)
        for segment, one in zip(segments, heard, strict=True):
            if one.timed is None:
                texts[one.language] += [segment._replace(text=own.text) for own in one.hypotheses]
        aligned = {code: _aligned(self.aligners[code], own) for code, own in texts.items()}

        def best(segment: Clip, one: _Heard) -> Draft:
            code = one.language
            drafts = [
                Draft(segment, own, one.timed or next(aligned[code]), one.no_speech, code)
                for own in one.hypotheses
            ]
            return max(drafts, key=lambda draft: draft.score)

        return list(map(best, segments, heard))

    def _with_gaps_filled(self, drafts: Sequence[Draft], results: list[Result]) -> list[Result]:
        """Whisper may skip a sentence, or miss a few words amid music, and yet hear them alone."""
        places, parts = [], []
        for at, ((segment, *_), result) in enumerate(zip(drafts, results, strict=True)):
            if result.words or segment.duration > _SECOND_TRY_SECONDS:
                for start, end in gaps(segment, result.words):
                    for part in cut_at_pauses(segment.cut([start, end])[1], _SECOND_TRY_SECONDS):
                        places.append((at, start))
                        parts.append(part)
                        start += part.duration
        again = self._hear(parts, [drafts[at].language for at, _ in places])
        for (at, start), draft in zip(places, self._best_drafts(parts, again), strict=True):
            results[at] = _inserted(results[at], checked(draft, strict=True), start)
        return results


def _aligned(aligner: Aligner, clips: Sequence[Clip]) -> Iterator[Result]:
    """Some minutes at a time. A speaker's clips are normalised together, so they are not parted."""
    runs = groupby(clips, lambda clip: id(clip) if clip.speaker is None else clip.speaker)
    voices = (list(run) for _, run in runs)
    for some in packed(voices, lambda run: sum(clip.duration for clip in run), _ALIGNED_SECONDS):
        yield from aligner.align_clips(list(chain.from_iterable(some)))


def _inserted(whole: Result, part: Result, start: float) -> Result:
    """`whole` with the words of a part of it, which replace any doubts about that part."""
    if not part.words:
        return whole
    part = joined([Result(whole.id, duration=start), part], whole.duration)
    first, last = part.words[0].start, part.words[-1].end
    kept = [doubt for doubt in whole.doubts if doubt.end <= first or doubt.start >= last]
    reason = whole.reason if any(doubt.reason == whole.reason for doubt in kept) else part.reason
    return whole._replace(
        status="doubtful" if reason else "ok",
        reason=reason,
        words=tuple(sorted(whole.words + part.words, key=lambda span: span.start)),
        phones=tuple(sorted(whole.phones + part.phones, key=lambda span: span.start)),
        doubts=tuple(sorted([*kept, *part.doubts])),
    )
