from .evaluation import Perplexity, perplexity
from .grammar import jsgf_grammar, phrase_grammar
from .lexicon import Lexicon
from .model import LanguageModel
from .neural import NeuralModel, train_neural
from .neural.network import NeuralRecipe
from .ngram import UNKNOWN, NGram, train_ngram, word_loop

__all__ = [
    "UNKNOWN",
    "LanguageModel",
    "Lexicon",
    "NGram",
    "NeuralModel",
    "NeuralRecipe",
    "Perplexity",
    "jsgf_grammar",
    "perplexity",
    "phrase_grammar",
    "train_neural",
    "train_ngram",
    "word_loop",
]
