"""Export features, posteriors or likelihoods for other programs."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from jaxnn import asr, io
from jaxnn.acoustic import Hybrid
from jaxnn.asr import Model, Result
from jaxnn.asr.decode.extraction import SPECTRA, Extracted, Kind, outputs
from jaxnn.asr.results import Progress, no_progress
from jaxnn.asr.training.frames import FRAME_SHIFT
from jaxnn.errors import InputError
from jaxnn.io import matrices
from jaxnn.io.corpus import find_entries
from jaxnn.io.files import StrPath
from jaxnn.jobs.models import as_model
from jaxnn.jobs.outputs import OutputFolder
from jaxnn.jobs.reading import Reading


def export(
    corpus: StrPath,
    out: StrPath,
    what: Kind,
    model: Model | StrPath | None = None,
    *,
    language: str | None = None,
    format: str = "npz",
    tiers: Sequence[str] = (),
    channel: int | None = None,
    speaker_characters: int | None = None,
    allow_commands: bool = False,
    overwrite: bool = False,
    on_progress: Progress = no_progress,
) -> list[Result]:
    """Write `WHAT.npz`, or `WHAT.ark` and `WHAT.scp`, with a matrix for each id, and a report.

    The default model is the English one. For a model from `train_on_frames`, `corpus` is a file
    of features.
    """
    if format not in ("npz", "ark"):
        raise InputError(f"there is no format {format!r}; there are npz and ark")
    names = [f"{what}.{format}", *[f"{what}.scp"] * (format == "ark")]
    folder = OutputFolder(out, f"export {what}", names, overwrite=overwrite, inputs=[corpus])
    if Path(corpus).suffix.lower() in matrices.SUFFIXES:
        if model is None or isinstance(model, Model):
            raise InputError(f"{corpus}: features need a model that was trained on features")
        extracted = _from_features(io.load_hybrid(model), io.read_features(corpus), what)
    else:
        entries = find_entries(
            corpus, speaker_characters, allow_commands=allow_commands, tiers=tiers
        )
        reading = Reading.of_audio(corpus, entries, channel, on_progress)
        loaded = None if what in SPECTRA else as_model(model, on_progress, language)

        def extract(speech: Iterable[asr.Utterance], report: Progress) -> Iterator[Extracted]:
            for result, matrix in asr.extract(speech, what, loaded, report):
                yield reading.with_doubts(result), matrix

        outcomes = reading.process("Extracting", extract)
        extracted = ((one, None) if isinstance(one, Result) else one for one in outcomes)
    with folder:
        return folder.report(_write(folder, what, format, extracted))


def _write(
    folder: OutputFolder, what: Kind, format: str, extracted: Iterable[Extracted]
) -> list[Result]:
    results: list[Result] = []

    def named() -> Iterator[tuple[str, np.ndarray]]:
        for result, matrix in extracted:
            results.append(result)
            folder.count(result, matrix)
            if matrix is not None:
                yield result.id, matrix

    stream = named()
    if (first := next(stream, None)) is None:
        return results
    every = chain([first], stream)
    if format == "npz":
        with folder.writing(f"{what}.npz") as scratch:
            matrices.write_npz(scratch, every)
    else:
        with folder.writing(f"{what}.ark") as scratch:
            offsets = sorted(matrices.write_ark(scratch, every).items())
        archive = (folder.path / f"{what}.ark").absolute()
        lines = "".join(f"{key} {archive}:{at}\n" for key, at in offsets)
        folder.put(f"{what}.scp", lines.encode(errors="surrogateescape"))
    return results


def _from_features(
    hybrid: Hybrid, features: dict[str, np.ndarray], what: Kind
) -> Iterable[Extracted]:
    for name, rows in features.items():
        try:
            if not (rows.size and rows.dtype.kind in "fiu" and np.isfinite(rows).all()):
                raise InputError("its features are empty, or not all finite numbers")
            (matrix,) = outputs(hybrid, [rows], what)
        except InputError as error:
            yield Result.failure(name, error), None
        else:
            yield Result(name, duration=len(rows) * FRAME_SHIFT), matrix
