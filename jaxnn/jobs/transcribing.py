"""Align or decode a corpus into a folder."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from jaxnn import asr, io
from jaxnn.asr import Model, Result
from jaxnn.asr.utterance import Progress, no_progress
from jaxnn.errors import InputError, some_of
from jaxnn.io import timings
from jaxnn.io.corpus import find_entries
from jaxnn.io.files import StrPath
from jaxnn.jobs.outputs import OutputFolder
from jaxnn.jobs.reading import readable
from jaxnn.language import LanguageModel, NGram
from jaxnn.language.lexicon import Lexicon

_Own = dict[str, Callable[[Result], bytes]]
_Shared = dict[str, Callable[[Sequence[Result]], bytes]]
_FORMATS: dict[str, tuple[_Own, _Shared]] = {
    "text": ({}, {"text": lambda results: timings.as_text(results).encode()}),
    "textgrid": ({".TextGrid": lambda result: timings.as_textgrid(result).encode()}, {}),
    "json": ({".json": lambda result: timings.as_json(result).encode()}, {}),
    "ctm": (
        {},
        {
            "words.ctm": lambda rs: timings.as_ctm((r.id, r.words) for r in rs).encode(),
            "phones.ctm": lambda rs: timings.as_ctm((r.id, r.phones) for r in rs).encode(),
        },
    ),
}


def align(
    corpus: StrPath,
    out: StrPath,
    model: Model | StrPath,
    *,
    lexicon: StrPath | None = None,
    text: str | None = None,
    format: str = "textgrid",
    channel: int | None = None,
    speaker_characters: int | None = None,
    overwrite: bool = False,
    on_progress: Progress = no_progress,
) -> list[Result]:
    """Align a corpus, or one audio file with `text`, and write the times and a report to `out`."""
    own, shared = _format(format)
    entries = find_entries(corpus, speaker_characters)
    if text is not None:
        if len(entries) > 1:
            raise InputError(f"{corpus}: --text needs one audio file, and this is a corpus")
        entries = [entries[0]._replace(transcript=text)]
    folder = OutputFolder(out, overwrite=overwrite)
    aligner = asr.Aligner(*_model_and_lexicon(model, lexicon))
    failures: list[Result] = []
    speech = readable(entries, failures, with_text=True, channel=channel, on_progress=on_progress)
    return folder.write(aligner.align(speech, on_progress) + failures, own, shared)


def decode(
    corpus: StrPath,
    out: StrPath,
    model: Model | StrPath,
    *,
    lexicon: StrPath | None = None,
    lm: StrPath | None = None,
    grammar: StrPath | None = None,
    rescore: StrPath | None = None,
    format: str = "text",
    channel: int | None = None,
    speaker_characters: int | None = None,
    overwrite: bool = False,
    on_progress: Progress = no_progress,
    **search: Any,
) -> list[Result]:
    """Decode a corpus, and write `text`, any times that `format` asks for and a report to `out`.

    `search` holds further options of `Recognizer`.
    """
    own, shared = _format(format)
    entries = [entry for entry in find_entries(corpus, speaker_characters) if entry.audio]
    if not entries:
        raise InputError(f"{corpus}: holds no audio files")
    folder = OutputFolder(out, overwrite=overwrite)
    on_progress("Preparing the search", 0, 1)
    loaded, words = _model_and_lexicon(model, lexicon)
    rescorer = io.read_language_model(rescore) if rescore else None
    language_model = _language_model(lm, grammar)
    recognizer = asr.Recognizer(loaded, language_model, words, rescorer=rescorer, **search)
    if missing := recognizer.unpronounced:
        message = f"words of the language model that the lexicon lacks: {some_of(missing)}"
        warnings.warn(message, stacklevel=2)
    on_progress("Preparing the search", 1, 1)
    failures: list[Result] = []
    speech = readable(entries, failures, with_text=False, channel=channel, on_progress=on_progress)
    results = recognizer.recognize(speech, on_progress) + failures
    return folder.write(results, own, _FORMATS["text"][1] | shared)


def _format(name: str) -> tuple[_Own, _Shared]:
    if name not in _FORMATS:
        raise InputError(f"there is no format {name!r}; there are {', '.join(_FORMATS)}")
    return _FORMATS[name]


def _model_and_lexicon(
    model: Model | StrPath, lexicon: StrPath | None
) -> tuple[Model, Lexicon | None]:
    model = model if isinstance(model, Model) else io.load_model(model)
    return model, io.read_lexicon(lexicon, model.phones) if lexicon else None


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
