"""Read a corpus on every core and a bounded amount at a time, setting aside what cannot be read."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import accumulate, groupby, islice, pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar

from jaxnn.asr.results import Progress, Result, Utterance, no_progress
from jaxnn.errors import InputError
from jaxnn.io.audio import Blocks, Command, Recording, Source
from jaxnn.io.entries import Entry
from jaxnn.machine import usable_cores

_PORTION_SECONDS = 30 * 60  # The most of one speaker that is normalised together.
_ONE_VOICE_SECONDS = 10 * 60  # In a longer utterance, the voice may change.
_BATCH_SECONDS = 10 * 60
_AHEAD_SECONDS = 15 * 60
# The most that is read from one opening of a file, and from one run of a command.
_RUN_SECONDS, _COMMAND_SECONDS = 3 * 60, 15 * 60
_UNKNOWN_SECONDS = 15.0  # For the output of a command that has not run yet.
_MOST_SAMPLES = 1 << 23  # A longer utterance is read a block at a time.

T = TypeVar("T")
Opener = Callable[[Source], Recording]


class Header(NamedTuple):
    seconds: float
    channels: int


@dataclass
class Reading:
    """Iterating gives the utterances that can be read, in order, and fills in `failures`.

    A long utterance's samples are blocks, which are read as they are heard.
    """

    entries: Sequence[Entry]
    with_text: bool  # Without it, a transcript that has no audio is of no concern.
    channel: int | None
    on_progress: Progress = no_progress
    failures: list[Result] = field(default_factory=list)
    headers: dict[Source, Header] = field(default_factory=dict)  # Of the recordings met so far.

    def __post_init__(self) -> None:
        self.entries = [entry for entry in self.entries if entry.audio or self.with_text]

    def __iter__(self) -> Iterator[Utterance]:
        def outcomes() -> Iterator[Utterance | Result]:
            for done, outcome in enumerate(self.map(self.entries, self._load)):
                self.on_progress("Reading audio", done, len(self.entries))
                yield outcome
            self.on_progress("Reading audio", len(self.entries), len(self.entries))

        return self._usable(outcomes())

    def batches(self, stage: str) -> Iterator[tuple[Iterator[Utterance], Progress]]:
        """Some minutes of utterances at a time, and a callback for their progress in `stage`.

        A speaker comes whole, or in portions that depend on no other speaker's files. The caller
        must take all of a batch, and the next is read meanwhile.
        """
        plan = _packed(self._portions(), self._total, _BATCH_SECONDS)
        batches = [[entry for portion in batch for entry in portion] for batch in plan]
        outcomes = self.map((entry for batch in batches for entry in batch), self._load)
        ends = [0.0, *accumulate(map(self._total, batches))]

        def report(start: float, end: float, own: str, done: int, total: int) -> None:
            if own == stage:
                seconds = start + (end - start) * done / (total or 1)
                self.on_progress(stage, round(seconds), round(ends[-1]))

        for batch, extent in zip(batches, pairwise(ends), strict=True):
            report(*extent, stage, 0, 1)
            yield self._usable(islice(outcomes, len(batch))), partial(report, *extent)
            report(*extent, stage, 1, 1)

    def map(
        self, entries: Iterable[Entry], work: Callable[[Entry, Opener], T]
    ) -> Iterator[T | Result]:
        """What `work` makes of each entry, or its failure, in order and ahead of the caller."""
        runs = (
            run
            for source, same in groupby(entries, lambda entry: entry.audio)
            for run in _packed(
                same,
                self._seconds,
                _COMMAND_SECONDS if isinstance(source, Command) else _RUN_SECONDS,
            )
        )
        ahead: deque[tuple[Future[list[T | Result]], float]] = deque()
        pool, held = ThreadPoolExecutor(usable_cores()), 0.0
        try:
            for run in runs:
                seconds = sum(min(1 + self._seconds(entry), _RUN_SECONDS) for entry in run)
                ahead.append((pool.submit(self._run, run, work), seconds))
                held += seconds
                while held > _AHEAD_SECONDS:
                    future, seconds = ahead.popleft()
                    held -= seconds
                    yield from future.result()
            while ahead:
                yield from ahead.popleft()[0].result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _usable(self, outcomes: Iterable[Utterance | Result]) -> Iterator[Utterance]:
        for outcome in outcomes:
            if isinstance(outcome, Result):
                self.failures.append(outcome)
            else:
                yield outcome

    def _run(self, entries: list[Entry], work: Callable[[Entry, Opener], T]) -> list[T | Result]:
        """Entries of one recording, which is opened once."""
        outcomes: list[T | Result] = []
        with ExitStack() as stack:
            opener = cache(lambda source: stack.enter_context(self._open(source)))
            for entry in entries:
                try:
                    outcomes.append(work(entry, opener))
                except InputError as error:
                    outcomes.append(Result.failure(entry.id, error))
        return outcomes

    def _open(self, source: Source) -> Recording:
        recording = Recording(source)
        self.headers[source] = Header(recording.seconds, recording.channels)
        return recording

    def _load(self, entry: Entry, opener: Opener) -> Utterance:
        source = entry.source()
        text = entry.text() if self.with_text else None
        recording = opener(source)
        stretch = entry.stretch(recording.channels, self.channel)
        long = recording.size(stretch) > _MOST_SAMPLES
        samples = Blocks(source, stretch) if long else recording.read(stretch)
        return Utterance(samples, recording.rate, text, entry.speaker, entry.id)

    def _portions(self) -> list[list[Entry]]:
        """In the order of their recordings, so that few of those wait half done."""
        portions, speakers = [], defaultdict(list)
        for entry in self.entries:
            if entry.speaker is None or self._seconds(entry) > _ONE_VOICE_SECONDS:
                portions.append([entry._replace(speaker=None)])
            else:
                speakers[entry.speaker].append(entry)
        for speaker, entries in speakers.items():
            ends = list(accumulate(map(self._seconds, entries)))
            size = ends[-1] / (1 + ends[-1] // _PORTION_SECONDS) + 1e-3  # Equal: none is a scrap.
            own = defaultdict(list)
            for entry, (start, end) in zip(entries, pairwise([0.0, *ends]), strict=True):
                name = f"{speaker}\0{(start + end) / 2 // size}"
                own[name].append(entry._replace(speaker=name))
            portions += own.values()
        return sorted(portions, key=lambda portion: portion[0].recording)

    def _total(self, entries: Iterable[Entry]) -> float:
        return sum(map(self._seconds, entries))

    def _seconds(self, entry: Entry) -> float:
        """About how long an entry is. Reading it will say what is wrong with a bad one."""
        if entry.part and entry.part.end is not None:
            return min(max(0.0, entry.part.end - entry.part.start), _PORTION_SECONDS)
        if not isinstance(entry.audio, Path):
            return _UNKNOWN_SECONDS
        if entry.audio not in self.headers:
            self.headers[entry.audio] = Header(0.0, 0)
            with suppress(InputError):
                self._open(entry.audio).close()
        return min(self.headers[entry.audio].seconds, _PORTION_SECONDS)


def _packed(items: Iterable[T], seconds: Callable[[T], float], most: float) -> Iterator[list[T]]:
    """Consecutive items that last `most` seconds together, or one that lasts longer."""
    pack: list[T] = []
    held = 0.0
    for item in items:
        own = seconds(item)
        if pack and held + own > most:
            yield pack
            pack, held = [], 0.0
        pack.append(item)
        held += own
    if pack:
        yield pack
