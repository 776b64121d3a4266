"""Align or decode a corpus into a folder, some minutes at a time."""

import warnings
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from jaxnn import asr, io
from jaxnn.asr import Model, Result, Utterance
from jaxnn.asr.results import Progress, no_progress
from jaxnn.errors import InputError, some_of
from jaxnn.io import kaldi
from jaxnn.io.corpus import find_entries
from jaxnn.io.files import StrPath
from jaxnn.jobs.outputs import OutputFolder
from jaxnn.jobs.reading import Reading
from jaxnn.jobs.writing import FORMATS, Writer
from jaxnn.language import LanguageModel, NGram
from jaxnn.language.lexicon import Lexicon


def align(
    corpus: StrPath,
    out: StrPath,
    model: Model | StrPath | None = None,
    *,
    lexicon: StrPath | None = None,
    text: str | None = None,
    format: str = "textgrid",
    plot: bool = False,
    channel: int | None = None,
    speaker_characters: int | None = None,
    allow_commands: bool = False,
    overwrite: bool = False,
    keep_spans: bool = True,
    on_progress: Progress = no_progress,
) -> list[Result]:
    """Align a corpus, or one audio file with `text`, and write the times and a report to `out`.

    The default model is the English one. Without `keep_spans`, the results that come back have no
    words or phones, which for hundreds of hours would fill the memory.
    """
    entries = find_entries(corpus, speaker_characters, allow_commands=allow_commands, text=text)
    reading = Reading(entries, True, channel, on_progress)
    folder = _folder(out, {format}, overwrite, corpus, reading, lexicon)
    aligner = asr.Aligner(*model_and_lexicon(model, lexicon))
    with Writer(folder, reading, {format}, keep_spans) as writer:
        for speech, report in reading.batches("Aligning"):
            shown = list(speech) if plot else []
            for at, result in enumerate(aligner.align(shown or speech, report)):
                draw = plot and result.status != "failed"
                writer.add(result, _drawing(aligner.model, shown[at], result) if draw else None)
        return writer.finish()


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
    entries = find_entries(corpus, speaker_characters, allow_commands=allow_commands)
    reading = Reading(entries, False, channel, on_progress)
    if not reading.entries:
        raise InputError(f"{corpus}: holds no audio files")
    formats = {"text", format}
    folder = _folder(out, formats, overwrite, corpus, reading, lexicon, lm, grammar)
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
        for speech, report in reading.batches("Decoding"):
            for result in recognizer.recognize(speech, report):
                writer.add(result)
        return writer.finish(recognizer.guessed)


def as_model(model: Model | StrPath | None) -> Model:
    """A model, the one in a file, or the English one."""
    if isinstance(model, Model):
        return model
    return io.load_model() if model is None else io.load_model(model)


def model_and_lexicon(
    model: Model | StrPath | None, lexicon: StrPath | None
) -> tuple[Model, Lexicon | None]:
    loaded = as_model(model)
    return loaded, io.read_lexicon(lexicon, loaded.phones) if lexicon else None


def _folder(
    out: StrPath,
    formats: Iterable[str],
    overwrite: bool,
    corpus: StrPath,
    reading: Reading,
    *others: StrPath | None,
) -> OutputFolder:
    if unknown := set(formats) - FORMATS.keys():
        raise InputError(f"there is no format {unknown.pop()!r}; there are {', '.join(FORMATS)}")
    inputs = [*filter(None, others), *(path for entry in reading.entries for path in entry.sources)]
    if Path(corpus, kaldi.RECORDINGS).exists():
        inputs.append(Path(corpus, "text"))
    names = [name for format in formats for name in FORMATS[format]]
    return OutputFolder(out, names, overwrite=overwrite, inputs=inputs)


def _drawing(model: Model, utterance: Utterance, result: Result) -> Callable[[float], bytes]:
    from jaxnn.jobs.plots import as_png  # Importing matplotlib is slow.

    return partial(as_png, model, utterance, result)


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
