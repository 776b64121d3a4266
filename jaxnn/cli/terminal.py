"""Progress bars and messages. All go to standard error, and none is read as markup."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(message: str, style: str | None = None) -> None:
    console.print(message, style=style)


@contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """A callback that shows a bar for each stage, or a line for each where there is no terminal."""
    display = bars.Progress(
        bars.TextColumn("{task.description:<22}"),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(compact=True, elapsed_when_finished=True),
        console=console,
        disable=not console.is_terminal,
    )
    tasks: dict[str, bars.TaskID] = {}

    def show(stage: str, done: int, total: int) -> None:
        if stage not in tasks:
            tasks[stage] = display.add_task(stage)
            if not console.is_terminal:
                say(f"{stage}...")
        display.update(tasks[stage], completed=done, total=total or None)

    if console.is_terminal:
        with display:
            yield show
    else:
        yield show
