"""The lines that end a command on a corpus."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from jaxnn.cli.terminal import MOST_LISTED, say
from jaxnn.machine import describe_devices

if TYPE_CHECKING:
    from jaxnn.asr import Result

_POOR = 0.25  # A share of wrong words at which another model is worth a try.


def model_name(model: str | None) -> str:
    return "the English model (--model gives another)" if model in (None, "english") else str(model)


def _estimate(results: Sequence["Result"], model: str) -> None:
    """What the confidences say of the word error. They cannot see words that were missed."""
    if not (words := sum(one.tally[0] for one in results)):
        return
    wrong = 1 - sum(count * mean for count, mean in (one.tally for one in results)) / words
    say(f"By their confidences, about {wrong:.0%} of the {words:,} words are wrong.")
    if wrong <= _POOR:
        return
    if any(one.timing for one in results):
        advice = "a larger Whisper, or a model from `jaxnn train`, may do better"
    elif model == model_name(None):
        advice = "Whisper may do better: leave out --model and the search's options"
    else:
        advice = (
            "more text with --lm, or `jaxnn train` with --encoder or more speech, may do better"
        )
    say(f"note: {advice}", "yellow")


def finish(verb: str, results: Sequence["Result"], out: Path, model: str) -> None:
    """Name what went wrong, sum up, and exit with 0, 1 or 2 as all, some or none were done."""
    failed = [result for result in results if result.status == "failed"]
    doubtful = [result for result in results if result.status == "doubtful"]
    doubtful.sort(key=lambda one: min((doubt.confidence for doubt in one.doubts), default=1))
    for result in failed + doubtful[:MOST_LISTED]:
        colour = "red" if result.status == "failed" else "yellow"
        say(f"{result.status}: {result.id}: {result.reason}", colour)
    if verb == "Decoded":
        _estimate(results, model)
    minutes = sum(result.duration for result in results) / 60
    say(
        f"{verb} {len(results) - len(failed):,} of {len(results):,} utterances "
        f"({minutes:,.1f} min; {len(doubtful):,} doubtful, {len(failed):,} failed) "
        f"with {model}, on {describe_devices()}. See {out / 'report.json'}"
    )
    raise typer.Exit(2 if len(failed) == len(results) else 1 if failed else 0)
