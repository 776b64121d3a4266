"""The `validate` command."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from jaxnn.cli.options import Corpus, Model, reads_corpus
from jaxnn.cli.summary import model_name
from jaxnn.cli.terminal import progress, show


@reads_corpus
def validate(
    corpus: Corpus,
    model: Model = None,
    lexicon: Annotated[Path | None, Option(help="The lexicon that you will pass.")] = None,
    for_training: Annotated[
        bool, Option("--for-training", help="Check for `train`, with no model, not for `align`.")
    ] = False,
    **reading: Any,
) -> None:
    """Say quickly what would go wrong with a corpus."""
    from jaxnn import jobs

    with progress() as on_progress:
        found = jobs.validate(
            corpus,
            model,
            lexicon=lexicon,
            for_training=for_training,
            on_progress=on_progress,
            **reading,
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
    purpose = f"aligning with {model_name(model)}" if aligning else "training"
    show(
        f"{found.usable:,} of {found.usable + len(found.failures):,} utterances are usable "
        f"({sum(found.hours.values()):,.2f} hours) for {purpose}"
    )
    if aligning and (lost := found.unknown_words.keys() - found.guessed.keys()):
        show(f"{len(lost):,} words cannot be guessed; for a new language, try --for-training")
    raise typer.Exit(2 if not found.usable else 1 if found.failures or found.missing_phones else 0)
