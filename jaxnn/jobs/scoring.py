"""Score a decoder's output against reference transcripts."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jaxnn.errors import InputError, some_of
from jaxnn.io.files import StrPath
from jaxnn.io.scored import Ids, is_ctm, read_ctm, read_lines, speaker_of
from jaxnn.language.text import strip
from jaxnn.language.text.scoring import Score, compare, total

_PLAIN_SUFFIXES = "", ".txt", ".trn", ".ref", ".hyp", ".ctm"


class _Side(NamedTuple):
    path: Path
    texts: dict[str, str]  # By id.
    speakers: dict[str, str] = {}  # noqa: RUF012
    is_unsure: bool = False  # Whether the ids may be the first words of lines that have none.


def score(
    reference: StrPath, hypothesis: StrPath, *, ids: Ids | None = None, tiers: Sequence[str] = ()
) -> Score:
    """Each side is a corpus, an output folder, a CTM file, or a file with an utterance a line.

    The words of a reference that has no hypothesis count as deleted.

    Args:
        ids: Where such lines have their ids: "first", "last" in parentheses, or "none", which pairs
            the lines in order. The first two are found from the file.
        tiers: The tiers to take from TextGrids and ELAN files.
    """
    if ids not in (None, "first", "last", "none"):
        raise InputError(f"ids must be first, last or none, not {ids!r}")
    paths = Path(reference), Path(hypothesis)
    if all(map(is_ctm, paths)):
        said, heard = _channels(*paths)
    else:
        said, heard = (_side(path, ids, tiers, any(map(is_ctm, paths))) for path in paths)
    if all(map(_is_recording_or_transcript, paths)) and len(said.texts) == len(heard.texts) == 1:
        # Two transcripts of one recording. Their ids are only the names of their files.
        heard = heard._replace(texts=dict(zip(said.texts, heard.texts.values(), strict=True)))
    _check_pairing(said, heard, ids)
    alignments = []
    for name, text in said.texts.items():
        try:
            alignment = compare(text, heard.texts.get(name, ""))
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
        speaker = said.speakers.get(name) or speaker_of(name)
        alignments.append(alignment._replace(id=name, speaker=speaker))
    return total(alignments)


def _side(path: Path, ids: Ids | None, tiers: Sequence[str], whole: bool) -> _Side:
    """With `whole`, the ids must be those of recordings, since the other side is a CTM file."""
    if is_ctm(path):
        side = _Side(path, {name: _only(path, name, own) for name, own in read_ctm(path).items()})
    elif not path.is_dir() and not _is_recording_or_transcript(path):
        texts, found = read_lines(path, ids or ("first" if path.name == "text" else None))
        side = _Side(path, texts, is_unsure=not ids and found == "first" and path.name != "text")
    else:
        side = _corpus(path, tiers, whole)
    if not side.texts:
        raise InputError(f"{path}: holds no transcripts")
    return side


def _is_recording_or_transcript(path: Path) -> bool:
    if path.suffix.lower() in _PLAIN_SUFFIXES:  # The usual cases are spared the imports below.
        return False
    from jaxnn.io import audio, transcripts

    return path.suffix.lower() in (*audio.SUFFIXES, *transcripts.STRUCTURED)


def _corpus(path: Path, tiers: Sequence[str], whole: bool) -> _Side:
    from jaxnn.io import audio, kaldi
    from jaxnn.io.corpus import find_entries

    # A corpus that also served as an output folder has both `text` and audio, and is a corpus.
    if (path / kaldi.RECORDINGS).exists() or (
        (path / "text").is_file()
        and not any(file.suffix.lower() in audio.SUFFIXES for file in path.rglob("*"))
    ):
        speakers = kaldi.read_table(path / "utt2spk") if (path / "utt2spk").exists() else {}
        return _Side(path, read_lines(path / "text", "first").texts, speakers)
    entries = find_entries(path, tiers=tiers)
    if whole and any(entry.part for entry in entries):
        raise InputError(
            f"{path}: TextGrids divide its recordings, and a CTM file does not; "
            "score the `text` that decode wrote"
        )
    recorded = [entry for entry in entries if entry.audio] or entries
    texts = {entry.id: entry.text() for entry in recorded if entry.has_transcript}
    return _Side(path, texts, {entry.id: entry.speaker or "" for entry in recorded})


def _only(path: Path, name: str, channels: dict[str, str]) -> str:
    if len(channels) > 1:
        raise InputError(
            f"{path}: {name!r} has {len(channels)} channels, and the other side does not say "
            "which words are on which; score it against a CTM file, or score `text`"
        )
    return "".join(channels.values())


def _channels(reference: Path, hypothesis: Path) -> tuple[_Side, _Side]:
    """Two CTM files. Where a recording has several channels, each is an utterance."""
    said, heard = read_ctm(reference), read_ctm(hypothesis)
    divided = {name for side in (said, heard) for name, own in side.items() if len(own) > 1}
    for name in sorted(divided & said.keys() & heard.keys()):
        if extra := sorted(heard[name].keys() - said[name].keys()):
            raise InputError(
                f"{hypothesis}: {name!r} has a channel {extra[0]} that {reference} lacks"
            )

    def side(path: Path, recordings: dict[str, dict[str, str]]) -> _Side:
        texts = {
            f"{name} channel {channel}" if name in divided else name: text
            for name, own in recordings.items()
            for channel, text in own.items()
        }
        return _Side(path, texts, {name: name for name in texts})

    return side(reference, said), side(hypothesis, heard)


def _check_pairing(said: _Side, heard: _Side, ids: Ids | None) -> None:
    if ids == "none" and len(said.texts) != len(heard.texts):
        raise InputError(
            f"{said.path} has {len(said.texts):,} lines and {heard.path} has "
            f"{len(heard.texts):,}, so they cannot be paired without ids"
        )
    if said.is_unsure and heard.is_unsure and 2 * sum(map(_is_word, said.texts)) > len(said.texts):
        raise InputError(
            f"{said.path}: its lines start with what may be words and not ids "
            f"({some_of(list(said.texts), 3)}); give --ids none to pair the lines in "
            "order, or --ids first if those are ids"
        )
    if not said.texts.keys() & heard.texts.keys():
        raise InputError(
            f"{said.path} and {heard.path} have no id in common: the first has "
            f"{some_of(list(said.texts), 2)}, and the second {some_of(list(heard.texts), 2)}"
        )
    if missing := [name for name in said.texts if name not in heard.texts]:
        warnings.warn(f"no hypothesis, so scored as deleted: {some_of(missing)}", stacklevel=3)
    if extra := [name for name in heard.texts if name not in said.texts]:
        warnings.warn(f"no reference, so not scored: {some_of(extra)}", stacklevel=3)


def _is_word(field: str) -> bool:
    """Whether a line's first field could be speech. Ids have digits or joints, or are a letter."""
    word = strip(field).lower()
    is_label = word == "utt" or (word.isascii() and len(word) == 1 and word not in "ai")
    return not is_label and not any(c.isdigit() or c in "_-/." for c in word)
