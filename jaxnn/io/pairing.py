"""Pair the recordings in folders with the transcripts beside them."""

import json
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from jaxnn.errors import InputError, printable, some_of
from jaxnn.io import audio, kaldi
from jaxnn.io.entries import Entry, Part, distinct
from jaxnn.io.files import read_text
from jaxnn.io.tiers import is_called, speech_tiers
from jaxnn.io.transcripts import (
    PLAIN,
    STRUCTURED,
    SUFFIXES,
    TIERED,
    TIMED,
    NoTranscript,
    read_turns,
)
from jaxnn.io.turns import Turn

_CHAPTER = ".trans.txt"  # LibriSpeech keeps one transcript file for each chapter.
# What downloaders and meeting programs put between the recording's name and the extension.
_QUALIFIER = re.compile(r"\.(?:[a-z]{2,3}(?:-\w+)?|transcript)$")

Transcript = Path | str | list[Turn] | InputError


class Pairing:
    """Finds entries, with those `tiers` of TextGrids and ELAN files if any are named."""

    def __init__(self, tiers: Sequence[str]) -> None:
        self._tiers = tiers
        self._tiers_found: set[str] = set()
        self._tier_error: InputError | None = None
        self._outputs: set[Path] = set()  # Files that an earlier run wrote inside the corpus.

    def of_file(self, path: Path, transcript: Transcript | None) -> list[Entry]:
        """The entries of one recording, or of one transcript that has none."""
        if path.suffix.lower() in STRUCTURED:
            return self._entries(Entry(_stem(path), None, None, None), [path])
        if transcript is not None:
            return self._entries(Entry(_stem(path), None, path, None), [transcript])
        self._outputs |= reported_files(path.parent)
        beside = [
            other
            for other in sorted(path.parent.iterdir())
            if other.name.endswith(_CHAPTER) or _stem(other).startswith(_stem(path))
            if other != path
        ]
        return [entry for entry in self._of_folder([], [path], beside) if entry.audio]

    def of_tree(self, root: Path) -> list[Entry]:
        """Links are followed, but never round in a circle."""
        entries: list[Entry] = []
        errors: list[OSError] = []
        for name, folders, names in os.walk(root, onerror=errors.append, followlinks=True):
            folder = Path(name)
            above = {parent.resolve() for parent in (folder, *folder.parents)}
            folders[:] = sorted(
                one for one in folders if one[0] != "." and (folder / one).resolve() not in above
            )
            self._outputs |= reported_files(folder)
            files = [folder / file for file in sorted(names) if file[0] != "."]
            below = [_as_id(part) for part in folder.relative_to(root).parts]
            recordings = [path for path in files if path.suffix.lower() in audio.SUFFIXES]
            # A FLAC that was written for Praat is a copy of a recording, and not another one.
            originals = [path for path in recordings if path not in self._outputs]
            entries += self._of_folder(below, audio.without_doubles(originals), files)
        for error in errors:
            name = _as_id(Path(error.filename).relative_to(root).as_posix())
            fault = InputError(f"{error.filename}: {error.strerror}")
            entries.append(Entry(name, None, fault, fault))
        return entries

    def check_tiers_found(self, corpus: Path) -> None:
        """A misspelt name would otherwise lose a speaker in silence."""
        for name in self._tiers:
            if not any(is_called(found, name) for found in self._tiers_found):
                message = f"{corpus}: no TextGrid or ELAN file has a tier {name!r} with labels"
                raise (not self._tiers_found and self._tier_error) or InputError(message)

    def _of_folder(
        self, below: list[str], recordings: Sequence[Path], files: Sequence[Path]
    ) -> Iterator[Entry]:
        """The entries of the folder that lies `below` the corpus."""
        chapters = [path for path in files if path.name.endswith(_CHAPTER)]
        lines: dict[str, str] = {}
        unreadable = None
        for chapter in chapters:
            try:
                lines |= {_as_id(name): text for name, text in kaldi.read_table(chapter).items()}
            except InputError as error:
                unreadable = error  # Each of its recordings fails with the cause, if it needs text.
        found: dict[str, list[Transcript]] = defaultdict(list)
        for path in files:
            if path.suffix.lower() in SUFFIXES and path not in chapters:
                found[_stem(path)].append(path)
        for name, text in lines.items():
            found[name].append(text)
        uses = Counter(map(_stem, recordings))
        _add_qualified(found, recordings)
        speaker = "/".join((below[:-1] or below) if chapters else below) or None
        # Two recordings that differ only in their extensions keep them, to stay distinct.
        names = distinct(_stem(p) + (p.suffix if uses[_stem(p)] > 1 else "") for p in recordings)
        for path, name in zip(recordings, names, strict=True):
            whole = Entry("/".join([*below, name]), speaker, path, unreadable)
            yield from self._entries(whole, found.get(_stem(path), []))
        # A lone .txt file is a README or a lexicon, unless its neighbours are transcripts too.
        has_txt = any(_kind(one) == ".txt" for name in uses for one in found.get(name, []))
        for name in sorted(found.keys() - uses.keys()):
            own = [one for one in found[name] if has_txt or _kind(one) != ".txt"]
            own = [one for one in own if one not in self._outputs and _kind(one) != ".json"]
            entries = self._entries(Entry("/".join([*below, name]), speaker, None, None), own)
            yield from (entry for entry in entries if entry.has_transcript)

    def _entries(self, whole: Entry, transcripts: Sequence[Transcript]) -> list[Entry]:
        """A recording with the best of its `transcripts`: whole, or an entry for each interval."""
        for transcript in sorted(transcripts, key=self._rank):
            try:
                if isinstance(transcript, Path) and _kind(transcript) in TIERED:
                    return list(self._intervals(whole, transcript))
                if isinstance(transcript, Path) and _kind(transcript) == ".json":
                    read_turns(transcript)  # Much JSON is no transcript at all.
                return [whole._replace(transcript=transcript)]
            except NoTranscript as error:
                whole = whole._replace(transcript=whole.transcript or error)
            except InputError as error:
                self._tier_error = self._tier_error or error
                file = transcript if isinstance(transcript, Path) else None
                return [whole._replace(transcript=error, refused=file)]
        return [whole]

    def _rank(self, transcript: Transcript) -> tuple[bool, bool, float]:
        """The user's own files come first. A chapter's line comes between .txt and TextGrids."""
        kind = _kind(transcript)
        is_output = isinstance(transcript, Path) and transcript in self._outputs
        place = SUFFIXES.index(kind) if kind else len(PLAIN) - 0.5
        return bool(self._tiers) and kind not in TIERED, is_output, place

    def _intervals(self, whole: Entry, file: Path) -> Iterator[Entry]:
        tiers = speech_tiers(file, self._tiers)
        self._tiers_found |= {tier.name for tier in tiers}
        speakers = tuple(distinct(tier.speaker or tier.name for tier in tiers))
        for number, (name, tier) in enumerate(
            zip(distinct(tier.name for tier in tiers), tiers, strict=True)
        ):
            side = int(2 * number >= len(tiers)) if len(tiers) > 1 else None
            prefix = "-".join([whole.id, *re.findall(r"\w+", name[:40])])
            speaker = speakers[number] if tier.speaker else whole.speaker
            for at, (start, end, text) in enumerate(tier.intervals, 1):
                if text.strip():
                    part = Part(whole.id, max(0.0, start), end, speakers, number, side, file)
                    empty = f"{file}: the interval from {start} s to {end} s has no length"
                    source = whole.audio if part.start < end else InputError(empty)
                    yield Entry(f"{prefix}-{at:03}", speaker, source, text, part)


def _add_qualified(found: dict[str, list[Transcript]], recordings: Sequence[Path]) -> None:
    """Give `talk.en.vtt` or `talk.wav.json` to `talk.wav`, if that has no transcript of its own."""
    stems = {_as_id(path.name): _stem(path) for path in recordings}
    recorded = set(stems.values())
    others = defaultdict(list)
    for name in sorted(found.keys() - recorded):
        owner = stems.get(name) or _QUALIFIER.sub("", name)
        if owner in recorded and (name in stems or all(_kind(t) in TIMED for t in found[name])):
            others[owner].append(name)
    for owner, names in others.items():
        transcripts = [one for name in names for one in found.pop(name)]
        if len(names) > 1:
            listed = some_of(list(map(str, transcripts)))
            transcripts = [InputError(f"its transcript may be any of {listed}; keep one")]
        found.setdefault(owner, transcripts)


def reported_files(folder: Path) -> set[Path]:
    """The files that the report in an output folder lists, from its own run or earlier ones."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        report = json.loads(read_text(folder / "report.json"))
        names = [name for entry in report for name in (*entry["files"], *entry.get("earlier", ()))]
        return {folder / name for name in names}
    return set()


def _kind(transcript: Transcript) -> str:
    return transcript.suffix.lower() if isinstance(transcript, Path) else ""


def _stem(path: Path) -> str:
    return _as_id(path.stem)


def _as_id(name: str) -> str:
    """A file's name as part of an id: composed, and with any bytes that are not UTF-8 escaped."""
    return unicodedata.normalize("NFC", printable(name))
