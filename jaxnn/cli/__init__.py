"""The `jaxnn` command. Each command imports the library late, so that --help is quick."""

import gc
import io
import os
import sys
import warnings

import typer

from jaxnn.cli import (
    align,
    compilation_cache,
    decode,
    demo,
    export,
    listen,
    lm,
    score,
    spot,
    training,
    validate,
)
from jaxnn.cli.terminal import say
from jaxnn.errors import InputError

_BLAS_THREADS = "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"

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
    spot.spot,
    listen.listen,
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
    # After each of NumPy's products, idle BLAS threads would spin on the cores that JAX needs.
    if not any(os.environ.get(name) for name in (*_BLAS_THREADS, "OMP_NUM_THREADS")):
        os.environ.update(dict.fromkeys(_BLAS_THREADS, "1"))
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # Escape what the terminal's encoding lacks.
            stream.reconfigure(errors="backslashreplace")
    try:
        main()
    finally:
        gc.freeze()


def main() -> None:
    compilation_cache.enable()
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            app(prog_name="jaxnn")
        except InputError as error:
            say(f"error: {error}", "red")
            sys.exit(2)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    if not compilation_cache.handles(str(message)):
        say(f"note: {message}", "yellow")
