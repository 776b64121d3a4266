"""Find the recordings and transcripts of a corpus, without reading any audio."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from jaxnn.asr.utterance import Utterance
from jaxnn.errors import InputError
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
            entries = [entry for files in _folders(root) for entry in _pair(root, files)]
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


def _folders(root: Path) -> Iterator[list[Path]]:
    """The files of each folder. Links are followed, but never round in a circle."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    for name, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        folder = Path(name)
        above = {parent.resolve() for parent in (folder, *folder.parents)}
        folders[:] = [f for f in folders if f[0] != "." and (folder / f).resolve() not in above]
        yield [folder / file for file in sorted(files) if file[0] != "."]


def _pair(root: Path, files: list[Path]) -> Iterator[Entry]:
    """The entries of one folder."""
    if not files:
        return
    below = files[0].parent.relative_to(root).parts
    chapters = [path for path in files if path.name.endswith(_CHAPTER)]
    texts: dict[str, Path | str] = {}
    for chapter in chapters:
        lines = (line.split() for line in read_text(chapter).splitlines())
        texts |= {words[0]: " ".join(words[1:]) for words in lines if words}
    for suffix in reversed(_TRANSCRIPTS):
        texts |= {_stem(p): p for p in files if p.suffix.lower() == suffix and p not in chapters}
    speaker = (below[0] if chapters else "/".join(below)) if below else None
    recordings = [path for path in files if path.suffix.lower() in _AUDIO]
    uses = Counter(map(_stem, recordings))
    for path in recordings:
        # Two recordings that differ only in their extensions keep them, to stay distinct.
        name = _stem(path) + (path.suffix if uses[_stem(path)] > 1 else "")
        yield Entry("/".join([*below, name]), speaker, path, texts.get(_stem(path)))
    for name, text in texts.items():
        # A .txt file in a folder with no audio is a README or a licence.
        stray = not recordings and isinstance(text, Path) and text.suffix.lower() == ".txt"
        if name not in uses and not stray:
            yield Entry("/".join([*below, name]), speaker, None, text)


def _stem(path: Path) -> str:
    return unicodedata.normalize("NFC", path.stem)
