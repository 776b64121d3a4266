"""Do time and memory hold as a corpus grows? `jaxnn train` and `align` at 1× and 10× the speech.

The peer of each large run is the small one. A ratio of 1 means that CPU time grew as the data did.
Training repeats AN4 or, with JAXNN_SCALING=librispeech, 5.3 hours, which takes far longer.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import tasks
from benchmarks.harness import Row, command, corpus
from jaxnn import io

COPIES = 10
# One short epoch, with sizes that are the same for both corpora.
RECIPE = "epochs = 1\nunits = 1600\nwidth = 64\ndepth = 2\nbatch = 128\n"


def repeated(source: Path, folder: Path, copies: int) -> Path:
    """The corpus again and again, as links under new names."""
    folder.mkdir()
    for copy in range(copies):
        for speaker in source.glob("[!.]*"):
            (folder / f"{copy}-{speaker.name}").symlink_to(speaker.absolute())
    return folder


def compare(case: str, small: Row, large: Row) -> Row:
    ratio = COPIES * small["cpu_seconds"] / large["cpu_seconds"]
    theirs = {f"peer_{name}": value for name, value in small.items()}
    return {"case": case, "peer": "jaxnn at 1×", "ratio": ratio, "context": True, **large, **theirs}


def run() -> Iterator[Row]:
    source = os.environ.get("JAXNN_SCALING", "an4")
    train, dev = tasks.as_wav(f"{source}/train"), tasks.as_wav("librispeech/dev")
    if not (train and dev and (lexicon := corpus(f"{source}/lexicon.txt"))):
        return
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "recipe.toml").write_text(RECIPE)
        aligning, training = [], []
        command("align", next(dev.glob("[!.]*")), scratch / "warm")  # Fills the caches.
        for copies in 1, COPIES:
            out = scratch / "out"
            aligning.append(command("align", repeated(dev, scratch / f"d{copies}", copies), out))
            assert len(list(out.rglob("*.TextGrid"))) == copies * len(list(dev.rglob("*.wav")))
            shutil.rmtree(out)
        yield compare("Align 10 h", *aligning)
        for copies in 1, COPIES:
            speech, model = repeated(train, scratch / f"t{copies}", copies), scratch / "model"
            options = "--lexicon", lexicon, "--recipe", scratch / "recipe.toml"
            training.append(command("train", speech, model, *options))
            assert np.isfinite(
                *io.load_model(model).acoustic.scorer.scores([np.zeros((9, 40))])
            ).all()
        yield compare(f"Train on {COPIES} × {source}, one short epoch", *training)
