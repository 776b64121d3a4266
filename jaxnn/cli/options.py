"""The arguments and options that several commands take."""

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Corpus = Annotated[
    Path,
    Argument(help="A folder of audio and transcripts, a Kaldi data directory, or one audio file."),
]
Out = Annotated[Path, Argument(help="The folder to write to.")]
Model = Annotated[
    str | None,
    Option(help="english (the default), english-large, a model's file, a folder or a hub id."),
]
Language = Annotated[str | None, Option(help="For an MMS model: a code such as spa.")]
MoreWords = Annotated[Path | None, Option(help="Pronunciations to add to the model's own.")]
Ngram = Annotated[Path | None, Option(help="An ARPA n-gram, in place of the model's own.")]
Grammar = Annotated[Path | None, Option(help="JSGF, or phrases one a line.")]
Tiers = Annotated[
    list[str] | None,
    Option("--tier", help="Use this tier of TextGrids and ELAN files. Repeat it, or use *."),
]
Channel = Annotated[int | None, Option(min=0, help="Use this channel (from 0), not their mix.")]
SpeakerCharacters = Annotated[
    int | None, Option(min=1, help="Take the speaker from the first N characters of a file's name.")
]
AllowCommands = Annotated[
    bool, Option("--allow-commands", help="Run the shell commands in a Kaldi wav.scp.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Also replace outputs that were edited.")]

_READING: list[tuple[str, object, object]] = [
    ("tiers", Tiers, []),
    ("channel", Channel, None),
    ("speaker_characters", SpeakerCharacters, None),
    ("allow_commands", AllowCommands, False),
]


def reads_corpus(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options for reading a corpus, which its `**reading` passes to its job."""
    *own, _ = signature(command).parameters.values()
    shared = (
        Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=kind)
        for name, kind, default in _READING
    )
    command.__signature__ = Signature([*own, *shared])  # type: ignore[attr-defined]
    return command
