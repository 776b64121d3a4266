"""The commands on speech. Each imports the library only once it runs, so that --help is quick."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from jaxnn.cli.terminal import MOST_LISTED, progress, say, show
from jaxnn.machine import describe_devices

if TYPE_CHECKING:
    from jaxnn.asr import Result, Score

Corpus = Annotated[
    Path,
    Argument(help="A folder of audio and transcripts, a Kaldi data directory, or one audio file."),
]
Out = Annotated[Path, Argument(help="The folder to write to.")]
Model = Annotated[
    Path | None, Option(help="A model from `jaxnn train`, in place of the English one.")
]
MoreWords = Annotated[Path | None, Option(help="Pronunciations to add to the model's own.")]
Channel = Annotated[int | None, Option(min=0, help="Use this channel (from 0), not their mix.")]
SpeakerCharacters = Annotated[
    int | None, Option(min=1, help="Take the speaker from the first N characters of a file's name.")
]
AllowCommands = Annotated[
    bool, Option("--allow-commands", help="Run the shell commands in a Kaldi wav.scp.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Also replace outputs that were edited.")]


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
    model: Model = None,
    lexicon: MoreWords = None,
    text: Annotated[
        str | None, Option(help="The transcript of a single audio file, or a .txt file.")
    ] = None,
    format: Annotated[Literal["textgrid", "ctm", "json"], Option()] = "textgrid",
    plot: Annotated[bool, Option("--plot", help="Also draw each utterance as a PNG.")] = False,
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
            lexicon=lexicon,
            text=text,
            format=format,
            plot=plot,
            keep_spans=False,
            channel=channel,
            speaker_characters=speaker_characters,
            allow_commands=allow_commands,
            overwrite=overwrite,
            on_progress=on_progress,
        )
    _finish("Aligned", results, out, _named(model))


def decode(
    corpus: Corpus,
    out: Out,
    model: Model = None,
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
    allow_commands: AllowCommands = False,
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
            keep_spans=False,
            channel=channel,
            speaker_characters=speaker_characters,
            allow_commands=allow_commands,
            overwrite=overwrite,
            on_progress=on_progress,
            alternatives=alternatives,
            **{name: value for name, value in limits.items() if value is not None},
        )
    _finish("Decoded", results, out, _named(model))


def export(
    corpus: Corpus,
    out: Out,
    what: Annotated[
        Literal["posteriors", "loglikes", "bottleneck", "tandem", "fbank", "mfcc"], Option()
    ],
    model: Model = None,
    format: Annotated[Literal["npz", "ark"], Option()] = "npz",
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
            format=format,
            channel=channel,
            speaker_characters=speaker_characters,
            allow_commands=allow_commands,
            overwrite=overwrite,
            on_progress=on_progress,
        )
    _finish("Exported", results, out, "no model" if what in ("fbank", "mfcc") else _named(model))


def score(
    reference: Annotated[Path, Argument(help="A corpus, or a file of ids and their words.")],
    hypothesis: Annotated[Path, Argument(help="The `text` file that `decode` wrote.")],
) -> None:
    """Count word errors."""
    from jaxnn import jobs

    _print_score(jobs.score(reference, hypothesis), confusions=10)


def validate(
    corpus: Corpus,
    model: Model = None,
    lexicon: Annotated[Path | None, Option(help="The lexicon that you will pass.")] = None,
    for_training: Annotated[
        bool, Option("--for-training", help="Check for `train`, with no model, not for `align`.")
    ] = False,
    channel: Channel = None,
    speaker_characters: SpeakerCharacters = None,
    allow_commands: AllowCommands = False,
) -> None:
    """Say quickly what would go wrong with a corpus."""
    from jaxnn import jobs

    with progress() as on_progress:
        found = jobs.validate(
            corpus,
            model,
            lexicon=lexicon,
            for_training=for_training,
            channel=channel,
            speaker_characters=speaker_characters,
            allow_commands=allow_commands,
            on_progress=on_progress,
        )
    for result in found.failures:
        show(f"would fail: {result.id}: {result.reason}")
    if found.missing_phones:
        show(f"phones that the model lacks: {' '.join(found.missing_phones)}")
        show("  `align` would refuse this lexicon, so the rest was checked as for `train`")
    if found.unknown_words:
        show("words outside the lexicon, by frequency:")
    for word, count in found.unknown_words.most_common():
        guess = f"  (guessed as {found.guessed[word]})" if word in found.guessed else ""
        show(f"{count:8}  {word}{guess}")
    if found.hours:
        show("hours for each speaker:")
    for speaker, hours in found.hours.items():
        show(f"{hours:8.3f}  {speaker or '(no speaker)'}")
    aligning = not (for_training or found.missing_phones)
    purpose = f"aligning with {_named(model)}" if aligning else "training"
    show(
        f"{found.usable:,} of {found.usable + len(found.failures):,} utterances are usable "
        f"({sum(found.hours.values()):,.2f} hours) for {purpose}"
    )
    if aligning and (lost := found.unknown_words.keys() - found.guessed.keys()):
        show(f"{len(lost):,} words cannot be guessed; for a new language, try --for-training")
    raise typer.Exit(2 if not found.usable else 1 if found.failures or found.missing_phones else 0)


def _print_score(score: "Score", confusions: int) -> None:
    show(f"word error: {score.word_error:.2f}%")
    show(
        f"{score.errors:,} errors in {score.words:,} words: {score.substitutions:,} substitutions, "
        f"{score.insertions:,} insertions, {score.deletions:,} deletions"
    )
    if commonest := score.confusions.most_common(confusions):
        show("commonest confusions (said -> heard):")
    for (said, heard), count in commonest:
        show(f"{count:6}  {said or '(nothing)'} -> {heard or '(nothing)'}")


def _named(model: Path | None) -> str:
    return str(model or "the English model (--model gives another)")


def _finish(verb: str, results: Sequence["Result"], out: Path, model: str) -> None:
    """Name what went wrong, sum up, and exit with 0, 1 or 2 as all, some or none were done."""
    failed = [result for result in results if result.status == "failed"]
    doubtful = [result for result in results if result.status == "doubtful"]
    for result in failed + doubtful[:MOST_LISTED]:
        colour = "red" if result.status == "failed" else "yellow"
        say(f"{result.status}: {result.id}: {result.reason}", colour)
    minutes = sum(result.duration for result in results) / 60
    say(
        f"{verb} {len(results) - len(failed):,} of {len(results):,} utterances "
        f"({minutes:,.1f} min; {len(doubtful):,} doubtful, {len(failed):,} failed) "
        f"with {model}, on {describe_devices()}. See {out / 'report.json'}"
    )
    raise typer.Exit(2 if len(failed) == len(results) else 1 if failed else 0)
