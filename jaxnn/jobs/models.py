"""The model that `--model` names: `english`, `english-large`, a file, a folder or a hub id."""

from pathlib import Path

from jaxnn import io
from jaxnn.asr import Model
from jaxnn.asr.results import Progress, no_progress
from jaxnn.errors import InputError
from jaxnn.io.files import StrPath
from jaxnn.io.hub import is_hub_id, open_pretrained
from jaxnn.language.lexicon import Lexicon
from jaxnn.pretrained.whisper_weights import Whisper

ENGLISH_MODEL, ENGLISH_LARGE_MODEL = "english", "english-large"  # Those in the package.


def named_model(
    model: Model | Whisper | StrPath | None,
    on_progress: Progress = no_progress,
    language: str | None = None,
) -> Model | Whisper:
    """A model of any kind, by default the English one. A hub id or an encoder may be downloaded.

    `language` chooses the adapter of an MMS model. Whisper is told it later, and others have none.
    """
    if isinstance(model, Model | Whisper):
        found = model
    elif model is None or model == ENGLISH_MODEL:
        found = io.load_model()
    elif model == ENGLISH_LARGE_MODEL:
        found = io.load_english_large(on_progress)
    elif not (is_hub_id(model) or Path(model, "config.json").is_file()):
        found = io.load_model(model, on_progress=on_progress)
    else:
        files = open_pretrained(model, ["whisper", "wav2vec2"], on_progress)
        files.tensors()  # The long download, here so that it shows in `on_progress`.
        if files.config["model_type"] == "wav2vec2":
            return io.load_wav2vec2(model, language)
        found = io.load_whisper(model)
    if language and not isinstance(found, Whisper):
        raise InputError("--language can be used only with Whisper or an MMS model")
    return found


def as_model(
    model: Model | StrPath | None, on_progress: Progress = no_progress, language: str | None = None
) -> Model:
    """`named_model`, for a job that needs scores for each frame."""
    found = named_model(model, on_progress, language)
    if isinstance(found, Whisper):
        raise InputError(
            "Whisper writes text and scores no frames, so it can only decode: name another model"
        )
    return found


def model_and_lexicon(
    model: Model | StrPath | None,
    lexicon: StrPath | None,
    on_progress: Progress = no_progress,
    language: str | None = None,
) -> tuple[Model, Lexicon | None]:
    loaded = as_model(model, on_progress, language)
    return loaded, io.read_lexicon(lexicon, loaded.phones) if lexicon else None
