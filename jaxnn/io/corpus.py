"""Find the recordings and transcripts of a corpus, without reading any audio."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from jaxnn.asr.utterance import Utterance
from jaxnn.errors import InputError, printable
from jaxnn.io import audio
from jaxnn.io.files import StrPath, blaming, read_text

_TRANSCRIPTS = (".lab", ".txt")  # The first of these wins where a recording has both.
_CHAPTER = ".trans.txt"  # LibriSpeech keeps one transcript file for each chapter.
_AUDIO = audio.SUFFIXES | audio.OTHER_SUFFIXES


class Entry(NamedTuple):
    """One utterance of a corpus. Either of its two files may be missing."""

    id: str  # Its path below the corpus, without the extension.
    speaker: str | None
    audio: Path | None
    transcript: Path | str | None  # A file, or the text itself.

    def text(self) -> str:
        if self.transcript is None:
            raise InputError(f"{self.audio}: no transcript ({' or '.join(_TRANSCRIPTS)}) beside it")
        return read_text(self.transcript) if isinstance(self.transcript, Path) else self.transcript

    def load(self, with_text: bool = True, channel: int | None = None) -> Utterance:
        """Read the files. Raises InputError if one that is needed is missing or unreadable."""
        if self.audio is None:
            raise InputError("a transcript with no audio beside it")
        text = self.text() if with_text else None
        return Utterance(*audio.read_audio(self.audio, channel), text, self.speaker, self.id)


def find_entries(corpus: StrPath, speaker_characters: int | None = None) -> list[Entry]:
    """The utterances of a folder in MFA's or LibriSpeech's layout, or of one audio file.

    The speaker is the folder, or the first `speaker_characters` of the file's name.
    """
    root = Path(corpus)
    with blaming(root):
        root.stat()
        if root.is_dir():
            errors: list[OSError] = []
            entries = [entry for files in _folders(root, errors) for entry in _pair(root, files)]
            for closed in (Path(error.filename) for error in errors):  # Reading these says why.
                entries.append(
                    Entry(_named(closed.relative_to(root).as_posix()), None, closed, closed)
                )
        else:
            beside = [path for path in root.parent.iterdir() if path.name.endswith(_CHAPTER)]
            beside += [path for path in root.parent.iterdir() if _stem(path) == _stem(root)]
            others = [path for path in beside if path.suffix.lower() in _TRANSCRIPTS]
            found = _pair(root.parent, [path for path in others if path != root])
            texts = [entry.transcript for entry in found if entry.id == _stem(root)]
            entries = [Entry(_stem(root), None, root, texts[0] if texts else None)]
    if not entries:
        raise InputError(f"{root}: holds no audio files")
    if speaker_characters:
        entries = [
            entry._replace(speaker=entry.id.rpartition("/")[2][:speaker_characters])
            for entry in entries
        ]
    return sorted(entries, key=lambda entry: entry.id)


def read_corpus(corpus: StrPath) -> Iterator[Utterance]:
    """Each recording of a corpus, with its transcript if it has one. A bad file raises."""
    for entry in find_entries(corpus):
        if entry.audio:
            yield entry.load(with_text=entry.transcript is not None)


def _folders(root: Path, errors: list[OSError]) -> Iterator[list[Path]]:
    """The files of each folder. Links are followed, but never round in a circle."""

    for name, folders, files in os.walk(root, onerror=errors.append, followlinks=True):
        folder = Path(name)
        above = {parent.resolve() for parent in (folder, *folder.parents)}
        folders[:] = [f for f in folders if f[0] != "." and (folder / f).resolve() not in above]
        yield [folder / file for file in sorted(files) if file[0] != "."]


def _pair(root: Path, files: list[Path]) -> Iterator[Entry]:
    """The entries of one folder."""
    if not files:
        return
    below = [_named(part) for part in files[0].parent.relative_to(root).parts]
    chapters = [path for path in files if path.name.endswith(_CHAPTER)]
    texts: dict[str, Path | str] = {}
    unreadable = None
    for chapter in chapters:
        try:
            lines = (line.split() for line in read_text(chapter).splitlines())
            texts |= {words[0]: " ".join(words[1:]) for words in lines if words}
        except InputError:
            unreadable = chapter  # Each of its recordings fails with the cause, if it needs a text.
    for suffix in reversed(_TRANSCRIPTS):
        texts |= {_stem(p): p for p in files if p.suffix.lower() == suffix and p not in chapters}
    speaker = "/".join((below[:-1] or below) if chapters else below) or None
    recordings = [path for path in files if path.suffix.lower() in _AUDIO]
    uses = Counter(map(_stem, recordings))
    for path in recordings:
        # Two recordings that differ only in their extensions keep them, to stay distinct.
        name = _stem(path) + (path.suffix if uses[_stem(path)] > 1 else "")
        yield Entry("/".join([*below, name]), speaker, path, texts.get(_stem(path), unreadable))
    for name, text in texts.items():
        # A lone .txt file is a README or a lexicon, unless its neighbours are transcripts too.
        stray = _is_txt(text) and not any(_is_txt(texts.get(other)) for other in uses)
        if name not in uses and not stray:
            yield Entry("/".join([*below, name]), speaker, None, text)


def _is_txt(transcript: Path | str | None) -> bool:
    return isinstance(transcript, Path) and transcript.suffix.lower() == ".txt"


def _stem(path: Path) -> str:
    return _named(path.stem)


def _named(name: str) -> str:
    """A file's name as part of an id: composed, and with any bytes that are not UTF-8 escaped."""
    return unicodedata.normalize("NFC", printable(name))
