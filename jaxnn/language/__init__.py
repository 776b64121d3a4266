"""Text, lexicons, n-gram and neural language models, and grammars."""

from jaxnn.language.grammar import phrase_grammar
from jaxnn.language.jsgf import jsgf_grammar
from jaxnn.language.kneser_ney import train_ngram
from jaxnn.language.model import LanguageModel
from jaxnn.language.ngram import UNKNOWN, NGram, word_loop

__all__ = [
    "UNKNOWN",
    "LanguageModel",
    "NGram",
    "jsgf_grammar",
    "phrase_grammar",
    "train_ngram",
    "word_loop",
]
