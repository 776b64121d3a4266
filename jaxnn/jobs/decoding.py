"""Decode a corpus into a folder, some minutes at a time."""

import warnings
from collections.abc import Sequence
from typing import Any

from jaxnn import asr, io
from jaxnn.asr import Model, Result
from jaxnn.asr.results import Progress, no_progress
from jaxnn.errors import InputError, some_of
from jaxnn.io.corpus import find_entries
from jaxnn.io.files import StrPath
from jaxnn.jobs.models import model_and_lexicon
from jaxnn.jobs.reading import Reading
from jaxnn.jobs.writing import Writer, output_folder
from jaxnn.language import LanguageModel, NGram


def decode(
    corpus: StrPath,
    out: StrPath,
    model: Model | StrPath | None = None,
    *,
    lexicon: StrPath | None = None,
    lm: StrPath | None = None,
    grammar: StrPath | None = None,
    rescore: StrPath | None = None,
    format: str = "text",
    tiers: Sequence[str] = (),
    channel: int | None = None,
    speaker_characters: int | None = None,
    allow_commands: bool = False,
    overwrite: bool = False,
    keep_spans: bool = True,
    on_progress: Progress = no_progress,
    **search: Any,
) -> list[Result]:
    """Decode a corpus, and write `text`, any times that `format` asks for and a report to `out`.

    `model` and `keep_spans` are as for `align`. `search` holds further options of `Recognizer`.
    """
    entries = find_entries(corpus, speaker_characters, allow_commands=allow_commands, tiers=tiers)
    reading = Reading(entries, False, channel, on_progress)
    if not reading.entries:
        raise InputError(f"{corpus}: holds no audio files")
    formats = {"text", format}
    folder = output_folder(out, formats, overwrite, corpus, reading, lexicon, lm, grammar)
    on_progress("Preparing the search", 0, 1)
    loaded, words = model_and_lexicon(model, lexicon)
    rescorer = io.read_language_model(rescore) if rescore else None
    language_model = _language_model(lm, grammar)
    recognizer = asr.Recognizer(loaded, language_model, words, rescorer=rescorer, **search)
    if missing := recognizer.unpronounced:
        message = f"words of the language model that the lexicon lacks: {some_of(missing)}"
        warnings.warn(message, stacklevel=2)
    on_progress("Preparing the search", 1, 1)
    with Writer(folder, reading, formats, keep_spans) as writer:
        for result in reading.process("Decoding", recognizer.recognize):
            writer.add(result)
        return writer.finish(recognizer.guessed)


def _language_model(lm: StrPath | None, grammar: StrPath | None) -> LanguageModel | None:
    if lm and grammar:
        raise InputError("give a language model or a grammar, not both")
    if grammar:
        return io.read_grammar(grammar)
    if not lm:
        return None
    found = io.read_language_model(lm)
    if not isinstance(found, NGram):
        raise InputError(f"{lm}: a neural language model cannot lead the search; use --rescore")
    return found
