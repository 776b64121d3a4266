"""The `spot` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from jaxnn.cli import options
from jaxnn.cli.summary import finish, model_name
from jaxnn.cli.terminal import progress, say


def spot(
    corpus: options.Corpus,
    out: options.Out,
    keywords: Annotated[Path, Option(help="A file of words and phrases, one a line.")],
    threshold: Annotated[
        float | None,
        Option(help="The least confidence of a hit. Lower finds more, and more that are false."),
    ] = None,
    model: options.Model = None,
    lexicon: options.MoreWords = None,
    tiers: options.Tiers = None,
    channel: options.Channel = None,
    speaker_characters: options.SpeakerCharacters = None,
    allow_commands: options.AllowCommands = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Find where words and phrases are said."""
    from jaxnn import jobs

    chosen: dict[str, Any] = {} if threshold is None else {"threshold": threshold}
    with progress() as on_progress:
        results = jobs.spot(
            corpus,
            out,
            keywords,
            model,
            lexicon=lexicon,
            tiers=tiers or (),
            channel=channel,
            speaker_characters=speaker_characters,
            allow_commands=allow_commands,
            overwrite=overwrite,
            on_progress=on_progress,
            **chosen,
        )
    if any(result.status != "failed" for result in results):
        say(f"Hits: {sum(len(result.words) for result in results):,}, in {out / 'hits.csv'}")
    finish("Searched", results, out, model_name(model))
