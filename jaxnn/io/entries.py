"""One utterance of a corpus, before any of it is read."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from jaxnn.asr.results import Utterance
from jaxnn.errors import InputError
from jaxnn.io.audio import Recording, Source, Stretch
from jaxnn.io.transcripts import KINDS, NoTranscript, read_turns
from jaxnn.io.turns import Turn


class Part(NamedTuple):
    """Where an utterance lies in a longer recording: an interval of a tier, or a segment."""

    recording: str  # The recording's id.
    start: float
    end: float | None  # None is the end of the recording.
    tiers: tuple[str, ...]  # The speakers of the whole recording, in order.
    tier: int
    side: int | None = None  # Its likely channel, if the recording turns out to be stereo.
    file: Path | None = None  # The file that marks it.
    channel: int | None = None  # Its channel, if that file names one.


class Entry(NamedTuple):
    """Where audio or a transcript is known to be unusable, the error stands in its place."""

    id: str
    speaker: str | None
    audio: Source | InputError | None
    transcript: Path | str | list[Turn] | InputError | None  # A file, its words or its turns.
    part: Part | None = None
    refused: Path | None = None  # The file for which `transcript` is an error.

    @property
    def recording(self) -> str:
        """The id of the recording that holds it."""
        return self.part.recording if self.part else self.id

    @property
    def sources(self) -> list[Path]:
        """The files that it is read from."""
        named = self.audio, self.transcript, self.refused, self.part and self.part.file
        return [path for path in named if isinstance(path, Path)]

    @property
    def has_transcript(self) -> bool:
        return not (self.transcript is None or isinstance(self.transcript, NoTranscript))

    def turns(self) -> list[Turn]:
        if self.transcript is None:
            raise NoTranscript(f"{self.audio}: no transcript ({KINDS}) beside it")
        if isinstance(self.transcript, InputError):
            raise InputError(*self.transcript.args)
        if isinstance(self.transcript, Path):
            return read_turns(self.transcript)
        return [Turn(self.transcript)] if isinstance(self.transcript, str) else self.transcript

    def text(self) -> str:
        """What is said, without the names of speakers, times or markup."""
        return "\n".join(turn.text for turn in self.turns())

    def source(self) -> Source:
        if self.audio is None:
            raise InputError("a transcript with no audio")
        if isinstance(self.audio, InputError):
            raise InputError(*self.audio.args)
        return self.audio

    def stretch(self, channels: int, channel: int | None = None) -> Stretch:
        """Its samples in a recording of so many `channels`, unless the user chose a `channel`."""
        if self.part is None:
            return Stretch(channel)
        own = self.part.side if channels == 2 else None
        if self.part.channel is not None and channels > 1:
            own = self.part.channel
        return Stretch(own if channel is None else channel, self.part.start, self.part.end)

    def load(self, with_text: bool = True, channel: int | None = None) -> Utterance:
        """Read it whole. Raises InputError if a file that is needed is missing or unreadable."""
        with Recording(self.source()) as recording:
            stretch = self.stretch(recording.channels, channel)
            samples = recording.read(stretch)
            recording.warn_of_losses(stretch)
        text = self.text() if with_text else None
        return Utterance(samples, recording.rate, text, self.speaker, self.id)


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with a number added to each repeat.

    >>> distinct(["a", "b", "a"])
    ['a', 'b', 'a_2']
    """
    names = list(names)
    taken, counts = set(names), dict[str, int]()
    for at, name in enumerate(names):
        counts[name] = counts.get(name, 0) + 1
        if counts[name] > 1:
            while f"{name}_{counts[name]}" in taken:
                counts[name] += 1
            names[at] = f"{name}_{counts[name]}"
    return names
