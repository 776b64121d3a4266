"""Live audio, from a microphone or from a pipe of raw samples."""

import os
import queue
import threading
import time
import warnings
from collections.abc import Generator
from contextlib import suppress
from typing import Any

import numpy as np

from jaxnn.errors import InputError

Chunks = Generator[np.ndarray, None, None]

_READ_BYTES = 1 << 14
_MOST_CHUNKS = 600  # That wait to be recognised. From a microphone, they are a minute.
_POLL_SECONDS = 0.1
_DRAIN_SECONDS = 2.0  # The time given to the audio that is still waiting at a stop.
_SIGNATURES = b"RIFF", b"RF64", b"FORM", b"fLaC", b"OggS", b"NIST"
_NOTHING = np.zeros(0, np.float32)


def read_pipe(descriptor: int, stop: threading.Event) -> Chunks:
    """16-bit little-endian mono samples, until their end or `stop`. Reading begins at once.

    An empty chunk comes now and then while there are none.
    """
    chunks: queue.Queue = queue.Queue(_MOST_CHUNKS)

    def read() -> None:
        held, is_first = b"", True
        try:
            while not stop.is_set() and (data := os.read(descriptor, _READ_BYTES)):
                held += data
                if is_first and held.startswith(_SIGNATURES):
                    raise InputError(
                        "the input is an audio file with a header: give its name, or pipe raw "
                        "16-bit samples, as from `ffmpeg -i FILE -f s16le -ac 1 -ar 16000 -`"
                    )
                chunks.put(np.frombuffer(held, "<i2", len(held) // 2))
                held, is_first = held[len(held) - len(held) % 2 :], False
            chunks.put(None)
        except (OSError, InputError) as error:
            chunks.put(InputError(f"cannot read the samples: {error}"))

    threading.Thread(target=read, daemon=True).start()
    return _taken(chunks, stop)


def microphone_rate() -> int:
    """That of the default microphone."""
    sounddevice = _sounddevice()
    try:
        return round(sounddevice.query_devices(kind="input")["default_samplerate"])
    except (sounddevice.PortAudioError, ValueError) as error:
        raise InputError(f"no microphone was found: {error}") from error


def read_microphone(rate: int, stop: threading.Event) -> Chunks:
    """Mono samples from the default microphone, until `stop`. It opens at the first request."""
    sounddevice, lost = _sounddevice(), threading.Event()
    chunks: queue.Queue = queue.Queue(_MOST_CHUNKS)

    def heard(samples: np.ndarray, count: int, times: object, status: object) -> None:
        if status or chunks.full():
            lost.set()
        with suppress(queue.Full):
            chunks.put_nowait(samples[:, 0].copy())

    options = {"samplerate": rate, "channels": 1, "dtype": "float32", "blocksize": rate // 10}
    try:
        with sounddevice.InputStream(**options, callback=heard) as device:
            for chunk in _taken(chunks, stop):
                if lost.is_set():
                    lost.clear()
                    warnings.warn("some of the microphone's audio was lost", stacklevel=2)
                if not (len(chunk) or device.active):
                    warnings.warn("the microphone has stopped", stacklevel=2)
                    return
                yield chunk
    except sounddevice.PortAudioError as error:
        raise InputError(f"cannot read the microphone: {error}") from error


def _taken(chunks: queue.Queue, stop: threading.Event) -> Chunks:
    """The chunks before a None. An error among them is raised."""
    deadline, left = np.inf, np.inf
    while left and time.monotonic() < deadline:
        if stop.is_set() and left == np.inf:
            deadline, left = time.monotonic() + _DRAIN_SECONDS, chunks.qsize() + 1
        left -= 1
        try:
            chunk = chunks.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            chunk = _NOTHING
        if chunk is None:
            return
        if isinstance(chunk, InputError):
            raise chunk
        yield chunk


def _sounddevice() -> Any:
    try:
        import sounddevice
    except ImportError as error:
        raise InputError(
            "the microphone needs sounddevice: pip install sounddevice. Or name a file, or -"
        ) from error
    except OSError as error:
        raise InputError(
            f"the microphone needs PortAudio, which is libportaudio2 on Debian ({error})"
        ) from error
    return sounddevice
