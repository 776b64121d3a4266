from .arpa import read_arpa, write_arpa
from .audio import read_audio
from .checkpoints import load_checkpoint, save_checkpoint
from .corpus import read_corpus
from .encoders import load_encoder
from .english import load_english_large
from .grammars import read_grammar
from .keywords import read_keywords
from .language_models import read_language_model, write_language_model
from .lattices import read_lattice, write_lattice
from .lexicon import read_lexicon
from .matrices import read_features, read_labels
from .model import load_hybrid, load_model, save_hybrid, save_model
from .recipes import read_recipe
from .wav2vec2 import load_wav2vec2, load_wav2vec2_network
from .whisper import load_whisper
from .workspace import Workspace

__all__ = [
    "Workspace",
    "load_checkpoint",
    "load_encoder",
    "load_english_large",
    "load_hybrid",
    "load_model",
    "load_wav2vec2",
    "load_wav2vec2_network",
    "load_whisper",
    "read_arpa",
    "read_audio",
    "read_corpus",
    "read_features",
    "read_grammar",
    "read_keywords",
    "read_labels",
    "read_language_model",
    "read_lattice",
    "read_lexicon",
    "read_recipe",
    "save_checkpoint",
    "save_hybrid",
    "save_model",
    "write_arpa",
    "write_language_model",
    "write_lattice",
]
