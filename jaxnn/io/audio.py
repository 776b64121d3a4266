"""Audio of any format that libsndfile knows, recognised by its content."""

import os
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from jaxnn.asr.samples import check_not_long, mixed
from jaxnn.errors import InputError
from jaxnn.io import truncation
from jaxnn.io.files import StrPath, blaming

SUFFIXES = {".wav", ".wave", ".w64", ".rf64", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".sph"}
SUFFIXES |= {".aif", ".aiff", ".aifc", ".au", ".caf"}
# Formats that libsndfile cannot read, so that their files are reported and not passed over.
OTHER_SUFFIXES = {".m4a", ".mp4", ".aac", ".wma", ".webm", ".amr"}

_BLOCK = 1 << 20
_OVERSHOOT = 0.5  # The seconds by which an utterance may pass the end of its recording.


@dataclass(frozen=True)
class Command:
    """A shell command that writes an audio file to its standard output."""

    line: str

    def __str__(self) -> str:
        return f"{self.line} |"


Source = Path | Command


@dataclass(frozen=True)
class Stretch:
    """Which of a recording's samples to read. Channels are mixed unless one is chosen, from 0."""

    channel: int | None = None
    start: float = 0.0
    end: float | None = None


def read_audio(path: StrPath, channel: int | None = None) -> tuple[np.ndarray, int]:
    """Mono float32 samples and their rate. Channels are mixed unless one is chosen, from 0."""
    with Recording(Path(path)) as recording:
        return recording.read(Stretch(channel)), recording.rate


@dataclass(frozen=True)
class Blocks:
    """Samples that are read a block at a time, each time that they are iterated."""

    source: Source
    stretch: Stretch

    def __iter__(self) -> Iterator[np.ndarray]:
        with Recording(self.source) as recording:
            yield from recording.blocks(self.stretch)


class _SoundFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Else soundfile seeks after each read, which fails in a FLAC of unstated length."""
        return False


class Recording(ExitStack):
    """An open audio file, for a `with` block. Any fault is an InputError that names it."""

    def __init__(self, source: Source) -> None:
        super().__init__()
        self.source, self._at = source, 0
        with self._blaming(), ExitStack() as stack:
            self._raw = _raw(source, stack)
            head, tail = truncation.ends(self._raw)
            if head.startswith(b"NIST") and b"shorten" in head[:1024]:
                raise InputError("SPHERE compressed with shorten; convert it with sph2pipe")
            self._file = stack.enter_context(_SoundFile(self._raw.fileno(), closefd=False))
            if not self._file.frames and head.startswith(b"RIFF") and b"data\0\0\0\0" in head:
                self._raw = _with_open_length(self._raw, head, stack)
                self._file = stack.enter_context(_SoundFile(self._raw.fileno(), closefd=False))
            if lack := truncation.shortfall(self._file, head, tail):
                raise InputError(f"truncated: {lack}")
            self._stated = truncation.states_length(self._file, head)
            self.rate: int = self._file.samplerate
            self.channels: int = self._file.channels
            self.is_lossy = self._file.format in ("OGG", "MP3")
            self._frames: int = self._file.frames
            if not self._stated and self._file.format != "MP3":
                self._frames = self._at = self._count()
            self.seconds = self._frames / self.rate
            self.push(stack.pop_all())

    def size(self, stretch: Stretch) -> int:
        """The samples of a stretch, by the header. Raises InputError if it cannot be read."""
        with self._blaming():
            return len(self._range(stretch))

    def read(self, stretch: Stretch) -> np.ndarray:
        blocks = list(self.blocks(stretch)) or [np.zeros(0, np.float32)]
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

    def blocks(self, stretch: Stretch) -> Iterator[np.ndarray]:
        """In blocks, so that memory follows what the file holds and not what its header claims."""
        with self._blaming():
            wanted = self._range(stretch)
            if wanted and self._at != wanted.start:
                self._at = self._file.seek(wanted.start)
            while (count := min(wanted.stop - self._at, _BLOCK // self.channels)) > 0:
                self._at += count
                block = self._file.read(count, "float32", always_2d=True)
                self._at -= count - len(block)
                if not len(block):
                    break
                channel = stretch.channel
                yield mixed(block) if channel is None else np.ascontiguousarray(block[:, channel])
            self._check_end(wanted.stop)

    def _range(self, stretch: Stretch) -> range:
        if stretch.channel is not None and not 0 <= stretch.channel < self.channels:
            last = self.channels - 1
            raise InputError(f"has no channel {stretch.channel}: its channels are 0 to {last}")
        start, end = stretch.start, self.seconds if stretch.end is None else stretch.end
        if (start and start >= self.seconds) or end > self.seconds + _OVERSHOOT:
            raise InputError(
                f"lasts {self.seconds:.2f} s, and the utterance is at {start:.2f} to {end:.2f} s"
            )
        check_not_long(end - start)
        return range(round(start * self.rate), min(round(end * self.rate), self._frames))

    def _check_end(self, stop: int) -> None:
        if self._stated and self._at < stop:
            raise InputError(f"truncated: it holds {self._at:,} of its {self._frames:,} samples")
        if self._file.format == "MP3" and not self._stated and self._at == self._frames:
            # libsndfile stops at its estimate, which is wrong for a variable bit rate.
            size = os.fstat(self._raw.fileno()).st_size
            if self._raw.tell() < 0.98 * size - truncation.HEAD_BYTES // 4:
                raise InputError("an MP3 that does not state its length; convert it to WAV")

    def _count(self) -> int:
        total = 0
        while count := len(self._file.read(_BLOCK // self.channels, "int16")):
            total += count
            check_not_long(total / self.rate)
        return total

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        with blaming(str(self.source)):
            try:
                yield
            except soundfile.LibsndfileError as error:
                cause = error.error_string or "damaged"
                raise InputError(f"{self.source}: not readable as audio: {cause}") from error
            except InputError as error:
                raise InputError(f"{self.source}: {error}") from error


def _raw(source: Source, stack: ExitStack) -> BinaryIO:
    """The bytes, unbuffered, since libsndfile shares the file's position."""
    if isinstance(source, Path):
        if not stat.S_ISREG(source.stat().st_mode):
            raise InputError("not a regular file")
        return stack.enter_context(source.open("rb", buffering=0))
    output = stack.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
    ran = subprocess.run(
        source.line, shell=True, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.PIPE
    )
    if ran.returncode:
        said = ran.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(f"failed with status {ran.returncode}: {said}".removesuffix(": "))
    return output


def _with_open_length(raw: BinaryIO, head: bytes, stack: ExitStack) -> BinaryIO:
    """A copy of a WAV file whose writer never came back to fill in the length."""
    copy = stack.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
    copy.write(head.replace(b"data\0\0\0\0", b"data\xff\xff\xff\xff", 1))
    raw.seek(len(head))
    shutil.copyfileobj(raw, copy)
    copy.seek(0)
    return copy
