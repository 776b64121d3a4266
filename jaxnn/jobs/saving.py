"""Write results that were made in Python, as `align` and `decode` write theirs."""

import math
from collections.abc import Collection, Iterable, Sequence

from jaxnn.asr.results import Doubt, Result, Span
from jaxnn.errors import InputError
from jaxnn.io.entries import Entry, distinct
from jaxnn.io.files import StrPath
from jaxnn.jobs.reading import Reading
from jaxnn.jobs.writing import Writer, output_folder


def write(
    results: Iterable[Result],
    out: StrPath,
    format: str | Collection[str] = "textgrid",
    *,
    overwrite: bool = False,
) -> list[Result]:
    """Write each result in one format or several, and a report, to the folder `out`.

    A result's id names its files, and one with no id gets its number. The results come back in the
    order of their ids, and any that could not be written have failed.
    """
    if isinstance(results, Result):
        raise InputError("pass a list of results, even for one")
    results = list(results)
    names = distinct(result.id or str(number) for number, result in enumerate(results))
    formats = {format} if isinstance(format, str) else set(format)
    reading = Reading([Entry(name, None, None, None) for name in names], True, None)
    folder = output_folder(out, formats, overwrite, None, reading)
    with Writer(folder, reading, formats, keep_spans=True) as writer:
        for name, result in zip(names, results, strict=True):
            writer.add(_checked(result._replace(id=name)))
        return writer.finish()


def _checked(result: Result) -> Result:
    """With Python's floats in place of NumPy's or JAX's, and a duration that covers its words."""

    def plain(spans: Sequence[Span]) -> tuple[Span, ...]:
        return tuple(Span(str(label), *map(float, numbers)) for label, *numbers in spans)

    words, phones = plain(result.words), plain(result.phones)
    doubts = tuple(Doubt(float(a), float(b), why, float(c)) for a, b, why, c in result.doubts)
    timed: list[Span | Doubt] = [*words, *phones, *doubts]
    for one in timed:
        if not (0 <= one.start <= one.end < math.inf and math.isfinite(one.confidence)):
            return Result.failure(result.id, f"its times or confidence are impossible: {one}")
    duration = max([float(result.duration), *(one.end for one in timed)])
    return result._replace(duration=duration, words=words, phones=phones, doubts=doubts)
