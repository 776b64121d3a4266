"""The model that `--model` names: `english`, a file, a folder or a hub id."""

from pathlib import Path

from jaxnn import io
from jaxnn.asr import Model
from jaxnn.asr.results import Progress, no_progress
from jaxnn.errors import InputError
from jaxnn.io.files import StrPath
from jaxnn.io.hub import is_hub_id, open_pretrained
from jaxnn.language.lexicon import Lexicon
from jaxnn.pretrained.whisper_weights import Whisper

ENGLISH_MODEL = "english"  # The one in the package.


def named_model(
    model: Model | Whisper | StrPath | None, on_progress: Progress = no_progress
) -> Model | Whisper:
    """A model of any kind, by default the English one. Only a hub id can use the network."""
    if isinstance(model, Model | Whisper):
        return model
    if model is None or model == ENGLISH_MODEL:
        return io.load_model()
    if not (is_hub_id(model) or Path(model, "config.json").is_file()):
        return io.load_model(model)
    loaders = {"whisper": io.load_whisper}
    files = open_pretrained(model, loaders, on_progress)
    files.tensors()  # The long download, here so that it shows in `on_progress`.
    return loaders[files.config["model_type"]](model)


def as_model(model: Model | StrPath | None, on_progress: Progress = no_progress) -> Model:
    """`named_model`, for a job that needs scores for each frame."""
    found = named_model(model, on_progress)
    if isinstance(found, Whisper):
        raise InputError(
            "Whisper writes text and scores no frames, so it can only decode: name another model"
        )
    return found


def model_and_lexicon(
    model: Model | StrPath | None, lexicon: StrPath | None, on_progress: Progress = no_progress
) -> tuple[Model, Lexicon | None]:
    loaded = as_model(model, on_progress)
    return loaded, io.read_lexicon(lexicon, loaded.phones) if lexicon else None
