"""Back-off n-gram models, and their estimation."""

from jaxnn.language.ngram.kneser_ney import train_ngram
from jaxnn.language.ngram.model import NGram, word_loop
from jaxnn.language.ngram.tokens import END, FIRST_WORD, START, UNKNOWN

__all__ = ["END", "FIRST_WORD", "START", "UNKNOWN", "NGram", "train_ngram", "word_loop"]
