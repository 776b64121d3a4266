"""Training a language model on a text file, and measuring one on another."""

from __future__ import annotations  # Naming the neural model must not import JAX.

import functools
from collections.abc import Callable, Sequence

from jaxnn import language
from jaxnn.errors import InputError
from jaxnn.io.files import StrPath
from jaxnn.io.language_models import (
    check_replaceable,
    read_language_model,
    read_sentences,
    sentences_of,
    write_language_model,
)
from jaxnn.io.lexicon import read_lexicon
from jaxnn.language import UNKNOWN, Lexicon, NGram, Perplexity


def train(
    text: StrPath,
    out: StrPath,
    *,
    transcripts: StrPath | None = None,
    tiers: Sequence[str] = (),
    lexicon: StrPath | None = None,
    order: int = 3,
    min_count: int | Sequence[int] = 1,
    max_words: int | None = None,
    neural: language.NeuralRecipe | None = None,
    seed: int = 0,
    on_progress: Callable[[str, int, int], None] = lambda stage, done, total: None,
) -> NGram | language.NeuralModel:
    """Train on `text`, one sentence a line, and write the model to `out`.

    The model is an n-gram (see `train_ngram`), mixed with a network if `neural` gives a recipe.
    `transcripts` is a corpus whose text is added, from its `tiers` if it has any. A script without
    spaces is split into the words of `lexicon`, or else into characters.
    """
    if tiers and transcripts is None:
        raise InputError("--tier needs --transcripts")
    words = read_lexicon(lexicon) if lexicon else None
    sentences = read_sentences(text, lexicon=words)
    if transcripts is not None:
        sentences += sentences_of(_text_of(transcripts, tiers), lexicon=words)
    check_replaceable(out)
    estimate = functools.partial(
        language.train_ngram, order=order, min_count=min_count, max_words=max_words
    )
    model: NGram | language.NeuralModel
    if neural is None:
        on_progress("Counting n-grams", 0, 1)
        model = estimate(sentences)
        on_progress("Counting n-grams", 1, 1)
    else:
        report = functools.partial(on_progress, "Training the network")
        model = language.train_neural(
            sentences, neural, estimate=estimate, seed=seed, on_progress=report
        )
    on_progress("Writing the model", 0, 1)
    write_language_model(out, model)
    on_progress("Writing the model", 1, 1)
    return model


def _text_of(corpus: StrPath, tiers: Sequence[str]) -> str:
    from jaxnn.io.corpus import find_entries  # It imports the readers of audio, which is slow.

    entries = [one for one in find_entries(corpus, tiers=tiers) if one.has_transcript]
    if not entries:
        raise InputError(f"{corpus}: holds no transcripts")
    return "\n".join(one.text() for one in entries)


def perplexity(lm: StrPath, text: StrPath) -> Perplexity:
    """The perplexity of the ARPA file or neural model `lm` on `text`, one sentence a line."""
    model = read_language_model(lm)
    words = Lexicon(dict.fromkeys(model.words, ()), {}, frozenset())  # Only to split text by.
    sentences = read_sentences(text, {UNKNOWN, *model.words}, words)
    try:
        return language.perplexity(model, sentences)
    except InputError as error:
        raise InputError(f"{text}: {error}") from error
