"""Language models of either kind on disk, and the text that trains and tests them."""

import functools
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from jaxnn.errors import InputError
from jaxnn.io.arpa import read_arpa, write_arpa
from jaxnn.io.files import StrPath, blaming, check_writable, open_text, read_text
from jaxnn.language import UNKNOWN, Lexicon, NGram
from jaxnn.language.text import fold, is_turkish, segmented, strip, words_of

if TYPE_CHECKING:  # The neural model is imported late, since an n-gram needs no JAX.
    from jaxnn.language import NeuralModel

MAX_CHARACTERS = 1_000_000_000  # Of a text to train on.


def read_sentences(
    path: StrPath, verbatim: Container[str] = (UNKNOWN,), lexicon: Lexicon | None = None
) -> list[str]:
    """The `sentences_of` a text file, which must have some."""
    if found := sentences_of(read_text(path, limit=MAX_CHARACTERS), verbatim, lexicon):
        return found
    raise InputError(f"{path}: it holds no words")


def sentences_of(
    text: str, verbatim: Container[str] = (UNKNOWN,), lexicon: Lexicon | None = None
) -> list[str]:
    """Each line that has any words: folded, without punctuation round them and without tags.

    The words in `verbatim` stay, even if they have punctuation or are tags. A script without spaces
    is split into the words of `lexicon`, or else into characters.
    """
    turkish, tokens_of = is_turkish(text), lexicon.tokens_of if lexicon else segmented

    @functools.cache
    def word(token: str) -> str:
        token = fold(token, turkish)
        for form in (token, strip(token)):
            if form in verbatim:
                return form
        return " ".join(words_of(token))

    sentences = (" ".join(filter(None, map(word, tokens_of(line)))) for line in text.splitlines())
    return list(filter(None, sentences))


def read_language_model(path: StrPath) -> "NGram | NeuralModel":
    """Read an ARPA file or a neural model, told apart by their content."""
    with blaming(path), Path(path).open("rb") as file:
        head = file.read(9)
    if head.startswith(b"mmap lm"):
        raise InputError(f"{path}: KenLM's binary format cannot be read; use the ARPA file")
    if head.startswith((b"blmt", b"Qblmt")):
        raise InputError(f"{path}: IRSTLM's binary format cannot be read; use an ARPA file")
    if head[6:] != b"\0\0{":  # A safetensors file starts with a 64-bit length and then JSON.
        return read_arpa(path)
    from jaxnn.io import neural_lm

    return neural_lm.read(path)


def check_replaceable(path: StrPath) -> None:
    """Fail now if `path` cannot be written, or holds a file that is no language model."""
    check_writable(path)
    if not Path(path).exists() or not Path(path).stat().st_size:
        return
    with suppress(InputError), open_text(path) as file:
        if "\\1-grams:" in file.read(1_000_000):
            return
    from jaxnn.io import neural_lm

    if not neural_lm.FORMAT.matches(path):
        raise InputError(f"{path}: exists and is not a language model, so it was kept")


def write_language_model(path: StrPath, model: "NGram | NeuralModel") -> None:
    """Write an n-gram as ARPA, or a neural model as one safetensors file."""
    if isinstance(model, NGram):
        write_arpa(path, model)
    else:
        from jaxnn.io import neural_lm

        neural_lm.write(path, model)
