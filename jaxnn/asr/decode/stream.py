"""Live recognition: chunks of samples in, partial and final results out."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Protocol
from weakref import WeakSet

import numpy as np
from numpy.typing import ArrayLike

from jaxnn.acoustic.clips import BANK, FRAME_SHIFT, band_of, is_silent
from jaxnn.acoustic.emissions import Emissions
from jaxnn.acoustic.live_audio import BLOCK, LiveAudio
from jaxnn.acoustic.live_scores import LiveScores, streamable
from jaxnn.acoustic.live_speaker import LiveSpeaker
from jaxnn.acoustic.tied_model import TiedStateModel
from jaxnn.asr.align.forced import force_align
from jaxnn.asr.align.spans import result_of
from jaxnn.asr.decode.decoder import Decoder
from jaxnn.asr.decode.live_utterance import LiveUtterance, start_search
from jaxnn.asr.model import Model
from jaxnn.asr.results import Event, Result, Span
from jaxnn.asr.segmentation import joined
from jaxnn.errors import InputError
from jaxnn.hmm.beam.state import Stretch
from jaxnn.hmm.beam.traceback import LINK, with_room

# Between utterances nothing is scored until `_STEADY` frames are no longer steady. Then `_ONSET`
# more are heard first, which give a first gain. The network needs them anyway.
_STEADY, _ONSET = 50, 20
_LEAD_IN, _RISE = 15, 1.0  # An utterance begins so many frames before a rise of so many nats.


class KeywordSpotter(Protocol):
    def spot_emissions(self, utterances: Iterable[Emissions]) -> list[Result]:
        """See `Spotter`."""


_warmed: WeakSet[Decoder | KeywordSpotter] = WeakSet()


class Stream:
    """One source of live audio, as `Recognizer.stream` makes it. Feed it from one thread at a time.

    The events are the same however the samples are cut into chunks.
    """

    def __init__(
        self,
        model: Model,
        decoder: Decoder,
        sample_rate: int,
        pause: float,
        spotter: KeywordSpotter | None,
    ) -> None:
        acoustic, self._audio = streamable(model.acoustic), LiveAudio(sample_rate)
        if not 0.1 <= pause <= 10:
            raise InputError(f"the pause is in seconds, from 0.1 to 10, and not {pause}")
        if decoder not in _warmed:
            _warm_up(acoustic, decoder)
            _warmed.add(decoder)
        if spotter and spotter not in _warmed:
            spotter.spot_emissions([_noise(acoustic)])
            _warmed.add(spotter)
        self._spotter = spotter
        self.sample_rate, self._model, self._decoder = sample_rate, model, decoder
        speaker = LiveSpeaker(acoustic, band_of(sample_rate))
        self._begin = partial(LiveUtterance, acoustic, decoder, speaker)
        self._pause, self._finished = round(pause / FRAME_SHIFT), False
        self._utterance: LiveUtterance | None = None
        self._idle = np.empty((0, BANK.num_bins), np.float32)  # The frames before an utterance.
        self._first = 0  # The number of the first of those, or of the utterance's.
        self._shown: list[str] = []
        self._has_shown = False

    def feed(self, samples: ArrayLike) -> list[Event]:
        """The events that some more samples bring: [samples] or [samples, channels]."""
        if self._finished:
            raise InputError("this stream is finished: make another")
        return [event for block in self._audio.advance(samples) for event in self._step(block)]

    def finish(self) -> list[Event]:
        """The last events, at the end of the input."""
        if self._finished:
            return []
        self._finished = True
        *blocks, last = self._audio.finish()
        events = [event for block in blocks for event in self._step(block)]
        if self._utterance is None:
            spectrum = np.concatenate([self._idle, last])
            if len(spectrum) < BLOCK or is_silent(spectrum):
                return events
            self._utterance, last = self._begin(spectrum), last[:0]
        self._utterance.flush(last)
        return events + self._ended(self._utterance)

    def _step(self, block: np.ndarray) -> list[Event]:
        if self._utterance:
            self._utterance.advance(block)
        else:
            self._idle = np.concatenate([self._idle, block])
            if len(self._idle) < _STEADY + _ONSET:
                return []
            if is_silent(self._idle[:-_ONSET]):
                self._idle, self._first = self._idle[BLOCK:], self._first + BLOCK
                return []
            skipped = max(0, _onset(self._idle) - _LEAD_IN)
            self._first += skipped
            self._utterance = self._begin(self._idle[skipped:])
        if self._utterance.has_ended(self._pause):
            return self._ended(self._utterance)
        found = self._utterance.words()
        words = self._decoder.words_of([one.label for one in found])
        if (labels := [word.label for word in words]) == self._shown:
            return []
        self._shown, self._has_shown = labels, True
        spans = tuple(self._spans(found))
        end = self._time(self._utterance.search.frame)
        return [Event(False, Result("", duration=end, words=spans), self._time(0), end)]

    def _spans(self, found: Sequence[Stretch]) -> Iterator[Span]:
        """A word that is being spelt out has a stretch for each letter, and waits for its last."""
        first = 0
        for end, last in enumerate(found, 1):
            for word in self._decoder.words_of([one.label for one in found[first:end]]):
                yield Span(word.label, self._time(found[first].start), self._time(last.end), 0.0)
                first = end

    def _time(self, frame: int) -> float:
        """Of a frame of the utterance, in seconds from the start of the stream."""
        return round((self._first + frame) * FRAME_SHIFT, 2)

    def _ended(self, utterance: LiveUtterance) -> list[Event]:
        """A final event, unless there was only noise and no partial one said otherwise."""
        clip, emissions, alignment, self._idle = utterance.end()
        start, end, has_shown = self._time(0), self._time(len(clip.spectrum)), self._has_shown
        self._first += len(clip.spectrum)
        self._utterance, self._shown, self._has_shown = None, [], False
        if alignment is None:
            result = Result("", duration=clip.duration)
        else:
            (result,) = map(result_of, self._model.refined([clip], [alignment]))
        event = final_event(result, start, end)
        if self._spotter:
            (spotted,) = self._spotter.spot_emissions([emissions])
            event = event._replace(hits=final_event(spotted, start, end).words)
        return [event] if event.words or event.hits or result.reason or has_shown else []


def _onset(spectrum: np.ndarray) -> int:
    """The first frame that is louder than the quietest, and at the latest the last to be judged."""
    energy = spectrum[:_STEADY].mean(axis=1)
    return int(np.append(energy > energy.min() + _RISE, True).argmax())


def final_event(result: Result, start: float, end: float) -> Event:
    """For a result whose times count from `start`."""
    return Event(True, joined([Result("", duration=start), result], end), start, end)


def _warm_up(model: TiedStateModel, decoder: Decoder) -> None:
    """Compile, on noise, all that a stream will run."""
    LiveAudio(BANK.sample_rate).finish()
    LiveScores(model).peek(np.zeros((BLOCK, BANK.num_bins), np.float32))
    noise, search = _noise(model), start_search(decoder, model.scale)
    search.advance(noise.scores)
    search.best()
    decoder.conclude(search, noise)
    # Only a long utterance clears out its search's links, or is aligned by compiled code.
    with_room(np.zeros(1, LINK), 0, np.zeros(0, np.int32))
    next(force_align([(noise._replace(scores=np.tile(noise.scores, (20, 1)), duration=30.0), [])]))


def _noise(model: TiedStateModel) -> Emissions:
    scores = np.random.default_rng(0).standard_normal((150, model.topology.num_units), np.float32)
    return model.emissions_of(scores / np.float32(model.scale))
