"""Decode a corpus into a folder, some minutes at a time."""

import warnings
from collections.abc import Sequence
from typing import Any

from jaxnn import asr, io
from jaxnn.asr import Model, Result
from jaxnn.asr.decode.whisper_search import ENGLISH
from jaxnn.asr.results import Progress, no_progress
from jaxnn.errors import InputError, some_of
from jaxnn.io.corpus import find_entries
from jaxnn.io.files import StrPath
from jaxnn.io.whisper import DEFAULT_WHISPER
from jaxnn.jobs.models import ENGLISH_MODEL, model_and_lexicon, named_model
from jaxnn.jobs.reading import Reading
from jaxnn.jobs.writing import LATTICE, Writer, output_folder
from jaxnn.language import LanguageModel, NGram
from jaxnn.pretrained.whisper_weights import Whisper


def decode(
    corpus: StrPath,
    out: StrPath,
    model: Model | Whisper | StrPath | None = None,
    *,
    language: str | None = None,
    terms: Sequence[str] = (),
    aligner: Model | StrPath | None = None,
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

    With no `model` it uses Whisper, which it may download, or else the English model if an option
    needs that. `language` is for Whisper or MMS. `terms` and `aligner`, the model that times that
    language's words, are for Whisper. `search` holds further options of `Recognizer`.
    `keep_spans` is as for `align`.
    """
    entries = find_entries(corpus, speaker_characters, allow_commands=allow_commands, tiers=tiers)
    reading = Reading.of_audio(corpus, entries, channel, on_progress)
    formats = {"text", format}
    folder = output_folder(out, formats, overwrite, corpus, reading, lexicon, lm, grammar, rescore)
    searching: dict[str, Any] = {"lm": lm, "grammar": grammar, "rescore": rescore, **search}
    name = default_model(format, lexicon=lexicon, **searching) if model is None else model
    try:
        loaded = named_model(name, on_progress, language)
    except InputError as error:
        if model is None and name == DEFAULT_WHISPER:
            raise InputError(f"{error}. Or use --model english, which needs no download") from error
        raise
    on_progress("Preparing the search", 0, 1)
    recognizer: asr.Recognizer | asr.Transcriber
    guessed: Sequence[tuple[str, str]]
    if isinstance(loaded, Whisper):
        if format == LATTICE:
            raise InputError("Whisper gives no lattice; try --model english")
        refuse("cannot be used with Whisper; try --model english", **searching)
        recognizer, guessed = make_transcriber(loaded, language, terms, aligner, lexicon), ()
    else:
        refuse("can be used only with Whisper", terms=terms, aligner=aligner)
        searching |= {"lattices": True} if format == LATTICE else {}
        recognizer = make_recognizer(loaded, lexicon, **searching)
        guessed = recognizer.guessed
    del loaded  # A transcriber keeps a smaller copy of the weights.
    on_progress("Preparing the search", 1, 1)
    with Writer(folder, reading, formats, keep_spans) as writer:
        for result in reading.process("Decoding", recognizer.recognize):
            writer.add(result)
        return writer.finish(guessed)


def default_model(format: str = "text", **search: object) -> str:
    """Whisper, unless an option is set that steers a search through a lexicon, or needs one."""
    searches = format == LATTICE or any(one is not None for one in search.values())
    return ENGLISH_MODEL if searches else DEFAULT_WHISPER


def refuse(why: str, **options: object) -> None:
    if given := [f"--{name.replace('_', '-')}" for name, value in options.items() if value]:
        raise InputError(f"{' and '.join(given)} {why}")


def make_transcriber(
    model: Whisper,
    language: str | None,
    terms: Sequence[str],
    aligner: Model | StrPath | None,
    lexicon: StrPath | None,
) -> asr.Transcriber:
    if aligner is not None and language is None:
        raise InputError("--aligner needs --language, to say which language it aligns")
    aligners = {}
    if aligner is not None or language in (None, ENGLISH):
        aligners[language or ENGLISH] = asr.Aligner(*model_and_lexicon(aligner, lexicon))
    elif lexicon:
        raise InputError("a lexicon is for the aligner, so name one with --aligner")
    return asr.Transcriber(model, aligners, language=language, terms=terms)


def make_recognizer(
    model: Model,
    lexicon: StrPath | None,
    lm: StrPath | None,
    grammar: StrPath | None,
    rescore: StrPath | None,
    **search: Any,
) -> asr.Recognizer:
    model, words = model_and_lexicon(model, lexicon)
    rescorer = io.read_language_model(rescore) if rescore else None
    language_model = _language_model(lm, grammar)
    recognizer = asr.Recognizer(model, language_model, words, rescorer=rescorer, **search)
    if missing := recognizer.unpronounced:
        message = f"words of the language model that the lexicon lacks: {some_of(missing)}"
        warnings.warn(message, stacklevel=3)
    return recognizer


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
