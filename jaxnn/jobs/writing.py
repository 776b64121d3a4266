"""Write the results of alignment or decoding as they come, a recording at a time."""

import errno
import os
import tempfile
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from jaxnn.asr.results import Result
from jaxnn.errors import InputError, printable, some_of
from jaxnn.io import audio, kaldi, timings
from jaxnn.io.elan import Media
from jaxnn.io.entries import Entry
from jaxnn.io.files import StrPath, blaming
from jaxnn.io.pairing import reported_files
from jaxnn.io.transcripts import TIMED
from jaxnn.io.turns import Turn
from jaxnn.jobs.outputs import OutputFolder
from jaxnn.jobs.reading import Reading
from jaxnn.jobs.turns import by_speaker

HITS, LATTICE = "hits", "lattice"
# Each format, with the files that all utterances share.
FORMATS = {
    "text": ["text"],
    "textgrid": [],
    "ctm": ["words.ctm", "phones.ctm"],
    "json": [],
    "srt": [],
    "vtt": [],
    "eaf": [],
    "csv": ["times.csv"],
    LATTICE: [],
    HITS: ["hits.csv"],
}
_COMMAND_OF = {HITS: "spot", LATTICE: "decode"}  # The formats that only one command writes.
_HEADERS = {"times.csv": timings.CSV_HEADER, "hits.csv": timings.HITS_HEADER}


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
        self._turns: dict[str, Sequence[Turn]] = {}
        self._done: dict[str, Result] = {}
        # The lines of the shared files wait on disk, to be put in order at the end.
        self.enter_context(folder)
        with blaming(folder.path):
            spool = tempfile.TemporaryFile(buffering=0, dir=folder.path)  # noqa: SIM115
        self._spool = self.enter_context(spool)
        self._spooled: dict[str, list[tuple[str, int, int]]] = defaultdict(list)

    def add(
        self,
        result: Result,
        draw: Callable[[float], bytes] | None = None,
        turns: Sequence[Turn] = (),
    ) -> None:
        """Take a result whose times count from the start of its utterance.

        `draw` gives its picture, when told where in the recording the utterance starts. `turns`
        are those of the transcript that was aligned.
        """
        if turns and result.status != "failed":
            self._turns[result.id] = turns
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
                file.write(_HEADERS.get(name, "").encode())
                for _, at, size in sorted(chunks):
                    self._spool.seek(at)
                    file.write(self._spool.read(size))
        results = sorted(self._done.values(), key=lambda one: one.id)
        details = {
            one.id: self._place(one) | timings.origin(one) | _listed(one.guessed) for one in results
        }
        used = {pair for result in results for pair in result.guessed}
        words = {word for word, _ in used}
        if unused := [pair for pair in guessed if pair[0] not in words]:
            details[results[0].id] |= _listed([*results[0].guessed, *unused])
        if used or unused:
            self._write_guesses(sorted([*used, *unused]))
        if doubtful := [one for one in results if one.doubts]:
            for one in doubtful:
                details[one.id]["doubts"] = timings.listed_doubts(one)
            doubts = ((self._entries[one.id].recording, d) for one in doubtful for d in one.doubts)
            self.folder.put(self._free_name("doubts", ".csv"), timings.as_doubts_csv(doubts))
        return self.folder.report(results, details)

    def _collect(self, result: Result) -> None:
        """A recording is written once all of its utterances have come."""
        entry = self._entries[result.id]
        if entry.part:
            result = result.moved(entry.part.start, entry.part.end)
        self._waiting[entry.recording].append(result)
        self._awaited[entry.recording] -= 1
        if not self._awaited[entry.recording]:
            results = sorted(self._waiting.pop(entry.recording), key=lambda one: one.id)
            if usable := [one for one in results if one.status != "failed"]:
                with self._failing(usable):
                    self._write(entry.recording, usable)
            for one in results:
                brief = one if self._keep_spans else one.without_spans()
                self._done.setdefault(one.id, brief)

    def _write(self, recording: str, results: list[Result]) -> None:
        entry, owner = self._entries[results[0].id], results[0].id
        speakers: Sequence[str]
        if entry.part:
            placed = [self._placed(self._entries[result.id], result) for result in results]
            speakers, duration = entry.part.tiers, self.reading.headers[entry.source()].seconds
        else:
            placed, speakers = _in_turns(results[0], self._turns.pop(owner, ()), entry.speaker)
            duration = results[0].duration
        if "textgrid" in self.formats:
            grid = timings.as_textgrid(placed, speakers, duration)
            self.folder.put(self._name(recording, ".TextGrid"), grid, owner)
            if isinstance(entry.audio, Path) and not self.reading.headers[entry.audio].suits_praat:
                with self.folder.writing(self._free_name(recording, ".flac"), owner) as scratch:
                    audio.write_flac(entry.audio, scratch)
        if "eaf" in self.formats:
            name = self._name(recording, ".eaf")
            media = _media(entry, self.folder.path / name)
            self.folder.put(name, timings.as_elan(placed, speakers, duration, media), owner)
        for format in {"srt", "vtt"} & {*self.formats}:
            cues = timings.as_subtitles(placed, speakers, format)
            self.folder.put(self._name(recording, f".{format}"), cues, owner)
        for result in results if "json" in self.formats else ():
            # The report has that name, so an utterance called "report" gets another.
            name = "report.utterance" if result.id.lower() == "report" else result.id
            named = not entry.part and any(speakers)
            whose = [one.speaker for one in placed for _ in one.result.words] if named else ()
            content = timings.as_json(result, self._place(result), whose)
            self.folder.put(self._name(name, ".json"), content, result.id)
        for result in results if "text" in self.formats else ():
            self._defer("text", result.id, timings.as_text([result]))
        if "ctm" in self.formats:
            files = zip(FORMATS["ctm"], timings.as_ctm(recording, placed, duration), strict=True)
            for name, lines in files:
                self._defer(name, recording, lines)
        if "csv" in self.formats:
            self._defer("times.csv", recording, timings.as_csv(recording, placed))
        if HITS in self.formats:
            self._defer("hits.csv", recording, timings.as_hits_csv(recording, placed))
        for result in results if LATTICE in self.formats else ():
            self.folder.put(self._name(result.id, ".slf"), _as_slf(result), result.id)

    def _name(self, stem: str, suffix: str) -> str:
        """The corpus may be the output folder, and then a transcript has the plain name."""
        return stem + ".aligned" * self.folder.is_input(stem + suffix) + suffix

    def _free_name(self, stem: str, suffix: str) -> str:
        """A file that the user has edited stays, and the new one takes the next name."""
        names = (f"{stem}{f'-{number}' * (number > 1)}{suffix}" for number in count(1))
        return next(filter(self.folder.is_free, names))

    def _placed(self, entry: Entry, result: Result) -> timings.Placed:
        assert entry.part
        channels = self.reading.headers[entry.source()].channels
        channel = entry.stretch(channels, self.reading.channel).channel
        return timings.Placed(result, entry.part.tier, channel or 0, entry.speaker)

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
        name = self._free_name("guessed", ".dict")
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


def _as_slf(result: Result) -> str:
    from jaxnn.hmm.lattice import Lattice  # These import Numba, which is slow.
    from jaxnn.io.lattices import as_slf

    return as_slf(Lattice.joined(one.thinned() for one in result.lattices), result.id)


def _listed(guessed: Sequence[tuple[str, str]]) -> dict[str, Any]:
    pairs = [{"word": word, "phones": phones} for word, phones in guessed]
    return {"guessed": pairs} if pairs else {}


def _in_turns(
    result: Result, turns: Sequence[Turn], speaker: str | None
) -> tuple[list[timings.Placed], Sequence[str]]:
    """A whole recording's words with their speakers, and the names of its tiers."""
    runs = list(by_speaker(result, turns)) or [(None, result)]
    tiers = {name: at for at, name in enumerate(dict.fromkeys(name for name, _ in runs))}
    placed = [
        timings.Placed(
            run._replace(doubts=() if at else result.doubts), tiers[name], 0, name or speaker
        )
        for at, (name, run) in enumerate(runs)
    ]
    return placed, [name or "" for name in tiers]


def _media(entry: Entry, file: Path) -> Media | None:
    if not isinstance(entry.audio, Path):
        return None
    path = entry.audio.resolve()
    relative = printable(os.path.relpath(path, file.resolve().parent)).replace(os.sep, "/")
    return Media(path.as_uri(), relative if relative.startswith("../") else f"./{relative}")


def output_folder(
    out: StrPath,
    formats: Iterable[str],
    overwrite: bool,
    corpus: StrPath | None,
    reading: Reading,
    *others: StrPath | None,
    command: str = "",
) -> OutputFolder:
    """The folder for these `formats`. The corpus's files and `others` are never replaced."""
    command = command or ("write" if corpus is None else "align" if reading.with_text else "decode")
    known = [format for format in FORMATS if _COMMAND_OF.get(format, command) == command]
    if unknown := set(formats) - set(known):
        raise InputError(f"there is no format {unknown.pop()!r}; there are {', '.join(known)}")
    inputs = [*filter(None, others), *(path for entry in reading.entries for path in entry.sources)]
    if not reading.with_text:  # Subtitles that an earlier decoding left in the corpus may go.
        outputs = {path.resolve() for path in reported_files(Path(out)) if path.suffix in TIMED}
        inputs = [path for path in inputs if not (outputs and Path(path).resolve() in outputs)]
    if corpus and Path(corpus, kaldi.RECORDINGS).exists():
        inputs.append(Path(corpus, "text"))
    names = [name for format in formats for name in FORMATS[format]]
    return OutputFolder(out, command, names, overwrite=overwrite, inputs=inputs)
