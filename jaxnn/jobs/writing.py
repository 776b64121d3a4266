"""Write the results of alignment or decoding as they come, a recording at a time."""

import errno
import tempfile
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from jaxnn.asr.results import Result, Span
from jaxnn.errors import InputError, some_of
from jaxnn.io import kaldi, timings
from jaxnn.io.entries import Entry
from jaxnn.io.files import StrPath, blaming
from jaxnn.jobs.outputs import OutputFolder
from jaxnn.jobs.reading import Reading

# Each format, with the files that all utterances share.
FORMATS = {"text": ["text"], "textgrid": [], "ctm": ["words.ctm", "phones.ctm"], "json": []}


class Writer(ExitStack):
    """In a `with` block, `add` a result for each utterance, and then `finish`."""

    def __init__(
        self, folder: OutputFolder, reading: Reading, formats: Collection[str], keep_spans: bool
    ) -> None:
        super().__init__()
        self.folder, self.reading, self.formats = folder, reading, formats
        self._keep_spans = keep_spans
        self._entries = {entry.id: entry for entry in reading.entries}
        self._awaited = Counter(entry.recording for entry in reading.entries)
        self._waiting: dict[str, list[Result]] = defaultdict(list)
        self._done: dict[str, Result] = {}
        # The lines of the shared files wait on disk, to be put in order at the end.
        self.enter_context(folder)
        with blaming(folder.path):
            spool = tempfile.TemporaryFile(buffering=0, dir=folder.path)  # noqa: SIM115
        self._spool = self.enter_context(spool)
        self._spooled: dict[str, list[tuple[str, int, int]]] = defaultdict(list)

    def add(self, result: Result, draw: Callable[[float], bytes] | None = None) -> None:
        """Take a result whose times count from the start of its utterance.

        `draw` gives its picture, when told where in the recording the utterance starts.
        """
        if draw:
            part = self._entries[result.id].part
            with self._failing([result]):
                self.folder.put(f"{result.id}.png", draw(part.start if part else 0.0), result.id)
        self.folder.count(result)
        self._collect(self.reading.with_doubts(result))

    def finish(self, guessed: Sequence[tuple[str, str]] = ()) -> list[Result]:
        """Write the shared files and the report. `guessed` adds to the results' own guesses."""
        for name, chunks in self._spooled.items():
            with self.folder.writing(name) as scratch, scratch.open("wb") as file:
                for _, at, size in sorted(chunks):
                    self._spool.seek(at)
                    file.write(self._spool.read(size))
        results = sorted(self._done.values(), key=lambda one: one.id)
        details = {one.id: self._place(one) | _listed(one.guessed) for one in results}
        heard = {pair for result in results for pair in result.guessed}
        words = {word for word, _ in heard}
        if unheard := [pair for pair in guessed if pair[0] not in words]:
            details[results[0].id] |= _listed([*results[0].guessed, *unheard])
        if heard or unheard:
            self._write_guesses(sorted([*heard, *unheard]))
        return self.folder.report(results, details)

    def _collect(self, result: Result) -> None:
        """A recording is written once all of its utterances have come."""
        entry = self._entries[result.id]
        if entry.part:
            result = _moved(result, entry.part.start, entry.part.end)
        self._waiting[entry.recording].append(result)
        self._awaited[entry.recording] -= 1
        if not self._awaited[entry.recording]:
            results = sorted(self._waiting.pop(entry.recording), key=lambda one: one.id)
            if usable := [one for one in results if one.status != "failed"]:
                with self._failing(usable):
                    self._write(entry.recording, usable)
            for one in results:
                brief = one if self._keep_spans else one._replace(words=(), phones=())
                self._done.setdefault(one.id, brief)

    def _write(self, recording: str, results: list[Result]) -> None:
        entries = [self._entries[result.id] for result in results]
        placed = [self._placed(*pair) for pair in zip(entries, results, strict=True)]
        part, owner = entries[0].part, results[0].id
        duration = (
            self.reading.headers[entries[0].source()].seconds if part else results[0].duration
        )
        if "textgrid" in self.formats:
            # The corpus may be the output folder, and then a transcript has the plain name.
            name = recording + ".aligned" * self.folder.is_input(f"{recording}.TextGrid")
            speakers = part.tiers if part else [""]
            grid = timings.as_textgrid(placed, speakers, duration)
            self.folder.put(f"{name}.TextGrid", grid, owner)
        for result in results:
            if "json" in self.formats:
                # The report has that name, so an utterance called "report" gets another.
                name = "report.utterance" if result.id.lower() == "report" else result.id
                content = timings.as_json(result, self._place(result))
                self.folder.put(f"{name}.json", content, result.id)
        if "text" in self.formats:
            for result in results:
                self._defer("text", result.id, timings.as_text([result]))
        if "ctm" in self.formats:
            for name, lines in zip(
                FORMATS["ctm"], timings.as_ctm(recording, placed, duration), strict=True
            ):
                self._defer(name, recording, lines)

    def _placed(self, entry: Entry, result: Result) -> timings.Placed:
        if entry.part is None:
            return timings.Placed(result)
        channels = self.reading.headers[entry.source()].channels
        channel = entry.stretch(channels, self.reading.channel).channel
        return timings.Placed(result, entry.part.tier, channel or 0)

    def _place(self, result: Result) -> dict[str, Any]:
        entry = self._entries[result.id]
        if entry.part is None:
            return {}
        recording, start, end = entry.part[:3]
        return {"recording": recording, "speaker": entry.speaker, "start": start, "end": end}

    def _defer(self, name: str, key: str, lines: str) -> None:
        content, at = lines.encode(), self._spool.tell()
        with blaming(self.folder.path):
            while (done := self._spool.tell() - at) < len(content):
                self._spool.write(content[done:])
        self._spooled[name].append((timings.escaped(key), at, len(content)))

    def _write_guesses(self, guessed: Sequence[tuple[str, str]]) -> None:
        """A file that the user has corrected stays, and this one takes the next name."""
        names = (f"guessed{f'-{number}' * (number > 1)}.dict" for number in count(1))
        name = next(filter(self.folder.is_free, names))
        self.folder.put(name, "".join(f"{word}\t{phones}\n" for word, phones in guessed))
        words = list(dict.fromkeys(word for word, _ in guessed))
        warnings.warn(
            f"guessed how to say {some_of(words, 20)}. To correct that, edit "
            f"{self.folder.path / name} and pass it with --lexicon",
            stacklevel=2,
        )

    @contextmanager
    def _failing(self, results: Iterable[Result]) -> Iterator[None]:
        """Results whose own file cannot be written have failed. A full disk ends the run."""
        try:
            yield
        except InputError as error:
            if getattr(error.__cause__, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                raise
            self._done |= {result.id: Result.failure(result.id, error) for result in results}


def _listed(guessed: Sequence[tuple[str, str]]) -> dict[str, Any]:
    pairs = [{"word": word, "phones": phones} for word, phones in guessed]
    return {"guessed": pairs} if pairs else {}


def _moved(result: Result, offset: float, limit: float | None) -> Result:
    def later(time: float) -> float:
        return min(max(offset, round(offset + time, 6)), limit or float("inf"))

    def moved(spans: Iterable[Span]) -> tuple[Span, ...]:
        return tuple(span._replace(start=later(span.start), end=later(span.end)) for span in spans)

    return result._replace(words=moved(result.words), phones=moved(result.phones))


def output_folder(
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
    command = "align" if reading.with_text else "decode"
    return OutputFolder(out, command, names, overwrite=overwrite, inputs=inputs)
