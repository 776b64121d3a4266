"""The larger English model in the package, whose encoder is a download."""

from dataclasses import replace

from jaxnn.asr.model import Model
from jaxnn.io.hub import Progress
from jaxnn.io.model import ENGLISH, load_model

ENGLISH_LARGE = ENGLISH.with_name("english-large.model")


def load_english_large(on_progress: Progress | None = None) -> Model:
    """A network on Whisper's encoder, with the lexicon, n-gram and refiner of the small model."""
    small, large = load_model(), load_model(ENGLISH_LARGE, on_progress=on_progress)
    return replace(
        large, lexicon=small.lexicon, language_model=small.language_model, refiner=small.refiner
    )
