"""Kaldi's data directories: `wav.scp`, with `text`, `utt2spk` and `segments` where they exist."""

import math
import os
import re
import string
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from jaxnn.errors import InputError
from jaxnn.io.audio import Command, Source
from jaxnn.io.entries import Entry, Part
from jaxnn.io.files import StrPath, read_text
from jaxnn.io.transcripts import NoTranscript

RECORDINGS = "wav.scp"


def read_table(path: StrPath) -> dict[str, str]:
    """What follows the id on each line."""
    table: dict[str, str] = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if fields := line.split(maxsplit=1):
            if fields[0] in table:
                raise InputError(f"{path}: line {number}: the id {fields[0]!r} comes a second time")
            table[fields[0]] = "".join(fields[1:]).strip()
    return table


def find_entries(folder: Path, allow_commands: bool) -> Iterator[Entry]:
    """An entry for each segment or else each recording, and for each line of `text` with none."""
    sources = {
        name: _source(line, folder, allow_commands)
        for name, line in read_table(folder / RECORDINGS).items()
    }
    listed = read_table(folder / "utt2spk") if (folder / "utt2spk").exists() else {}
    # By Kaldi's convention, an utterance whose speaker is not known is its own speaker.
    speakers = {name: speaker for name, speaker in listed.items() if speaker and speaker != name}
    missing: InputError = NoTranscript(f"{folder / 'text'}: no transcript has this id")
    try:
        texts = read_table(folder / "text") if (folder / "text").exists() else {}
    except InputError as error:  # Only the commands that need a transcript fail.
        texts, missing = {}, error
    if (folder / "segments").exists():
        entries = list(_segments(folder / "segments", sources, speakers))
    else:
        entries = [Entry(name, speakers.get(name), audio, None) for name, audio in sources.items()]
    for entry in entries:
        yield entry._replace(transcript=texts.pop(entry.id, missing))
    for name, text in texts.items():
        yield Entry(name, speakers.get(name), None, text)


def _source(line: str, folder: Path, allow_commands: bool) -> Source | InputError:
    scp = folder / RECORDINGS
    if line.endswith("|"):
        if allow_commands:
            return Command(line[:-1].strip())
        return InputError(f"{scp}: its audio comes from a command; --allow-commands would run it")
    if not line:
        return InputError(f"{scp}: names no audio for it")
    if re.search(r"\.ark:\d+$", line):
        return InputError(f"{scp}: its audio lies inside an archive; unpack that with wav-copy")
    return locate(line, folder)


def locate(name: str, folder: Path) -> Path:
    """A file that an scp in `folder` names. Kaldi's working folder is often above the data."""
    places = (base / name for base in (Path(), folder, *folder.absolute().parents[:3]))
    return next(filter(os.path.exists, places), Path(name))


def _segments(
    path: Path, sources: dict[str, Source | InputError], speakers: dict[str, str]
) -> Iterator[Entry]:
    rows = {name: line.split() or [""] for name, line in read_table(path).items()}
    own_speakers = defaultdict(set)
    for name, fields in rows.items():
        own_speakers[fields[0]].add(speakers.get(name, ""))
    tiers = {recording: tuple(sorted(names)) for recording, names in own_speakers.items()}
    for name, (recording, *fields) in rows.items():
        speaker = speakers.get(name)
        try:
            start, end, channel = _place(fields)
        except ValueError:
            fault = InputError(f"{path}: its line must give a recording, a start and a later end")
            yield Entry(name, speaker, fault, None)
            continue
        tier = tiers[recording].index(speaker or "")
        part = Part(recording, start, end, tiers[recording], tier, file=path, channel=channel)
        unlisted = InputError(f"{path}: its recording {recording!r} is not in {RECORDINGS}")
        yield Entry(name, speaker, sources.get(recording, unlisted), None, part)
    for recording in sorted(sources.keys() - tiers.keys() - rows.keys()):
        yield Entry(recording, None, InputError(f"{path}: has no segment of this recording"), None)


def _place(fields: list[str]) -> tuple[float, float | None, int | None]:
    """A segment's start, its end (Kaldi's -1 is the recording's) and any channel."""
    channel = _channel(fields[2]) if len(fields) == 3 else None
    start, end = map(float, fields if channel is None else fields[:2])
    if not (0 <= start < math.inf and (end == -1 or start < end < math.inf)):
        raise ValueError
    return start, None if end == -1 else end, channel


def _channel(name: str) -> int:
    """Kaldi counts channels from 0, and NIST from A."""
    return int(name) if name.isdecimal() else list(string.ascii_uppercase).index(name.upper())
