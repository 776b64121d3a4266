"""Language models of either kind on disk, and the text that trains and tests them."""

import functools
import zlib
from collections.abc import Container
from itertools import chain
from pathlib import Path

import jax
import numpy as np
import safetensors
import safetensors.numpy

from jaxnn.errors import InputError
from jaxnn.io import checkpoints
from jaxnn.io.arpa import read_arpa, write_arpa
from jaxnn.io.files import StrPath, blaming, read_text, replacing
from jaxnn.language import UNKNOWN, NeuralModel, NeuralRecipe, NGram
from jaxnn.language.text import fold, strip, words_of
from jaxnn.language.word_network import initial_weights

# The one metadata entry, since several would be written in any order: a version and a checksum.
_FORMAT = "jaxnn-neural-language-model"
_VERSION = "1"


def read_sentences(path: StrPath, verbatim: Container[str] = (UNKNOWN,)) -> list[list[str]]:
    """The folded words of each line that has any, without punctuation round them and tags.

    The words in `verbatim` stay, even if they have punctuation or are tags.
    """

    @functools.cache  # Also keeps one copy of each word in memory.
    def words(token: str) -> list[str]:
        for form in (fold(token), strip(fold(token))):
            if form in verbatim:
                return [form]
        return words_of(token)

    lines = read_text(path).splitlines()
    sentences = (list(chain.from_iterable(map(words, line.split()))) for line in lines)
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
    try:
        with safetensors.safe_open(path, "numpy") as stored:
            names = stored.keys()
            return _assemble(stored.metadata() or {}, {n: stored.get_tensor(n) for n in names})
    except (safetensors.SafetensorError, TypeError) as error:
        raise InputError(f"{path}: damaged ({error})") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def write_language_model(path: StrPath, model: NGram | NeuralModel) -> None:
    """Write an n-gram as ARPA, or a neural model as one safetensors file."""
    if isinstance(model, NGram):
        write_arpa(path, model)
        return
    arrays = {f"ngram/{name}": array for name, array in model.ngram.to_arrays().items()}
    arrays |= checkpoints.to_arrays(model.weights, "network/") | {"shares": model.shares}
    content = safetensors.numpy.save(arrays, {_FORMAT: f"{_VERSION} {_checksum(arrays)}"})
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def _checksum(arrays: dict[str, np.ndarray]) -> str:
    return "".join(f"{zlib.crc32(arrays[name].tobytes()):08x}" for name in sorted(arrays))


def _assemble(metadata: dict[str, str], arrays: dict[str, np.ndarray]) -> NeuralModel:
    if _FORMAT not in metadata:
        raise InputError("not a language model")
    version, _, checksum = metadata[_FORMAT].partition(" ")
    if version != _VERSION:
        raise InputError(
            f"its version is {version}, but this release reads {_VERSION}: upgrade jaxnn"
        )
    if checksum != _checksum(arrays):
        raise InputError("damaged: its checksum is wrong")
    try:
        num_tokens, embedding = arrays["network/embeddings"].shape
        inputs, hidden = arrays["network/layers/0/weights"].shape
        recipe = NeuralRecipe(inputs // embedding, embedding, hidden)
        shares = arrays["shares"]
        template = jax.eval_shape(lambda: initial_weights(jax.random.key(0), num_tokens, recipe))
    except (KeyError, ValueError, ArithmeticError) as error:
        raise InputError("damaged: the network's arrays are missing or misshapen") from error
    ngram = {n.removeprefix("ngram/"): a for n, a in arrays.items() if n.startswith("ngram/")}
    weights = checkpoints.from_arrays(arrays, template, "network/")
    return NeuralModel(NGram.from_arrays(ngram), weights, shares)
