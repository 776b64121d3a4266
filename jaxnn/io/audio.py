"""Audio files of any format that libsndfile knows, recognised by their content."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import soundfile

from jaxnn.errors import InputError
from jaxnn.io.files import StrPath, blaming

SUFFIXES = {".wav", ".wave", ".w64", ".rf64", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".sph"}
SUFFIXES |= {".aif", ".aiff", ".aifc", ".au", ".caf"}
# Formats that libsndfile cannot read, so that their files are reported and not passed over.
OTHER_SUFFIXES = {".m4a", ".mp4", ".aac", ".wma", ".webm", ".amr"}

_BLOCK = 1 << 20
_PART_SECONDS = 300
_NOTHING = np.zeros(0, np.float32)
_SHORTFALL = re.compile(r"^\s*(?:data|SSND)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)
_UNKNOWN_LENGTH = 0x7FFF0000  # A program that writes to a pipe claims this many bytes or more.


def read_audio(path: StrPath, channel: int | None = None) -> tuple[np.ndarray, int]:
    """Mono float32 samples and their rate. Channels are mixed unless one is chosen, from 0."""
    with _opened(path) as file:
        return np.concatenate([_NOTHING, *_blocks(file, channel)]), file.samplerate


def is_long(path: StrPath) -> bool:
    """Whether a file is readable and long enough for `read_in_parts` to cut it."""
    with suppress(InputError), _opened(path) as file:
        return bool(file.frames > 2 * _PART_SECONDS * file.samplerate)
    return False


def read_in_parts(path: StrPath, channel: int | None = None) -> Iterator[tuple[np.ndarray, int]]:
    """As `read_audio`, but about five minutes at a time, cut where it is quietest."""
    with _opened(path) as file:
        rate, held = file.samplerate, _NOTHING
        for block in _blocks(file, channel):
            held = np.concatenate([held, block])
            if len(held) >= (_PART_SECONDS + 60) * rate:
                first, window = _PART_SECONDS * rate, rate // 4
                stretches = held[first : first + 160 * window].reshape(160, window)
                cut = first + int(stretches.var(axis=1).argmin()) * window + window // 2
                yield held[:cut], rate
                held = held[cut:]
        yield held, rate


@contextmanager
def _opened(path: StrPath) -> Iterator[soundfile.SoundFile]:
    with blaming(path), Path(path).open("rb") as raw:
        try:
            with soundfile.SoundFile(raw.fileno(), closefd=False) as file:
                yield file
        except soundfile.LibsndfileError as error:
            raise InputError(f"{path}: not readable as audio: {error.error_string}") from error
        except InputError as error:
            raise InputError(f"{path}: {error}") from error


def _blocks(file: soundfile.SoundFile, channel: int | None) -> Iterator[np.ndarray]:
    """In blocks, so that memory follows what the file holds and not what its header claims."""
    if channel is not None and not 0 <= channel < file.channels:
        raise InputError(f"has no channel {channel}: its channels are 0 to {file.channels - 1}")
    for claimed, held in _SHORTFALL.findall(file.extra_info):
        if int(held) + 1 < int(claimed) < _UNKNOWN_LENGTH:
            raise InputError(f"truncated: it holds {held} of its {claimed} bytes of audio")
    while len(block := file.read(_BLOCK // file.channels, "float32", always_2d=True)):
        single = channel is not None or file.channels == 1
        yield block[:, channel or 0].copy() if single else block.mean(axis=1)
