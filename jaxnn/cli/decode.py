"""The `decode` command."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from jaxnn.cli.options import Corpus, Grammar, MoreWords, Ngram, Out, Overwrite, reads_corpus
from jaxnn.cli.summary import finish, model_name
from jaxnn.cli.terminal import progress


@reads_corpus
def decode(
    corpus: Corpus,
    out: Out,
    model: Annotated[
        str | None,
        Option(
            help="english, english-large, a file, a folder or a hub id. The default is Whisper "
            "small, a download of 967 MB; or english, with any option for a lexicon, a language "
            "model or the search."
        ),
    ] = None,
    language: Annotated[
        str | None,
        Option(help="A code: es for Whisper, which by default detects it, or spa for MMS."),
    ] = None,
    terms: Annotated[
        str, Option(help="For Whisper: names and terms to favour, with commas between them.")
    ] = "",
    aligner: Annotated[
        str | None, Option(help="For Whisper: a model to time and check the words of --language.")
    ] = None,
    lexicon: MoreWords = None,
    lm: Ngram = None,
    grammar: Grammar = None,
    rescore: Annotated[
        Path | None, Option(help="A neural or larger language model, to rescore N-best lists.")
    ] = None,
    format: Annotated[
        Literal["text", "textgrid", "ctm", "json", "srt", "vtt", "csv", "eaf", "lattice"],
        Option(help="What to write beside OUT/text."),
    ] = "text",
    alternatives: Annotated[
        int, Option(min=0, max=1000, help="List the N best sentences. Implies --format json.")
    ] = 0,
    beam: Annotated[float | None, Option(help="Wider is slower and safer.")] = None,
    max_tokens: Annotated[int | None, Option(help="The most hypotheses kept at a time.")] = None,
    overwrite: Overwrite = False,
    **reading: Any,
) -> None:
    """Recognise speech."""
    from jaxnn import jobs
    from jaxnn.jobs.decoding import default_model

    if alternatives and format not in ("text", "json"):
        raise typer.BadParameter(f"--alternatives are written as JSON, not as {format}")
    limits = {"alternatives": alternatives or None, "beam": beam, "max_tokens": max_tokens}
    search: dict[str, Any] = {"lexicon": lexicon, "lm": lm, "grammar": grammar, "rescore": rescore}
    search |= {name: value for name, value in limits.items() if value is not None}
    with progress() as on_progress:
        results = jobs.decode(
            corpus,
            out,
            model,
            language=language,
            terms=[term.strip() for term in terms.split(",") if term.strip()],
            aligner=aligner,
            format="json" if alternatives else format,
            keep_spans=False,
            overwrite=overwrite,
            on_progress=on_progress,
            **reading,
            **search,
        )
    finish("Decoded", results, out, model_name(model or default_model(format, **search)))
