"""The `align` command."""

from typing import Annotated, Any, Literal

from typer import Option

from jaxnn.cli.options import Corpus, Language, Model, MoreWords, Out, Overwrite, reads_corpus
from jaxnn.cli.summary import finish, model_name
from jaxnn.cli.terminal import progress


@reads_corpus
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
    overwrite: Overwrite = False,
    **reading: Any,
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
            overwrite=overwrite,
            on_progress=on_progress,
            **reading,
        )
    finish("Aligned", results, out, model_name(model))
