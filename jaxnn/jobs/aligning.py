"""Align a corpus into a folder, some minutes at a time."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from jaxnn import asr
from jaxnn.asr import Model, Result, Utterance
from jaxnn.asr.results import Progress, no_progress
from jaxnn.errors import InputError
from jaxnn.io.corpus import find_entries
from jaxnn.io.entries import Entry, Part
from jaxnn.io.files import StrPath
from jaxnn.io.turns import Turn
from jaxnn.jobs.models import model_and_lexicon
from jaxnn.jobs.reading import Reading
from jaxnn.jobs.turns import guided
from jaxnn.jobs.writing import Writer, output_folder


def align(
    corpus: StrPath,
    out: StrPath,
    model: Model | StrPath | None = None,
    *,
    language: str | None = None,
    lexicon: StrPath | None = None,
    text: StrPath | None = None,
    tiers: Sequence[str] = (),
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
    entries = find_entries(
        corpus, speaker_characters, allow_commands=allow_commands, text=text, tiers=tiers
    )
    reading = Reading(entries, True, channel, on_progress)
    folder = output_folder(out, {format}, overwrite, corpus, reading, lexicon)
    aligner = asr.Aligner(*model_and_lexicon(model, lexicon, on_progress, language))
    by_id = {entry.id: entry for entry in reading.entries}
    shown: dict[str, Utterance] = {}

    def aligned(speech: Iterable[Utterance], report: Progress) -> Iterable[Result]:
        if plot:
            shown.clear()
            shown.update((utterance.id, utterance) for utterance in speech)
        return aligner.align(shown.values() if plot else speech, report)

    with Writer(folder, reading, {format}, keep_spans) as writer:
        for result in reading.process("Aligning", aligned):
            result, turns = _with_turns(aligner, by_id[result.id], channel, result)
            draw = plot and result.status != "failed"
            drawing = _drawing(aligner.model, shown[result.id], result) if draw else None
            writer.add(result, drawing, turns)
        return writer.finish()


def _with_turns(
    aligner: asr.Aligner, entry: Entry, channel: int | None, result: Result
) -> tuple[Result, list[Turn]]:
    """The result once the times of its transcript's turns have guided it, and those turns."""

    def align_part(text: str, start: float, end: float) -> Result:
        part = entry._replace(transcript=text, part=Part(entry.id, start, end, ("",), 0))
        return aligner.align([part.load(channel=channel)])[0].moved(start, end)

    if result.status == "failed":
        return result, []
    try:
        turns = entry.turns()
        return guided(result, turns, align_part), turns
    except InputError as error:
        return Result.failure(result.id, error), []


def _drawing(model: Model, utterance: Utterance, result: Result) -> Callable[[float], bytes]:
    from jaxnn.jobs.plots import as_png  # Importing matplotlib is slow.

    return partial(as_png, model, utterance, result)
