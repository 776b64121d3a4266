"""The `score` command."""

import unicodedata
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from jaxnn.cli.options import Tiers
from jaxnn.cli.terminal import show

if TYPE_CHECKING:
    from jaxnn.language.text.scoring import Alignment, Score

_WIDTH = 90  # Columns of words on a line of an alignment.


def score(
    reference: Annotated[Path, Argument(help="A corpus, or a file of ids and their words.")],
    hypothesis: Annotated[Path, Argument(help="The `text` file that `decode` wrote.")],
    details: Annotated[
        bool, Option("--details", help="Show the aligned errors of each utterance and speaker.")
    ] = False,
    ids: Annotated[
        Literal["first", "last", "none"] | None,
        Option(help="Where each line has its id. With none, lines are paired in order."),
    ] = None,
    tiers: Tiers = None,
) -> None:
    """Count word and character errors (WER and CER)."""
    from jaxnn import jobs

    result = jobs.score(reference, hypothesis, ids=ids, tiers=tiers or ())
    print_score(result, confusions=10)
    if details:
        _print_details(result)


def print_score(score: "Score", confusions: int) -> None:
    show(f"word error: {score.word_error:.2f}%")
    show(_counts(score))
    show(
        f"character error: {score.character_error:.2f}% "
        f"({score.character_errors:,} in {score.characters:,} characters)"
    )
    if commonest := score.confusions.most_common(confusions):
        show("commonest confusions (said -> heard):")
    for (said, heard), count in commonest:
        show(f"{count:6}  {said or '(nothing)'} -> {heard or '(nothing)'}")


def _print_details(score: "Score") -> None:
    for speaker, own in score.by_speaker().items():
        show("")
        rates = f"word error {own.word_error:.2f}%, character error {own.character_error:.2f}%"
        show(f"speaker {speaker or '(unknown)'}: {rates}")
        show(_counts(own))
        for alignment in own.alignments:
            if any(said != heard for said, heard in alignment.pairs):
                show("")
                show(f"{alignment.id}: {_counts(score.of([alignment]))}")
                _print_alignment(alignment)


def _counts(score: "Score") -> str:
    return (
        f"{score.errors:,} errors in {score.words:,} words: {score.substitutions:,} substitutions, "
        f"{score.insertions:,} insertions, {score.deletions:,} deletions"
    )


def _print_alignment(alignment: "Alignment") -> None:
    """The reference above the hypothesis, and under each error S, I or D for its kind."""
    blocks = [["", "", ""]]
    for said, heard in alignment.pairs:
        kind = "" if said == heard else "S" if said and heard else "D" if said else "I"
        cells = said or "*", heard or "*", kind
        width = 1 + max(map(_columns, cells))
        if _columns(blocks[-1][0]) + width > _WIDTH:
            blocks.append(["", "", ""])
        for row, cell in enumerate(cells):
            blocks[-1][row] += cell + " " * (width - _columns(cell))
    for block in blocks:
        for label, words in zip(("said:", "heard:", ""), block, strict=True):
            show(f"  {label:7}{words}".rstrip())


def _columns(text: str) -> int:
    """The width of text on a terminal, where accents take no room and Chinese characters double."""
    visible = (c for c in text if unicodedata.category(c) != "Mn")
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in visible)
