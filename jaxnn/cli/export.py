"""The `export` command."""

from typing import Annotated, Literal

from typer import Option

from jaxnn.cli.options import (
    AllowCommands,
    Channel,
    Corpus,
    Language,
    Model,
    Out,
    Overwrite,
    SpeakerCharacters,
    Tiers,
)
from jaxnn.cli.summary import finish, model_name
from jaxnn.cli.terminal import progress


def export(
    corpus: Corpus,
    out: Out,
    what: Annotated[
        Literal["posteriors", "loglikes", "bottleneck", "tandem", "fbank", "mfcc"], Option()
    ],
    model: Model = None,
    language: Language = None,
    format: Annotated[Literal["npz", "ark"], Option()] = "npz",
    tiers: Tiers = None,
    channel: Channel = None,
    speaker_characters: SpeakerCharacters = None,
    allow_commands: AllowCommands = False,
    overwrite: Overwrite = False,
) -> None:
    """Write features, posteriors or likelihoods as a NumPy file or a Kaldi archive."""
    from jaxnn import jobs

    with progress() as on_progress:
        results = jobs.export(
            corpus,
            out,
            what,
            model,
            language=language,
            format=format,
            tiers=tiers or (),
            channel=channel,
            speaker_characters=speaker_characters,
            allow_commands=allow_commands,
            overwrite=overwrite,
            on_progress=on_progress,
        )
    finish("Exported", results, out, "no model" if what in ("fbank", "mfcc") else model_name(model))
