"""How well a language model predicts a text."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxnn.errors import InputError
from jaxnn.language.model import Sentences
from jaxnn.language.ngram import START, NGram

if TYPE_CHECKING:  # An n-gram's perplexity needs no JAX.
    from jaxnn.language.neural import NeuralModel


class Perplexity(NamedTuple):
    perplexity: float
    sentences: int
    words: int
    unknown: int  # How many of the words the model lacks.


def perplexity(model: "NGram | NeuralModel", sentences: Sentences) -> Perplexity:
    """The perplexity over the words that the model knows and the end of each sentence.

    >>> from jaxnn.language import word_loop
    >>> result = perplexity(word_loop(["a", "b", "c"]), [["a", "x", "c"]])
    >>> round(result.perplexity, 3), result.words, result.unknown
    (4.0, 3, 1)
    """
    ngram = model if isinstance(model, NGram) else model.ngram
    tokens = ngram.encode(sentences)
    starts, unknown = tokens == START, tokens == ngram.unknown
    num_words = len(tokens) - 2 * int(starts.sum())
    if num_words == unknown.sum():
        raise InputError("the language model knows none of the text's words")
    mean = model.score_tokens(tokens)[~starts & ~unknown].mean(dtype=np.float64)
    with np.errstate(over="ignore"):
        return Perplexity(float(np.exp(-mean)), int(starts.sum()), num_words, int(unknown.sum()))
