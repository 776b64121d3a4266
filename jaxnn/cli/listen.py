"""The `listen` command."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from jaxnn.cli.options import Grammar, MoreWords, Ngram
from jaxnn.cli.terminal import progress, redraw, say, show

if TYPE_CHECKING:
    from jaxnn.asr import Event


def listen(
    source: Annotated[
        str | None,
        Argument(
            metavar="[FILE|-]",
            help="An audio file, or - for 16-bit little-endian mono samples on standard input. "
            "The default is the microphone.",
        ),
    ] = None,
    rate: Annotated[
        int | None, Option(help="In Hz: of standard input (16000), or of the microphone.")
    ] = None,
    json: Annotated[bool, Option("--json", help="Print each event as a line of JSON.")] = False,
    model: Annotated[
        str | None,
        Option(help="english (the default), a file, or a Whisper model for captions."),
    ] = None,
    language: Annotated[str | None, Option(help="For Whisper: a code such as es.")] = None,
    lexicon: MoreWords = None,
    lm: Ngram = None,
    grammar: Grammar = None,
    keywords: Annotated[
        Path | None, Option(help="Spot these words and phrases, which are one a line.")
    ] = None,
    pause: Annotated[
        float | None, Option(help="The seconds of pause that end an utterance (0.5).")
    ] = None,
) -> None:
    """Recognise speech as it comes."""
    with _stop_on_interrupt() as stop, ExitStack() as loading:
        from jaxnn import jobs
        from jaxnn.io.timings import event_as_json

        def ready() -> None:
            loading.close()
            if source is None:
                say("Listening. Ctrl-C stops.")

        options: dict[str, Any] = {"lexicon": lexicon, "lm": lm, "grammar": grammar}
        options |= {"rate": rate, "language": language, "keywords": keywords}
        options |= {} if pause is None else {"pause": pause}
        on_progress = loading.enter_context(progress())
        events = jobs.listen(
            source, model, stop=stop, on_progress=on_progress, on_ready=ready, **options
        )
        try:
            with closing(events):
                for event in events:
                    if json:
                        print(event_as_json(event), flush=True)
                    else:
                        _show_words(event, only_hits=bool(keywords))
        except BrokenPipeError:  # The reader has gone. Python would flush again on its way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _show_words(event: "Event", only_hits: bool) -> None:
    redraw("" if event.final else event.text)
    if only_hits:
        for label, start, end, confidence in event.hits:
            show(f"{start:.2f} {end:.2f} {confidence:.2f} {label}")
    elif event.final and event.words:
        show(event.text)


@contextmanager
def _stop_on_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C ends the input, so that the last words come out. A second one aborts."""
    stop = threading.Event()

    def interrupted(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        stop.set()

    before = signal.signal(signal.SIGINT, interrupted)
    try:
        yield stop
    finally:
        stop.set()
        signal.signal(signal.SIGINT, before)
