"""The commands on speech. Each imports the library only once it runs, so that --help is quick."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from jaxnn.cli.terminal import progress, say

if TYPE_CHECKING:
    from jaxnn.asr import Result, Score

Corpus = Annotated[Path, Argument(help="A folder of audio and transcripts, or one audio file.")]
Out = Annotated[Path, Argument(help="The folder to write to.")]
Model = Annotated[Path, Option(help="A model from `jaxnn train`.")]
MoreWords = Annotated[Path | None, Option(help="Pronunciations to add to the model's own.")]
Channel = Annotated[int | None, Option(min=0, help="Use this channel (from 0), not their mix.")]
SpeakerCharacters = Annotated[
    int | None, Option(min=1, help="Take the speaker from the first N characters of a file's name.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Also replace outputs that were edited.")]

_MOST_LISTED = 20


def demo(out: Out = Path("jaxnn-demo"), overwrite: Overwrite = False) -> None:
    """Train on the speech that ships with jaxnn, then decode prompts that it has not heard."""
    from jaxnn import jobs

    with progress() as on_progress:
        result = jobs.demo(out, overwrite=overwrite, on_progress=on_progress)
    say(f"Heard, for example: {result.example.text}")
    say(f"Wrote demo.model, text, example.TextGrid and example.png in {out}")
    _print_score(result.score, confusions=0)


def align(
    corpus: Corpus,
    out: Out,
    model: Model,
    lexicon: MoreWords = None,
    text: Annotated[str | None, Option(help="The transcript of a single audio file.")] = None,
    format: Annotated[Literal["textgrid", "ctm", "json"], Option()] = "textgrid",
    channel: Channel = None,
    speaker_characters: SpeakerCharacters = None,
    overwrite: Overwrite = False,
) -> None:
    """Find the times of the words and phones in transcribed speech."""
    from jaxnn import jobs

    with progress() as on_progress:
        results = jobs.align(
            corpus,
            out,
            model,
            lexicon=lexicon,
            text=text,
            format=format,
            channel=channel,
            speaker_characters=speaker_characters,
            overwrite=overwrite,
            on_progress=on_progress,
        )
    _finish("Aligned", results, out)


def decode(
    corpus: Corpus,
    out: Out,
    model: Model,
    lexicon: MoreWords = None,
    lm: Annotated[Path | None, Option(help="An ARPA n-gram, in place of the model's own.")] = None,
    grammar: Annotated[Path | None, Option(help="JSGF, or phrases one a line.")] = None,
    rescore: Annotated[
        Path | None, Option(help="A neural or larger language model, to rescore N-best lists.")
    ] = None,
    format: Annotated[
        Literal["text", "textgrid", "ctm", "json"], Option(help="What to write beside OUT/text.")
    ] = "text",
    alternatives: Annotated[
        int, Option(min=0, max=1000, help="List the N best sentences. Implies --format json.")
    ] = 0,
    beam: Annotated[float | None, Option(help="Wider is slower and safer.")] = None,
    max_tokens: Annotated[int | None, Option(help="The most hypotheses kept at a time.")] = None,
    channel: Channel = None,
    speaker_characters: SpeakerCharacters = None,
    overwrite: Overwrite = False,
) -> None:
    """Recognise speech."""
    from jaxnn import jobs

    if alternatives and format not in ("text", "json"):
        raise typer.BadParameter(f"--alternatives are written as JSON, not as {format}")
    limits = {"beam": beam, "max_tokens": max_tokens}
    with progress() as on_progress:
        results = jobs.decode(
            corpus,
            out,
            model,
            lexicon=lexicon,
            lm=lm,
            grammar=grammar,
            rescore=rescore,
            format="json" if alternatives else format,
            channel=channel,
            speaker_characters=speaker_characters,
            overwrite=overwrite,
            on_progress=on_progress,
            alternatives=alternatives,
            **{name: value for name, value in limits.items() if value is not None},
        )
    _finish("Decoded", results, out)


def export(
    corpus: Corpus,
    out: Out,
    what: Annotated[
        Literal["posteriors", "loglikes", "bottleneck", "tandem", "fbank", "mfcc"], Option()
    ],
    model: Annotated[Path | None, Option(help="Needed for all but fbank and mfcc.")] = None,
    format: Annotated[Literal["npz", "ark"], Option()] = "npz",
    channel: Channel = None,
    speaker_characters: SpeakerCharacters = None,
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
            format=format,
            channel=channel,
            speaker_characters=speaker_characters,
            overwrite=overwrite,
            on_progress=on_progress,
        )
    _finish("Exported", results, out)


def score(
    reference: Annotated[Path, Argument(help="A corpus, or a file of ids and their words.")],
    hypothesis: Annotated[Path, Argument(help="The `text` file that `decode` wrote.")],
) -> None:
    """Count word errors."""
    from jaxnn import jobs

    _print_score(jobs.score(reference, hypothesis), confusions=10)


def _print_score(score: "Score", confusions: int) -> None:
    typer.echo(f"word error: {score.word_error:.2f}%")
    typer.echo(
        f"{score.errors:,} errors in {score.words:,} words: {score.substitutions:,} substitutions, "
        f"{score.insertions:,} insertions, {score.deletions:,} deletions"
    )
    if commonest := score.confusions.most_common(confusions):
        typer.echo("commonest confusions (said -> heard):")
    for (said, heard), count in commonest:
        typer.echo(f"{count:6}  {said or '(nothing)'} -> {heard or '(nothing)'}")


def _finish(verb: str, results: Sequence["Result"], out: Path) -> None:
    """Name what went wrong, sum up, and exit with 0, 1 or 2 as all, some or none were done."""
    failed = [result for result in results if result.status == "failed"]
    doubtful = [result for result in results if result.status == "doubtful"]
    for result in failed + doubtful[:_MOST_LISTED]:
        colour = "red" if result.status == "failed" else "yellow"
        say(f"{result.status}: {result.id}: {result.reason}", colour)
    minutes = sum(result.duration for result in results) / 60
    say(
        f"{verb} {len(results) - len(failed):,} of {len(results):,} utterances "
        f"({minutes:,.1f} min; {len(doubtful):,} doubtful, {len(failed):,} failed). "
        f"See {out / 'report.json'}"
    )
    raise typer.Exit(2 if len(failed) == len(results) else 1 if failed else 0)
