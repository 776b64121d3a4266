"""Language models of either kind on disk, and the text that trains and tests them."""

import functools
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

import jax

from jaxnn.errors import InputError
from jaxnn.io import checkpoints
from jaxnn.io.arpa import read_arpa, write_arpa
from jaxnn.io.files import StrPath, blaming, check_writable, open_text, read_text
from jaxnn.io.tensors import Format
from jaxnn.language import UNKNOWN, NeuralModel, NeuralRecipe, NGram
from jaxnn.language.neural.network import initial_weights
from jaxnn.language.text import fold, strip, tokens_of, words_of

MAX_CHARACTERS = 1_000_000_000  # Of a text to train on.

_NEURAL = Format("neural language model", version=1)


def read_sentences(path: StrPath, verbatim: Container[str] = (UNKNOWN,)) -> list[str]:
    """Each line that has any words: folded, without punctuation round them and without tags.

    The words in `verbatim` stay, even if they have punctuation or are tags.
    """

    @functools.cache
    def word(token: str) -> str:
        for form in (fold(token), strip(fold(token))):
            if form in verbatim:
                return form
        return " ".join(words_of(token))

    lines = read_text(path, limit=MAX_CHARACTERS).splitlines()
    sentences = (" ".join(filter(None, map(word, tokens_of(line)))) for line in lines)
    if found := [sentence for sentence in sentences if sentence]:
        return found
    raise InputError(f"{path}: it holds no words")


def read_language_model(path: StrPath) -> NGram | NeuralModel:
    """Read an ARPA file or a neural model, told apart by their content."""
    with blaming(path), Path(path).open("rb") as file:
        head = file.read(9)
    if head.startswith(b"mmap lm"):
        raise InputError(f"{path}: KenLM's binary format cannot be read; use the ARPA file")
    if head[6:] != b"\0\0{":  # A safetensors file starts with a 64-bit length and then JSON.
        return read_arpa(path)
    with _NEURAL.reading(path) as stored:
        arrays = stored.arrays
        num_tokens, embedding = arrays["network/embeddings"].shape
        inputs, hidden = arrays["network/layers/0/weights"].shape
        recipe = NeuralRecipe(inputs // embedding, embedding, hidden)
        template = jax.eval_shape(lambda: initial_weights(jax.random.key(0), num_tokens, recipe))
        weights = checkpoints.from_arrays(arrays, template, "network/")
        return NeuralModel(NGram.from_arrays(stored.under("ngram/")), weights, arrays["shares"])


def check_replaceable(path: StrPath) -> None:
    """Fail before long work unless a model can go to `path` and cost no other kind of file."""
    check_writable(path)
    if not Path(path).exists() or not Path(path).stat().st_size or _NEURAL.matches(path):
        return
    with suppress(InputError), open_text(path) as file:
        if "\\1-grams:" in file.read(1_000_000):
            return
    raise InputError(f"{path}: exists and is not a language model, so it was kept")


def write_language_model(path: StrPath, model: NGram | NeuralModel) -> None:
    """Write an n-gram as ARPA, or a neural model as one safetensors file."""
    if isinstance(model, NGram):
        write_arpa(path, model)
        return
    parts = {"ngram": model.ngram.to_arrays(), "network": model.weights, "shares": model.shares}
    _NEURAL.write(path, checkpoints.to_arrays(parts))
