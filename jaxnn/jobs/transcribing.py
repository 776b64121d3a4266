"""Align or decode a corpus into a folder."""

import warnings
from typing import Any

from jaxnn import asr, io
from jaxnn.asr import Model, Result
from jaxnn.asr.utterance import Progress, no_progress
from jaxnn.errors import InputError, some_of
from jaxnn.io import audio, timings
from jaxnn.io.corpus import Entry, find_entries
from jaxnn.io.files import StrPath
from jaxnn.jobs.outputs import OutputFolder
from jaxnn.jobs.reading import Reading
from jaxnn.language import LanguageModel, NGram
from jaxnn.language.lexicon import Lexicon

# Each format, with the files that all utterances share.
_FORMATS = {"text": ["text"], "textgrid": [], "ctm": ["words.ctm", "phones.ctm"], "json": []}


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
    _check_format(format)
    entries = find_entries(corpus, speaker_characters)
    if text is not None:
        if len(entries) > 1:
            raise InputError(f"{corpus}: --text needs one audio file, and this is a corpus")
        entries = [entries[0]._replace(transcript=text)]
    folder = OutputFolder(out, _FORMATS[format], overwrite=overwrite)
    aligner = asr.Aligner(*_model_and_lexicon(model, lexicon))
    speech = Reading(entries, True, channel, on_progress)
    return _write(folder, aligner.align(speech, on_progress) + speech.failures, {format})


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
    _check_format(format)
    entries = find_entries(corpus, speaker_characters)
    if not any(entry.audio for entry in entries):
        raise InputError(f"{corpus}: holds no audio files")
    folder = OutputFolder(out, ["text", *_FORMATS[format]], overwrite=overwrite)
    on_progress("Preparing the search", 0, 1)
    loaded, words = _model_and_lexicon(model, lexicon)
    rescorer = io.read_language_model(rescore) if rescore else None
    language_model = _language_model(lm, grammar)
    recognizer = asr.Recognizer(loaded, language_model, words, rescorer=rescorer, **search)
    if missing := recognizer.unpronounced:
        message = f"words of the language model that the lexicon lacks: {some_of(missing)}"
        warnings.warn(message, stacklevel=2)
    on_progress("Preparing the search", 1, 1)
    long = {entry for entry in entries if entry.audio and audio.is_long(entry.audio)}
    speech = Reading([entry for entry in entries if entry not in long], False, channel, on_progress)
    results = recognizer.recognize(speech, on_progress) + speech.failures
    for done, entry in enumerate(long, 1):
        results.append(_decode_long(recognizer, entry, channel))
        on_progress("Decoding long files", done, len(long))
    return _write(folder, results, {"text", format})


def _decode_long(recognizer: asr.Recognizer, entry: Entry, channel: int | None) -> Result:
    assert entry.audio
    parts = audio.read_in_parts(entry.audio, channel)
    try:
        return recognizer.recognize_in_parts(asr.Utterance(*part, id=entry.id) for part in parts)
    except InputError as error:
        return Result.failure(entry.id, error)


def _check_format(name: str) -> None:
    if name not in _FORMATS:
        raise InputError(f"there is no format {name!r}; there are {', '.join(_FORMATS)}")


def _write(folder: OutputFolder, results: list[Result], formats: set[str]) -> list[Result]:
    """Write the results and their report. One whose own file cannot be written has failed."""
    outcomes = {result.id: result for result in sorted(results)}
    usable = [result for result in outcomes.values() if result.status != "failed"]
    try:
        for result in usable:
            try:
                if "textgrid" in formats:
                    folder.put(f"{result.id}.TextGrid", timings.as_textgrid(result))
                if "json" in formats:
                    # The report has that name, so an utterance called "report" gets another.
                    name = "report.utterance" if result.id.lower() == "report" else result.id
                    folder.put(f"{name}.json", timings.as_json(result))
            except InputError as error:
                outcomes[result.id] = Result.failure(result.id, error)
        if usable and "text" in formats:
            folder.put("text", timings.as_text(usable))
        if usable and "ctm" in formats:
            folder.put("words.ctm", timings.as_ctm((one.id, one.words) for one in usable))
            folder.put("phones.ctm", timings.as_ctm((one.id, one.phones) for one in usable))
    finally:
        folder.report(list(outcomes.values()))
    return list(outcomes.values())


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
