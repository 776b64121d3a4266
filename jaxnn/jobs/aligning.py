"""Align a corpus into a folder, some minutes at a time."""

from collections.abc import Callable, Iterable
from functools import partial

from jaxnn import asr
from jaxnn.asr import Model, Result, Utterance
from jaxnn.asr.results import Progress, no_progress
from jaxnn.io.corpus import find_entries
from jaxnn.io.files import StrPath
from jaxnn.jobs.models import model_and_lexicon
from jaxnn.jobs.reading import Reading
from jaxnn.jobs.writing import Writer, output_folder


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
    folder = output_folder(out, {format}, overwrite, corpus, reading, lexicon)
    aligner = asr.Aligner(*model_and_lexicon(model, lexicon))
    shown: dict[str, Utterance] = {}

    def aligned(speech: Iterable[Utterance], report: Progress) -> Iterable[Result]:
        if plot:
            shown.clear()
            shown.update((utterance.id, utterance) for utterance in speech)
        return aligner.align(shown.values() if plot else speech, report)

    with Writer(folder, reading, {format}, keep_spans) as writer:
        for result in reading.process("Aligning", aligned):
            draw = plot and result.status != "failed"
            writer.add(result, _drawing(aligner.model, shown[result.id], result) if draw else None)
        return writer.finish()


def _drawing(model: Model, utterance: Utterance, result: Result) -> Callable[[float], bytes]:
    from jaxnn.jobs.plots import as_png  # Importing matplotlib is slow.

    return partial(as_png, model, utterance, result)
