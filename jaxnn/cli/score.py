"""The `score` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from jaxnn.cli.terminal import show

if TYPE_CHECKING:
    from jaxnn.asr import Score


def score(
    reference: Annotated[Path, Argument(help="A corpus, or a file of ids and their words.")],
    hypothesis: Annotated[Path, Argument(help="The `text` file that `decode` wrote.")],
) -> None:
    """Count word errors."""
    from jaxnn import jobs

    print_score(jobs.score(reference, hypothesis), confusions=10)


def print_score(score: "Score", confusions: int) -> None:
    show(f"word error: {score.word_error:.2f}%")
    show(
        f"{score.errors:,} errors in {score.words:,} words: {score.substitutions:,} substitutions, "
        f"{score.insertions:,} insertions, {score.deletions:,} deletions"
    )
    if commonest := score.confusions.most_common(confusions):
        show("commonest confusions (said -> heard):")
    for (said, heard), count in commonest:
        show(f"{count:6}  {said or '(nothing)'} -> {heard or '(nothing)'}")
