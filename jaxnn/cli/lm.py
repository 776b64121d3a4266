"""`jaxnn lm`: train a language model, or measure one."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from jaxnn.cli import terminal
from jaxnn.cli.options import Tiers
from jaxnn.errors import InputError

app: typer.Typer = typer.Typer(help="Train a language model, or measure one.", no_args_is_help=True)

Text = Annotated[Path, Argument(help="UTF-8 text, one sentence a line; may be .gz or .xz.")]


@app.command()
def train(
    text: Text,
    out: Annotated[Path, Argument(help="The file to write: ARPA, unless --neural.")],
    transcripts: Annotated[
        Path | None, Option(help="A corpus whose transcripts are added to the text.")
    ] = None,
    tiers: Tiers = None,
    lexicon: Annotated[
        Path | None, Option(help="Split a script without spaces into this lexicon's words.")
    ] = None,
    order: Annotated[int, Option(min=1, help="The order of the n-gram.")] = 3,
    min_count: Annotated[
        list[int] | None,
        Option(
            min=1,
            help="Prune n-grams seen less often. Repeat it for bigrams, trigrams and so on.",
        ),
    ] = None,
    max_words: Annotated[
        int | None, Option(min=1, help="Keep only this many of the commonest words.")
    ] = None,
    neural: Annotated[
        bool, Option("--neural", help="Mix a network with the n-gram, for decode --rescore.")
    ] = False,
    epochs: Annotated[int | None, Option(min=1, help="The network's passes over the text.")] = None,
    seed: Annotated[int, Option(min=0, max=2**31 - 1, help="The network's random seed.")] = 0,
) -> None:
    """Train a Kneser-Ney n-gram, or a neural language model, on text."""
    from jaxnn import language
    from jaxnn.jobs import lm

    if epochs and not neural:
        raise InputError("--epochs needs --neural")
    settings = {"epochs": epochs} if epochs else {}
    with terminal.progress() as on_progress:
        model = lm.train(
            text,
            out,
            transcripts=transcripts,
            tiers=tiers or (),
            lexicon=lexicon,
            order=order,
            min_count=min_count or 1,
            max_words=max_words,
            neural=language.NeuralRecipe(**settings) if neural else None,
            seed=seed,
            on_progress=on_progress,
        )
    sizes = (model if isinstance(model, language.NGram) else model.ngram).sizes
    parts = [f"{size:,} {n}-grams" for n, size in enumerate(sizes, 1)] + ["a network"] * neural
    typer.echo(f"Wrote {out}: {', '.join(parts)}", err=True)


@app.command()
def perplexity(
    lm: Annotated[Path, Argument(help="An ARPA file or a neural language model.")],
    text: Text,
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Measure how well a language model predicts text. Unknown words are left out."""
    from jaxnn.jobs import lm as job

    result = job.perplexity(lm, text)
    if as_json:
        typer.echo(json.dumps(result._asdict()))
    else:
        typer.echo(
            f"perplexity: {result.perplexity:.2f} ({result.sentences:,} sentences, "
            f"{result.words:,} words, {result.unknown:,} of them unknown and left out)"
        )
