"""Find the utterances of a corpus, and read them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jaxnn.asr.results import Utterance
from jaxnn.errors import InputError, printable
from jaxnn.io import kaldi, transcripts
from jaxnn.io.channels import with_sides
from jaxnn.io.entries import Entry, distinct
from jaxnn.io.files import StrPath, blaming
from jaxnn.io.pairing import Pairing
from jaxnn.io.segments import cut_at_turns
from jaxnn.io.turns import Turn, turns_in

# Transcripts that are refused by name, lest a file's name be aligned as speech.
_DOCUMENTS = ".doc", ".docx", ".odt", ".rtf", ".pdf", ".csv", ".tsv", ".xlsx", ".ass", ".cha"


def find_entries(
    corpus: StrPath,
    speaker_characters: int | None = None,
    *,
    allow_commands: bool = False,
    text: StrPath | None = None,
    tiers: Sequence[str] = (),
) -> list[Entry]:
    """The utterances of a folder in MFA's, LibriSpeech's or Kaldi's layout, or of one file.

    No audio is read.

    Args:
        speaker_characters: Take the speaker from so many characters of the recording's name.
        allow_commands: Let reading run the shell commands in a Kaldi `wav.scp`.
        text: The transcript of one audio file, or a file of it, in place of any beside it.
        tiers: The tiers to take from TextGrids and ELAN files. A name may hold `*`.
    """
    root, pairing = Path(corpus), Pairing([tiers] if isinstance(tiers, str) else tiers)
    with blaming(root):
        root.stat()
        if root.is_file() and _is_model(root):
            raise InputError(f"{root}: is a model and not speech; give it with --model")
        if not root.is_dir():
            entries = pairing.of_file(root, None if text is None else _given(text))
        elif text is not None:
            raise InputError(f"{root}: --text needs one audio file, and this is a folder")
        elif (root / kaldi.RECORDINGS).exists():
            entries = list(kaldi.find_entries(root, allow_commands))
        else:
            entries = pairing.of_tree(root)
    if not entries:
        raise InputError(f"{root}: holds no audio files")
    pairing.check_tiers_found(root)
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


def _is_model(path: Path) -> bool:
    from jaxnn.io.model import MODEL  # It needs JAX, and listing a folder does not.

    return MODEL.matches(path)


def read_corpus(
    corpus: StrPath,
    *,
    allow_commands: bool = False,
    tiers: Sequence[str] = (),
    for_training: bool = False,
) -> Iterator[Utterance]:
    """Each utterance of a corpus, with its transcript if it has one.

    If a file is bad, its utterance's samples raise `InputError` when they are read. So in training,
    alignment or recognition that utterance fails alone, with the cause.

    Args:
        tiers: The tiers to take from TextGrids and ELAN files.
        for_training: Cut long recordings between their subtitles or timed turns.
    """
    entries = with_sides(find_entries(corpus, allow_commands=allow_commands, tiers=tiers))
    for entry in cut_at_turns(entries) if for_training else entries:
        if entry.audio:
            yield _utterance(entry)


@dataclass(frozen=True)
class _Unreadable:
    """Stands for the blocks of samples of an utterance that could not be read."""

    reason: str

    def __iter__(self) -> Iterator[np.ndarray]:
        raise InputError(self.reason)

    def __array__(self, *_: object, **__: object) -> np.ndarray:
        raise InputError(self.reason)


def _utterance(entry: Entry) -> Utterance:
    try:
        return entry.load(with_text=entry.has_transcript)
    except InputError as error:
        text = "" if entry.has_transcript else None
        with suppress(InputError):
            text = entry.text()
        return Utterance(_Unreadable(str(error)), 16000, text, entry.speaker, entry.id)


def _given(text: StrPath) -> Path | list[Turn]:
    """What `--text` holds: a file's name, or the transcript itself."""
    if isinstance(text, str) and not _names_a_file(text):
        if printable(text) != text:
            raise InputError("the text is not UTF-8")
        return turns_in(text)
    path = Path(text)
    if path.suffix.lower() not in transcripts.SUFFIXES:
        raise InputError(f"{path}: a transcript file must be {transcripts.KINDS}")
    return path


def _names_a_file(text: str) -> bool:
    """A plain word is speech, even if a file has that name."""
    if text.lower().endswith(transcripts.SUFFIXES + _DOCUMENTS):
        return True
    with suppress(OSError):  # It may be too long for a name.
        return any(mark in text for mark in "./\\") and Path(text).is_file()
    return False
