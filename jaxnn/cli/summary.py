"""The lines that end a command on a corpus."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from jaxnn.cli.terminal import MOST_LISTED, say
from jaxnn.machine import describe_devices

if TYPE_CHECKING:
    from jaxnn.asr import Result


def model_name(model: str | None) -> str:
    return "the English model (--model gives another)" if model in (None, "english") else str(model)


def finish(verb: str, results: Sequence["Result"], out: Path, model: str) -> None:
    """Name what went wrong, sum up, and exit with 0, 1 or 2 as all, some or none were done."""
    failed = [result for result in results if result.status == "failed"]
    doubtful = [result for result in results if result.status == "doubtful"]
    doubtful.sort(key=lambda one: min((doubt.confidence for doubt in one.doubts), default=1))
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
