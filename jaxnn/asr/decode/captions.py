"""Live captions: partial words from a stream, and each utterance again by Whisper."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from numpy.typing import ArrayLike

from jaxnn.acoustic.live_audio import as_floats
from jaxnn.asr.decode.stream import Stream, final_event
from jaxnn.asr.decode.transcriber import Transcriber
from jaxnn.asr.results import Event, Result, Span, Utterance

_KEPT_SECONDS = 32  # More than the longest utterance of a stream.
_MOST_WAITING = 8  # With more utterances than this before Whisper, feeding waits for it.


class Captions:
    """Used as a `Stream` is. Final results come from `transcriber`, which works in the background.

    Until an utterance's final result is ready, its words from `stream` open each partial one.
    """

    def __init__(self, stream: Stream, transcriber: Transcriber) -> None:
        self._stream, self._transcriber, self.sample_rate = stream, transcriber, stream.sample_rate
        self._pool = ThreadPoolExecutor(1)
        self._waiting: deque[tuple[Event, Future[Result]]] = deque()
        self._partial: Event | None = None
        self._kept, self._dropped, self._channels = bytearray(), 0, 1  # Samples, as float32.

    def feed(self, samples: ArrayLike) -> list[Event]:
        floats = as_floats(samples)
        events = self._stream.feed(floats)
        if len(floats):
            self._channels = floats.shape[1]
            self._kept += floats.tobytes()
        events = self._passed_on(events, _MOST_WAITING)
        size = 4 * self._channels
        if (old := len(self._kept) // size - int(_KEPT_SECONDS * self.sample_rate)) > 0:
            del self._kept[: old * size]
            self._dropped += old
        return events

    def finish(self) -> list[Event]:
        """The last events, once Whisper has given them."""
        with self._pool:
            return self._passed_on(self._stream.finish(), 0)

    def _passed_on(self, live: list[Event], most_waiting: int) -> list[Event]:
        events = []
        for event in live:
            if event.final:
                self._waiting.append((event, self._pool.submit(self._again, self._audio(event))))
            self._partial = None if event.final else event
            events += self._shown()
        count = len(self._waiting)
        while len(self._waiting) > most_waiting or (self._waiting and self._waiting[0][1].done()):
            event, future = self._waiting.popleft()
            if (result := future.result()).status != "failed":
                event = final_event(result, event.start, event.end)._replace(hits=event.hits)
            events.append(event)
        return events + (self._shown() if len(self._waiting) < count else [])

    def _shown(self) -> list[Event]:
        """A partial event for all the words that have no final one yet, if there may be any."""
        known = [event for event, _ in self._waiting] + ([self._partial] if self._partial else [])
        if not known:
            return []
        words = tuple(Span(*word[:3], 0.0) for event in known for word in event.words)
        start, end = known[0].start, known[-1].end
        return [Event(False, Result("", duration=end, words=words), start, end)]

    def _audio(self, event: Event) -> np.ndarray:
        start, end = (
            4 * self._channels * max(0, round(time * self.sample_rate) - self._dropped)
            for time in (event.start, event.end)
        )
        return np.frombuffer(self._kept[start:end], np.float32).reshape(-1, self._channels)

    def _again(self, samples: np.ndarray) -> Result:
        return self._transcriber.recognize([Utterance(samples, self.sample_rate)])[0]
