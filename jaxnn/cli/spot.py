"""The `spot` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from jaxnn.cli.options import Corpus, Language, Model, MoreWords, Out, Overwrite, reads_corpus
from jaxnn.cli.summary import finish, model_name
from jaxnn.cli.terminal import progress, say


@reads_corpus
def spot(
    corpus: Corpus,
    out: Out,
    keywords: Annotated[Path, Option(help="A file of words and phrases, one a line.")],
    threshold: Annotated[
        float | None,
        Option(help="The least confidence of a hit. Lower finds more, and more that are false."),
    ] = None,
    model: Model = None,
    language: Language = None,
    lexicon: MoreWords = None,
    overwrite: Overwrite = False,
    **reading: Any,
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
            language=language,
            lexicon=lexicon,
            overwrite=overwrite,
            on_progress=on_progress,
            **reading,
            **chosen,
        )
    if any(result.status != "failed" for result in results):
        say(f"Hits: {sum(len(result.words) for result in results):,}, in {out / 'hits.csv'}")
    finish("Searched", results, out, model_name(model))
