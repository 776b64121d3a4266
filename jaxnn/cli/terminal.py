"""Results, messages and progress bars. Users' text is shown as it is, and never as markup."""

import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

from jaxnn.errors import printable

MOST_LISTED = 20  # Of the notes of one kind. Failures are all listed.

# A terminal would obey these, and a line end in a file's name could pass for another message.
_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029]")


def show(line: str) -> None:
    """A line of a command's result, on standard output."""
    typer.echo(_plain(line))


def redraw(line: str) -> None:
    """Replace the current line of standard output with the end of `line`, if that is a terminal."""
    if sys.stdout.isatty():
        from rich.cells import cell_len

        room = shutil.get_terminal_size().columns - 1
        line = _plain(line)[-room:]
        while cell_len(line) > room:
            line = line[1:]
        print(f"\r\x1b[K{line}", end="", flush=True)


def say(message: str, colour: str | None = None) -> None:
    """A line on standard error. While bars are shown, `sys.stderr` puts it above them."""
    coloured = colour and sys.stderr.isatty()
    print(typer.style(_plain(message), colour) if coloured else _plain(message), file=sys.stderr)


@contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """A callback that shows a bar for each stage, or a line for each where there is no terminal."""
    if sys.stderr.isatty():
        with _bars() as report:
            yield report
        return
    stages = set()

    def announce(stage: str, done: int, total: int) -> None:
        if stage not in stages:
            stages.add(stage)
            say(f"{stage}...")

    yield announce


@contextmanager
def _bars() -> Iterator[Callable[[str, int, int], None]]:
    from rich import progress as bars  # Slow to import.
    from rich.console import Console

    tasks: dict[str, bars.TaskID] = {}
    with bars.Progress(
        bars.TextColumn("{task.description:<22}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(compact=True, elapsed_when_finished=True),
        console=Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True),
    ) as display:

        def report(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = display.add_task(stage)
            display.update(tasks[stage], completed=done, total=total or None)

        yield report


def _plain(text: str) -> str:
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], printable(text))
