"""Find the recordings and transcripts of a corpus, without reading any audio."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from jaxnn.asr.results import Utterance
from jaxnn.errors import InputError, printable
from jaxnn.io import audio, kaldi
from jaxnn.io.channels import with_sides
from jaxnn.io.entries import Entry, NoTranscript, Part, distinct
from jaxnn.io.files import StrPath, blaming
from jaxnn.io.model import MODEL
from jaxnn.io.textgrids import Tier, read_textgrid

_GRID = ".textgrid"
_TRANSCRIPTS = (".lab", ".txt")  # The first of these wins where a recording has both.
_CHAPTER = ".trans.txt"  # LibriSpeech keeps one transcript file for each chapter.
_AUDIO = audio.SUFFIXES


def find_entries(
    corpus: StrPath,
    speaker_characters: int | None = None,
    *,
    allow_commands: bool = False,
    text: str | None = None,
) -> list[Entry]:
    """The utterances of a folder in MFA's, LibriSpeech's or Kaldi's layout, or of one audio file.

    Args:
        speaker_characters: Take the speaker from so many characters of the recording's name.
        allow_commands: Let reading run the shell commands in a Kaldi `wav.scp`.
        text: The transcript of one audio file, or a file of it, in place of any beside it.
    """
    root = Path(corpus)
    if text is not None and printable(text) != text:
        raise InputError("the text is not UTF-8")
    given = Path(text) if text and text.lower().endswith(_TRANSCRIPTS) else text
    with blaming(root):
        root.stat()
        if root.is_file() and MODEL.matches(root):
            raise InputError(f"{root}: is a model and not speech; give it with --model")
        if not root.is_dir():
            entries = _single(root) if text is None else [Entry(_stem(root), None, root, given)]
        elif (root / kaldi.RECORDINGS).exists():
            entries = list(kaldi.find_entries(root, allow_commands))
        else:
            entries = _walk(root)
    if not entries:
        raise InputError(f"{root}: holds no audio files")
    if text is not None and root.is_dir():
        raise InputError(f"{root}: --text needs one audio file, and this is a folder")
    if speaker_characters:
        entries = [
            entry._replace(speaker=entry.recording.rpartition("/")[2][:speaker_characters])
            if entry.part is None or len(entry.part.tiers) == 1
            else entry
            for entry in entries
        ]
    names = distinct(entry.id for entry in entries)
    entries = [entry._replace(id=name) for entry, name in zip(entries, names, strict=True)]
    return sorted(entries, key=lambda entry: entry.id)


def read_corpus(corpus: StrPath, *, allow_commands: bool = False) -> Iterator[Utterance]:
    """Each utterance of a corpus, with its transcript if it has one. A bad file raises."""
    for entry in with_sides(find_entries(corpus, allow_commands=allow_commands)):
        if entry.audio:
            yield entry.load(with_text=entry.has_transcript)


def _single(path: Path) -> list[Entry]:
    beside = [
        other
        for other in sorted(path.parent.iterdir())
        if other.name.endswith(_CHAPTER) or _stem(other) == _stem(path)
        if other.suffix.lower() in (*_TRANSCRIPTS, _GRID) and other != path
    ]
    return [entry for entry in _pair([], [path], beside) if entry.audio]


def _walk(root: Path) -> list[Entry]:
    """Links are followed, but never round in a circle."""
    entries: list[Entry] = []
    errors: list[OSError] = []
    for name, folders, names in os.walk(root, onerror=errors.append, followlinks=True):
        folder = Path(name)
        above = {parent.resolve() for parent in (folder, *folder.parents)}
        folders[:] = sorted(
            one for one in folders if one[0] != "." and (folder / one).resolve() not in above
        )
        files = [folder / file for file in sorted(names) if file[0] != "."]
        below = [_named(part) for part in folder.relative_to(root).parts]
        entries += _pair(below, [path for path in files if path.suffix.lower() in _AUDIO], files)
    for error in errors:
        name = _named(Path(error.filename).relative_to(root).as_posix())
        fault = InputError(f"{error.filename}: {error.strerror}")
        entries.append(Entry(name, None, fault, fault))
    return entries


def _pair(below: list[str], recordings: Sequence[Path], files: Sequence[Path]) -> Iterator[Entry]:
    """The entries of the folder that lies `below` the corpus."""
    chapters = [path for path in files if path.name.endswith(_CHAPTER)]
    texts: dict[str, Path | str] = {}
    unreadable = None
    for chapter in chapters:
        try:
            texts |= {_named(name): text for name, text in kaldi.read_table(chapter).items()}
        except InputError as error:
            unreadable = error  # Each of its recordings fails with the cause, if it needs a text.
    for suffix in reversed(_TRANSCRIPTS):
        texts |= {_stem(p): p for p in files if p.suffix.lower() == suffix and p not in chapters}
    grids = {_stem(p): p for p in files if p.suffix.lower() == _GRID and _stem(p) not in texts}
    speaker = "/".join((below[:-1] or below) if chapters else below) or None
    uses = Counter(map(_stem, recordings))
    # Two recordings that differ only in their extensions keep them, to stay distinct.
    names = distinct(_stem(p) + (p.suffix if uses[_stem(p)] > 1 else "") for p in recordings)
    for path, name in zip(recordings, names, strict=True):
        whole = Entry("/".join([*below, name]), speaker, path, texts.get(_stem(path), unreadable))
        yield from _intervals(whole, grids[_stem(path)]) if _stem(path) in grids else [whole]
    # A lone .txt file is a README or a lexicon, unless its neighbours are transcripts too.
    has_txt = any(_is_txt(texts.get(name)) for name in uses)
    for name, text in texts.items():
        if name not in uses and (has_txt or not _is_txt(text)):
            yield Entry("/".join([*below, name]), speaker, None, text)
    for name, grid in grids.items():
        if name not in uses and not _is_alignment(grid):
            yield Entry("/".join([*below, name]), speaker, None, grid)


def _intervals(whole: Entry, grid: Path) -> list[Entry]:
    """An entry for each labelled interval, or else the whole recording with what is amiss."""
    try:
        found = read_textgrid(grid)
    except InputError as error:
        return [whole._replace(transcript=error)]
    aligned, entries = _aligned(found), []
    tiers = [one for one in found if one.name not in aligned and one.name.lower() != "notes"]
    names = tuple(distinct(" ".join(_named(tier.name).split()) for tier in tiers))
    for number, (name, tier) in enumerate(zip(names, tiers, strict=True)):
        side = int(2 * number >= len(tiers)) if len(tiers) > 1 else None
        prefix = "-".join([whole.id, *re.findall(r"\w+", name[:40])])
        for at, (start, end, text) in enumerate(tier.intervals, 1):
            if text.strip():
                part = Part(whole.id, max(0.0, start), end, names, number, side, grid)
                empty = InputError(f"{grid}: the interval from {start} s to {end} s has no length")
                source = whole.audio if part.start < end else empty
                entries.append(Entry(f"{prefix}-{at:03}", name or None, source, text, part))
    cause = "an alignment and no transcript" if aligned and not tiers else "no labelled interval"
    return entries or [whole._replace(transcript=NoTranscript(f"{grid}: holds {cause}"))]


def _aligned(tiers: Sequence[Tier]) -> set[str]:
    """The names of the tiers that an aligner wrote, which come in pairs of words and phones."""
    names = {tier.name for tier in tiers}
    owners = {name.removesuffix("words") for name in names if re.fullmatch(r"(.* - )?words", name)}
    paired = [owner for owner in owners if f"{owner}phones" in names]
    return {owner + kind for owner in paired for kind in ("words", "phones")}


def _is_alignment(grid: Path) -> bool:
    try:
        return bool(_aligned(read_textgrid(grid)))
    except InputError:
        return False


def _is_txt(transcript: Path | str | None) -> bool:
    return isinstance(transcript, Path) and transcript.suffix.lower() == ".txt"


def _stem(path: Path) -> str:
    return _named(path.stem)


def _named(name: str) -> str:
    """A file's name as part of an id: composed, and with any bytes that are not UTF-8 escaped."""
    return unicodedata.normalize("NFC", printable(name))
