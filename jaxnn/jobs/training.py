"""Train a model file from a corpus."""

from collections.abc import Iterator
from pathlib import Path

from jaxnn import asr, io
from jaxnn.asr import Recipe, Result, Training, Utterance
from jaxnn.asr.training import nothing_usable
from jaxnn.asr.utterance import Progress, no_progress
from jaxnn.errors import InputError
from jaxnn.io.corpus import find_entries
from jaxnn.io.files import StrPath, check_writable
from jaxnn.io.model import is_model
from jaxnn.jobs.reading import readable


def train(
    corpus: StrPath,
    model: StrPath,
    *,
    lexicon: StrPath | None = None,
    recipe: Recipe | StrPath = "default",
    seed: int = 0,
    channel: int | None = None,
    speaker_characters: int | None = None,
    on_progress: Progress = no_progress,
) -> Training:
    """Train on a corpus and write the model. It replaces an earlier model, but no other file."""
    entries = find_entries(corpus, speaker_characters)
    words = io.read_lexicon(lexicon) if lexicon else None
    recipe = recipe if isinstance(recipe, Recipe) else io.read_recipe(recipe)
    if Path(model).exists() and Path(model).stat().st_size and not is_model(model):
        raise InputError(f"{model}: exists and is not a jaxnn model, so it was kept")
    check_writable(model)
    failures: list[Result] = []

    def speech() -> Iterator[Utterance]:
        yield from readable(
            entries, failures, with_text=True, channel=channel, on_progress=on_progress
        )
        if len(failures) == len(entries):
            raise nothing_usable(failures)

    training = asr.train(speech(), words, recipe=recipe, seed=seed, on_progress=on_progress)
    io.save_model(model, training.model)
    return training._replace(left_out=sorted(training.left_out + failures))
