"""The `jaxnn` command. Each command imports the library late, so that --help is quick."""

import gc
import os
import sys
import warnings

import platformdirs
import typer

from jaxnn.cli import align, decode, demo, export, lm, score, training, validate
from jaxnn.cli.terminal import say
from jaxnn.errors import InputError

app = typer.Typer(
    help="Train speech recognisers, and decode and align with them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    training.train,
    align.align,
    decode.decode,
    export.export,
    score.score,
    validate.validate,
):
    app.command()(command)
app.add_typer(lm.app, name="lm")


def program() -> None:
    """`main`, in a process of its own."""
    # The imports make a million objects that live to the end. Searching them again and again for
    # garbage, and once more on the way out, would take longer than aligning a clip.
    gc.set_threshold(200_000, 20)
    try:
        main()
    finally:
        gc.freeze()


def main() -> None:
    # JAX reads these when a command first imports it. The default would skip quick compilations.
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", platformdirs.user_cache_dir("jaxnn"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(f"note: {message}", "yellow")
        warnings.filterwarnings("ignore", message=".*persistent compilation cache")
        try:
            app(prog_name="jaxnn")
        except InputError as error:
            say(f"error: {error}", "red")
            sys.exit(2)
