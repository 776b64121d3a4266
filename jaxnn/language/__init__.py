"""Text, lexicons, n-gram and neural language models, and grammars."""

from jaxnn.language.evaluation import Perplexity, perplexity
from jaxnn.language.grammar import jsgf_grammar, phrase_grammar
from jaxnn.language.lexicon import Lexicon
from jaxnn.language.model import LanguageModel
from jaxnn.language.neural import NeuralModel, train_neural
from jaxnn.language.neural.network import NeuralRecipe
from jaxnn.language.ngram import UNKNOWN, NGram, train_ngram, word_loop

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
