"""Results as text: Kaldi's `text`, CTM, TextGrid and JSON."""

import json
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import quote, unquote

from praatio import textgrid
from praatio.utilities.constants import Interval

from jaxnn.asr.utterance import Result, Span
from jaxnn.errors import InputError
from jaxnn.io.files import StrPath, read_text

_UNSAFE = re.compile(r"[\s%]")


def as_text(results: Iterable[Result]) -> str:
    """A line for each result: its id, then its words."""
    return "".join(f"{escaped(result.id)} {result.text}".rstrip() + "\n" for result in results)


def read_transcripts(path: StrPath) -> dict[str, str]:
    """The words of each id in a file of the form that `as_text` gives."""
    texts: dict[str, str] = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if fields := line.split():
            name = unquote(fields[0])
            if name in texts:
                raise InputError(f"{path}: line {number}: the id {name!r} comes a second time")
            texts[name] = " ".join(fields[1:])
    return texts


def as_ctm(tiers: Iterable[tuple[str, Sequence[Span]]]) -> str:
    """A line for each span: id, channel, start, duration, token and confidence."""
    return "".join(
        f"{escaped(name)} 1 {span.start:.3f} {_floor(span.end) - span.start:.3f} "
        f"{span.label} {span.confidence:.3f}\n"
        for name, spans in tiers
        for span in spans
    )


def as_textgrid(result: Result) -> str:
    """Praat's long format, with the tiers `words` and `phones`. Silence has an empty label."""
    grid = textgrid.Textgrid(0, result.duration)
    for name, spans in ("words", result.words), ("phones", result.phones):
        intervals = [Interval(span.start, span.end, span.label) for span in spans]
        grid.addTier(textgrid.IntervalTier(name, intervals, 0, result.duration))
    with tempfile.TemporaryDirectory() as folder:  # praatio writes only to a path.
        path = Path(folder, "result.TextGrid")
        grid.save(str(path), "long_textgrid", includeBlankSpaces=True)
        return path.read_text("utf-8")


def as_json(result: Result) -> str:
    def listed(spans: Sequence[Span]) -> list[dict[str, object]]:
        return [span._asdict() | {"confidence": round(span.confidence, 3)} for span in spans]

    content = {
        "id": result.id,
        "duration": result.duration,
        "text": result.text,
        "words": listed(result.words),
        "phones": listed(result.phones),
        "alternatives": [{"text": t, "score": round(s, 3)} for t, s in result.alternatives],
    }
    return json.dumps(content, ensure_ascii=False, indent=1) + "\n"


def escaped(name: str) -> str:
    """An id with its whitespace and `%` percent-encoded."""
    return _UNSAFE.sub(lambda match: quote(match[0]), name)


def _floor(seconds: float) -> float:
    """To the millisecond below, so that rounding never passes the end of a recording."""
    return int(seconds * 1000 + 1e-6) / 1000
