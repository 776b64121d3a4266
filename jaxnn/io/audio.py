"""Audio files of any format that libsndfile knows, recognised by their content."""

import re
from pathlib import Path

import numpy as np
import soundfile

from jaxnn.errors import InputError
from jaxnn.io.files import StrPath, blaming

SUFFIXES = {
    ".wav",
    ".flac",
    ".ogg",
    ".oga",
    ".opus",
    ".mp3",
    ".sph",
    ".aif",
    ".aiff",
    ".au",
    ".caf",
}
# Formats that libsndfile cannot read, so that their files are reported and not passed over.
OTHER_SUFFIXES = {".m4a", ".mp4", ".aac", ".wma", ".webm", ".amr"}

_BLOCK = 1 << 20
_SHORTFALL = re.compile(r"^\s*(?:data|SSND)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)
_UNKNOWN_LENGTH = 0x7FFF0000  # A program that writes to a pipe claims this many bytes or more.


def read_audio(path: StrPath, channel: int | None = None) -> tuple[np.ndarray, int]:
    """Mono float32 samples and their rate. Channels are mixed unless one is chosen, from 0."""
    with blaming(path), Path(path).open("rb") as raw:
        try:
            with soundfile.SoundFile(raw.fileno(), closefd=False) as file:
                return _samples(file, channel), file.samplerate
        except soundfile.LibsndfileError as error:
            raise InputError(f"{path}: not readable as audio: {error.error_string}") from error
        except InputError as error:
            raise InputError(f"{path}: {error}") from error


def _samples(file: soundfile.SoundFile, channel: int | None) -> np.ndarray:
    if channel is not None and not 0 <= channel < file.channels:
        raise InputError(f"has no channel {channel}: its channels are 0 to {file.channels - 1}")
    for claimed, held in _SHORTFALL.findall(file.extra_info):
        if int(held) + 1 < int(claimed) < _UNKNOWN_LENGTH:
            raise InputError(f"truncated: it holds {held} of its {claimed} bytes of audio")
    # In blocks, so that memory follows what the file holds and not what its header claims.
    blocks = [np.zeros(0, np.float32)]
    while len(block := file.read(_BLOCK // file.channels, "float32", always_2d=True)):
        single = channel is not None or file.channels == 1
        blocks.append(block[:, channel or 0].copy() if single else block.mean(axis=1))
    return np.concatenate(blocks)
