"""The model that `--model` names."""

from jaxnn import io
from jaxnn.asr import Model
from jaxnn.io.files import StrPath
from jaxnn.language.lexicon import Lexicon


def as_model(model: Model | StrPath | None) -> Model:
    """A model, the one in a file, or the English one."""
    if isinstance(model, Model):
        return model
    return io.load_model() if model is None else io.load_model(model)


def model_and_lexicon(
    model: Model | StrPath | None, lexicon: StrPath | None
) -> tuple[Model, Lexicon | None]:
    loaded = as_model(model)
    return loaded, io.read_lexicon(lexicon, loaded.phones) if lexicon else None
