"""The `demo` command."""

from pathlib import Path

from jaxnn.cli.options import Out, Overwrite
from jaxnn.cli.score import print_score
from jaxnn.cli.terminal import progress, say


def demo(out: Out = Path("jaxnn-demo"), overwrite: Overwrite = False) -> None:
    """Train on the speech that ships with jaxnn, then decode prompts that it has not heard."""
    from jaxnn import jobs

    with progress() as on_progress:
        result = jobs.demo(out, overwrite=overwrite, on_progress=on_progress)
    say(f"Heard, for example: {result.example.text}")
    say(f"Wrote demo.model, text, example.TextGrid and example.png in {out}")
    print_score(result.score, confusions=0)
