"""Score a decoder's output against reference transcripts."""

import warnings
from pathlib import Path

from jaxnn import asr
from jaxnn.errors import InputError, some_of
from jaxnn.io.audio import SUFFIXES
from jaxnn.io.corpus import find_entries
from jaxnn.io.files import StrPath
from jaxnn.io.kaldi import RECORDINGS, read_table
from jaxnn.io.timings import read_ctm, read_transcripts


def score(reference: StrPath, hypothesis: StrPath) -> asr.Score:
    """Each side is a file with an id and its words on each line, a CTM file, or a folder.

    The words of a reference that has no hypothesis count as deleted.
    """
    sides = Path(reference), Path(hypothesis)
    references, hypotheses = (_texts(side, whole=any(map(_is_ctm, sides))) for side in sides)
    if not references.keys() & hypotheses.keys():
        raise InputError(
            f"{reference} and {hypothesis} have no id in common: the first has "
            f"{some_of(list(references), 2)}, and the second {some_of(list(hypotheses), 2)}"
        )
    if missing := [name for name in references if name not in hypotheses]:
        warnings.warn(f"no hypothesis, so scored as deleted: {some_of(missing)}", stacklevel=2)
    if extra := [name for name in hypotheses if name not in references]:
        warnings.warn(f"no reference, so not scored: {some_of(extra)}", stacklevel=2)
    return asr.score(references.values(), [hypotheses.get(name, "") for name in references])


def _texts(path: Path, whole: bool) -> dict[str, str]:
    """The words of each id. With `whole`, the ids must be those of recordings."""
    if _is_ctm(path):
        texts = read_ctm(path)
    elif not path.is_dir() and path.suffix.lower() not in SUFFIXES:
        texts = read_transcripts(path)
    elif (path / RECORDINGS).exists():
        texts = read_table(path / "text")
    elif (path / "text").is_file() and not _has_audio(path):
        texts = read_transcripts(path / "text")
    else:
        entries = find_entries(path)
        if whole and any(entry.part for entry in entries):
            raise InputError(
                f"{path}: TextGrids divide its recordings, and a CTM file does not; "
                "score the `text` that decode wrote"
            )
        recorded = [entry for entry in entries if entry.audio] or entries
        texts = {entry.id: entry.text() for entry in recorded if entry.has_transcript}
    if not texts:
        raise InputError(f"{path}: holds no transcripts")
    return texts


def _is_ctm(path: Path) -> bool:
    return path.suffix.lower() == ".ctm"


def _has_audio(folder: Path) -> bool:
    """A corpus that also served as an output folder is still a corpus."""
    return any(path.suffix.lower() in SUFFIXES for path in folder.rglob("*"))
