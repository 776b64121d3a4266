"""The audio of any common audio or video file, recognised by its content."""

import os
import stat
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

import numpy as np

from jaxnn.acoustic.samples import check_not_long, mixed
from jaxnn.asr.results import Doubt
from jaxnn.errors import InputError
from jaxnn.io import headers
from jaxnn.io.files import StrPath, blaming, naming

if TYPE_CHECKING:
    from jaxnn.io.media import Index, Track

SUFFIXES = {".wav", ".wave", ".w64", ".rf64", ".aif", ".aiff", ".aifc", ".au", ".caf", ".sph"}
SUFFIXES |= {".flac", ".wv", ".ape", ".ogg", ".oga", ".opus", ".mp3", ".mp2", ".m4a"}
SUFFIXES |= {".m4b", ".aac", ".ac3", ".wma", ".amr", ".awb", ".3ga", ".mka", ".weba"}
_VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".ogv"}
_VIDEO_SUFFIXES |= {".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".mxf"}
SUFFIXES |= _VIDEO_SUFFIXES

_BLOCK = 1 << 20  # Samples, of all channels together.
_OVERSHOOT = 0.5  # The seconds by which an utterance may pass the end of its recording.
# Lost audio makes a result doubtful if it lasts so many seconds, or is such a share of the file.
_DOUBTFUL_SECONDS, _DOUBTFUL_SHARE = 0.2, 0.1
# The codecs that Praat reads, by the first bytes of a WAV, AIFF, AU, SPHERE or FLAC file.
_PRAAT_CODECS = {
    b"RIFF": ("pcm_u8", "pcm_s16", "pcm_s24", "pcm_s32", "pcm_f", "pcm_mulaw", "pcm_alaw"),
    b"FORM": ("pcm_s8", "pcm_s16be", "pcm_s24be", "pcm_s32be"),
    b".snd": ("pcm_s16be", "pcm_mulaw"),
    b"NIST": ("pcm_s16",),
    b"fLaC": ("flac",),
}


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

    @property
    def is_whole(self) -> bool:
        return not self.start and self.end is None


def read_audio(path: StrPath, channel: int | None = None) -> tuple[np.ndarray, int]:
    """Mono float32 samples and their rate. Channels are mixed unless one is chosen, from 0.

    A file that is cut short or damaged gives what it holds, with a warning.
    """
    with Recording(Path(path)) as recording:
        samples = recording.read(Stretch(channel))
        recording.warn_of_losses(Stretch())
        return samples, recording.rate


@dataclass
class Blocks:
    """Samples that are read a block at a time, each time that they are iterated."""

    source: Source
    stretch: Stretch
    losses: list[Doubt] = field(default_factory=list)  # Known once they have been read.

    def __iter__(self) -> Iterator[np.ndarray]:
        with Recording(self.source) as recording:
            yield from recording.blocks(self.stretch)
            self.losses[:] = recording.losses(self.stretch)


class Recording(ExitStack):
    """An open media file, for a `with` block. Any fault is an InputError that names it."""

    def __init__(self, source: Source) -> None:
        from jaxnn.io.media import Track  # PyAV is slow to import, and `score` reads no audio.
        from jaxnn.io.pcm import PcmTrack

        super().__init__()
        self.source = source
        with _blaming(source), ExitStack() as stack:
            self._file = _opened(source, stack)
            self._signature = self._file.read(4)
            self._data = headers.data_chunk(self._file)
            self._track: Track | PcmTrack
            if self._data and self._data.wav and self._data.wav.pcm_codec:
                self._track = PcmTrack(self._file, self._data)
            else:
                self._track = stack.enter_context(closing(Track(self._file)))
            self.rate, self.channels = self._track.rate, self._track.channels
            self.push(stack.pop_all())

    @property
    def seconds(self) -> float:
        """The exact length. Unless the file has been read to its end, this decodes it once."""
        return self._length() / self.rate

    @property
    def estimated_seconds(self) -> float:
        """The length by the header, which is quick to find and may be wrong."""
        if self._track.length is not None:
            return self.seconds
        estimate = self._demuxed.estimated_seconds()
        return self.seconds if estimate is None else max(0.0, estimate)

    @property
    def suits_praat(self) -> bool:
        """Whether Praat opens it, on the same clock. Praat shifts MP3 and other lossy audio."""
        return self._track.codec.startswith(_PRAAT_CODECS.get(self._signature, ()))

    def read(self, stretch: Stretch, enough: float = np.inf) -> np.ndarray:
        """All of a stretch, or its first blocks once they hold `enough` samples."""
        blocks, count = [], 0
        for block in self.blocks(stretch):
            blocks.append(block)
            if (count := count + len(block)) >= enough:
                break
        return blocks[0] if len(blocks) == 1 else np.concatenate([np.zeros(0, np.float32), *blocks])

    def blocks(self, stretch: Stretch) -> Iterator[np.ndarray]:
        """In blocks, so that memory follows what the file holds and not what its header claims."""
        channel = stretch.channel
        for block in self.unmixed(stretch):
            yield mixed(block) if channel is None else np.ascontiguousarray(block[:, channel])

    def unmixed(self, stretch: Stretch) -> Iterator[np.ndarray]:
        """Blocks of [samples, channels]."""
        wanted = self.samples_of(stretch)
        with _blaming(self.source):
            chunks = self._track.read(wanted.start, wanted.stop)
            yield from _in_blocks(chunks, _BLOCK // self.channels)

    def samples_of(self, stretch: Stretch) -> range:
        """Raises InputError if the recording lacks the stretch. A whole one has an open end."""
        seconds = self.estimated_seconds if stretch.is_whole else self.seconds
        start, end = stretch.start, seconds if stretch.end is None else stretch.end
        with _blaming(self.source):
            if stretch.channel is not None and not 0 <= stretch.channel < self.channels:
                last = self.channels - 1
                raise InputError(f"has no channel {stretch.channel}: its channels are 0 to {last}")
            if (start and start >= seconds) or end > seconds + _OVERSHOOT:
                raise InputError(
                    f"lasts {seconds:.2f} s, and the utterance is at {start:.2f} to {end:.2f} s"
                )
            check_not_long(end - start)
        stop = sys.maxsize if stretch.is_whole else round(end * self.rate)
        return range(round(start * self.rate), stop)

    def losses(self, stretch: Stretch) -> list[Doubt]:
        """Where a stretch lacks audio that the file should hold, timed from the stretch's start."""
        held, stated = self.seconds, self._stated_seconds()
        lost = [
            (start, end, f"the audio is damaged from {start:.2f} to {end:.2f} s")
            for start, end in self._track.gaps
        ]
        lost.append((held, stated, f"truncated: it holds {held:.2f} s of its {stated:.2f} s"))
        if self._track.container == "ogg" and headers.ends_inside_ogg_page(self._file):
            lost[-1] = held, np.inf, f"truncated: its last page is cut off, at {held:.2f} s"
        least = min(_DOUBTFUL_SECONDS, _DOUBTFUL_SHARE * stated)
        first, last = stretch.start, np.inf if stretch.end is None else stretch.end
        doubts = []
        for start, end, reason in lost:
            if min(end, last) - max(start, first) > least:
                start = min(start, held - least)  # A lost end is marked on the last that is there.
                doubts.append(
                    Doubt(max(0.0, start - first), min(end, last, held) - first, reason, 0)
                )
        return doubts

    def warn_of_losses(self, stretch: Stretch) -> None:
        for loss in self.losses(stretch):
            warnings.warn(f"{self.source}: {loss.reason}", stacklevel=3)

    def check_complete(self, stretch: Stretch) -> None:
        """For training, which would learn the words of lost audio from the wrong sounds."""
        if losses := self.losses(stretch):
            raise InputError(f"{self.source}: {losses[0].reason}")

    def _stated_seconds(self) -> float:
        held = self.seconds
        if self._data:
            return held * self._data.stated / (self._data.held or 1)
        stated = self._demuxed.stated_seconds() or held
        # Some SPHERE writers count the samples of all channels.
        is_miscounted = self._signature == b"NIST" and abs(stated - held * self.channels) < 1e-3
        return held if is_miscounted else stated

    @property
    def _demuxed(self) -> "Track":
        """The track, where its length is not known from the header."""
        return cast("Track", self._track)

    def _length(self) -> int:
        if self._track.length is None:
            with _blaming(self.source):
                status = os.fstat(self._file.fileno())
                identity = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
                shared = _shared_index(self.source, identity)
                with shared.lock:
                    shared.index = self._demuxed.index = shared.index or self._demuxed.build_index()
        return self._track.length or 0


def variances(blocks: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """The variance of each whole run of `size` samples, in blocks of [samples, ...]."""
    rest: list[np.ndarray] = []
    for block in blocks:
        samples = np.concatenate([*rest, block])
        whole, *rest = np.split(samples, [len(samples) // size * size])
        runs = np.ascontiguousarray(whole.T).reshape(*whole.shape[1:], -1, size)
        yield runs.var(axis=-1).T


def without_doubles(paths: Sequence[Path]) -> list[Path]:
    """Media files, less each video beside which its audio lies, as in corpora for ELAN."""
    sounds = {path.with_suffix("") for path in paths if path.suffix.lower() not in _VIDEO_SUFFIXES}
    return [
        path
        for path in paths
        if path.suffix.lower() not in _VIDEO_SUFFIXES or path.with_suffix("") not in sounds
    ]


def estimated_seconds(path: Path) -> float:
    """About how long a file is, from as little of it as will do."""
    with _blaming(path), ExitStack() as stack:
        data = headers.data_chunk(_opened(path, stack))
    if data and data.seconds:
        return data.seconds
    with Recording(path) as recording:
        return recording.estimated_seconds


def write_flac(source: Source, path: StrPath) -> None:
    """Write the samples that jaxnn reads as 16-bit FLAC: all channels, or the mix of over eight."""
    from jaxnn.io.media import encode_flac

    with Recording(source) as recording, blaming(path), Path(path).open("wb") as file:
        if recording.channels <= 8:
            encode_flac(file, recording.unmixed(Stretch()), recording.rate, recording.channels)
        else:
            encode_flac(file, recording.blocks(Stretch()), recording.rate, 1)


@dataclass
class _SharedIndex:
    index: "Index | None" = None
    lock: threading.Lock = field(default_factory=threading.Lock)


@lru_cache(maxsize=256)
def _shared_index(source: Source, identity: tuple[int, ...]) -> _SharedIndex:
    """One for each version of a file, so that it is indexed once however often it is opened."""
    return _SharedIndex()


@contextmanager
def _blaming(source: Source) -> Iterator[None]:
    from jaxnn.io.media import as_input_errors

    with blaming(str(source)), naming(source), as_input_errors():
        yield


def _opened(source: Source, stack: ExitStack) -> BinaryIO:
    """The bytes, unbuffered, since FFmpeg has its own buffer."""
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
    output.seek(0)
    return output


def _in_blocks(chunks: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """The rows of `chunks` in new arrays of `size` rows, and then the rest."""
    parts, room = [], size
    for chunk in chunks:
        while len(chunk):
            parts.append(chunk[:room])
            chunk, room = chunk[room:], room - len(parts[-1])
            if not room:
                yield np.ascontiguousarray(np.concatenate(parts))
                parts, room = [], size
    if parts:
        yield np.ascontiguousarray(np.concatenate(parts))
