"""Search a corpus for keywords, some minutes at a time."""

import os
from collections.abc import Sequence

from jaxnn import asr, io
from jaxnn.asr import Model, Result
from jaxnn.asr.decode.spotter import THRESHOLD
from jaxnn.asr.results import Progress, no_progress
from jaxnn.io.corpus import find_entries
from jaxnn.io.files import StrPath
from jaxnn.jobs.models import model_and_lexicon
from jaxnn.jobs.reading import Reading
from jaxnn.jobs.writing import HITS, Writer, output_folder


def spot(
    corpus: StrPath,
    out: StrPath,
    keywords: StrPath | Sequence[str],
    model: Model | StrPath | None = None,
    *,
    language: str | None = None,
    lexicon: StrPath | None = None,
    threshold: float = THRESHOLD,
    tiers: Sequence[str] = (),
    channel: int | None = None,
    speaker_characters: int | None = None,
    allow_commands: bool = False,
    overwrite: bool = False,
    on_progress: Progress = no_progress,
) -> list[Result]:
    """Write `hits.csv` and a report to `out`. Each result's `words` are its hits.

    `keywords` is a list, or a file with one on each line.
    `model` and `language` are as for `align`.
    """
    inputs = [lexicon]
    if isinstance(keywords, str | os.PathLike):
        inputs, keywords = [lexicon, keywords], io.read_keywords(keywords)
    entries = find_entries(corpus, speaker_characters, allow_commands=allow_commands, tiers=tiers)
    reading = Reading.of_audio(corpus, entries, channel, on_progress)
    folder = output_folder(out, [HITS], overwrite, corpus, reading, *inputs, command="spot")
    loaded, words = model_and_lexicon(model, lexicon, on_progress, language)
    on_progress("Preparing the search", 0, 1)
    spotter = asr.Spotter(loaded, keywords, words, threshold=threshold)
    on_progress("Preparing the search", 1, 1)
    with Writer(folder, reading, [HITS], keep_spans=True) as writer:
        for result in reading.process("Searching", spotter.spot):
            writer.add(result)
        return writer.finish(spotter.guessed)
