"""Recognise a microphone, a pipe or a file as its audio comes."""

import sys
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from jaxnn import asr, io
from jaxnn.acoustic.live_scores import streamable
from jaxnn.acoustic.samples import check_rate
from jaxnn.asr import Event, Model
from jaxnn.asr.decode.recognizer import PAUSE_SECONDS
from jaxnn.asr.results import Progress, no_progress
from jaxnn.errors import InputError
from jaxnn.io import live
from jaxnn.io.audio import Recording, Stretch
from jaxnn.io.files import StrPath
from jaxnn.jobs.decoding import make_recognizer, make_transcriber, refuse
from jaxnn.jobs.models import named_model
from jaxnn.pretrained.whisper_weights import Whisper

STANDARD_INPUT, PIPE_RATE = "-", 16000


def listen(
    source: StrPath | None = None,
    model: Model | Whisper | StrPath | None = None,
    *,
    rate: int | None = None,
    language: str | None = None,
    lexicon: StrPath | None = None,
    lm: StrPath | None = None,
    grammar: StrPath | None = None,
    keywords: StrPath | None = None,
    pause: float = PAUSE_SECONDS,
    stop: threading.Event | None = None,
    on_progress: Progress = no_progress,
    on_ready: Callable[[], None] = lambda: None,
) -> Generator[Event, None, None]:
    """The events of a file, of `-` for raw samples on standard input, or else of the microphone.

    With a Whisper `model`, the English one gives the partial words. Setting `stop` ends the input.
    """
    with ExitStack() as stack:
        rate, chunks = _opened(source, rate, stop or threading.Event(), stack)
        phrases = io.read_keywords(keywords) if keywords else None
        loaded, transcriber = named_model(model, on_progress, language), None
        if isinstance(loaded, Whisper):
            refuse("cannot be used with Whisper; try --model english", lm=lm, grammar=grammar)
            transcriber = make_transcriber(loaded, language, (), None, None)
            loaded = io.load_model()
        streamable(loaded.acoustic)
        recognizer = make_recognizer(loaded, lexicon, lm, grammar, None)
        spotter = asr.Spotter(recognizer.model, phrases) if phrases else None
        own = recognizer.stream(rate, pause=pause, spotter=spotter)
        stream = asr.Captions(own, transcriber) if transcriber else own
        on_ready()
        for chunk in chunks:
            yield from stream.feed(chunk)
        yield from stream.finish()


def _opened(
    source: StrPath | None, rate: int | None, stop: threading.Event, stack: ExitStack
) -> tuple[int, Iterator[np.ndarray]]:
    if rate is not None:
        check_rate(rate)
    if source is None:
        rate = rate or live.microphone_rate()
        return rate, stack.enter_context(closing(live.read_microphone(rate, stop)))
    if str(source) == STANDARD_INPUT:
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("- reads samples from a pipe. For the microphone, name no source")
        return rate or PIPE_RATE, live.read_pipe(sys.stdin.fileno(), stop)
    recording = stack.enter_context(Recording(Path(source)))
    if rate not in (None, recording.rate):
        raise InputError(f"{source}: is at {recording.rate} Hz; --rate is for raw samples")
    return recording.rate, _in_seconds(recording, stop)


def _in_seconds(recording: Recording, stop: threading.Event) -> Iterator[np.ndarray]:
    for block in recording.blocks(Stretch()):
        for start in range(0, len(block), recording.rate):
            if stop.is_set():
                return
            yield block[start : start + recording.rate]
    recording.warn_of_losses(Stretch())
