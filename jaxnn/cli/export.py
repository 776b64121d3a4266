"""The `export` command."""

from typing import Annotated, Any, Literal

from typer import Option

from jaxnn.cli.options import Corpus, Language, Model, Out, Overwrite, reads_corpus
from jaxnn.cli.summary import finish, model_name
from jaxnn.cli.terminal import progress


@reads_corpus
def export(
    corpus: Corpus,
    out: Out,
    what: Annotated[
        Literal["posteriors", "loglikes", "bottleneck", "tandem", "fbank", "mfcc"], Option()
    ],
    model: Model = None,
    language: Language = None,
    format: Annotated[Literal["npz", "ark"], Option()] = "npz",
    overwrite: Overwrite = False,
    **reading: Any,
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
            overwrite=overwrite,
            on_progress=on_progress,
            **reading,
        )
    finish("Exported", results, out, "no model" if what in ("fbank", "mfcc") else model_name(model))
