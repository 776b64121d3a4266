"""The `align` command."""

from typing import Annotated, Literal

from typer import Option

from jaxnn.cli.options import (
    AllowCommands,
    Channel,
    Corpus,
    Language,
    Model,
    MoreWords,
    Out,
    Overwrite,
    SpeakerCharacters,
    Tiers,
)
from jaxnn.cli.summary import finish, model_name
from jaxnn.cli.terminal import progress


def align(
    corpus: Corpus,
    out: Out,
    model: Model = None,
    language: Language = None,
    lexicon: MoreWords = None,
    text: Annotated[
        str | None, Option(help="The transcript of a single audio file, or a file that holds it.")
    ] = None,
    format: Annotated[
        Literal["textgrid", "ctm", "json", "srt", "vtt", "csv", "eaf"], Option()
    ] = "textgrid",
    plot: Annotated[bool, Option("--plot", help="Also draw each utterance as a PNG.")] = False,
    tiers: Tiers = None,
    channel: Channel = None,
    speaker_characters: SpeakerCharacters = None,
    allow_commands: AllowCommands = False,
    overwrite: Overwrite = False,
) -> None:
    """Find the times of the words and phones in transcribed speech."""
    from jaxnn import jobs

    with progress() as on_progress:
        results = jobs.align(
            corpus,
            out,
            model,
            language=language,
            lexicon=lexicon,
            text=text,
            format=format,
            plot=plot,
            keep_spans=False,
            tiers=tiers or (),
            channel=channel,
            speaker_characters=speaker_characters,
            allow_commands=allow_commands,
            overwrite=overwrite,
            on_progress=on_progress,
        )
    finish("Aligned", results, out, model_name(model))
