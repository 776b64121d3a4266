"""Every file format. Writers replace a file only once the new one is whole."""

from jaxnn.io.arpa import read_arpa, write_arpa
from jaxnn.io.audio import read_audio
from jaxnn.io.checkpoints import load_checkpoint, save_checkpoint
from jaxnn.io.corpus import read_corpus
from jaxnn.io.grammars import read_grammar
from jaxnn.io.language_models import read_language_model, write_language_model
from jaxnn.io.lexicon import read_lexicon
from jaxnn.io.matrices import read_features, read_labels
from jaxnn.io.model import load_hybrid, load_model, save_hybrid, save_model
from jaxnn.io.recipes import read_recipe
from jaxnn.io.workspace import Workspace

__all__ = [
    "Workspace",
    "load_checkpoint",
    "load_hybrid",
    "load_model",
    "read_arpa",
    "read_audio",
    "read_corpus",
    "read_features",
    "read_grammar",
    "read_labels",
    "read_language_model",
    "read_lexicon",
    "read_recipe",
    "save_checkpoint",
    "save_hybrid",
    "save_model",
    "write_arpa",
    "write_language_model",
]
