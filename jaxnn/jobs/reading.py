"""Read a corpus on every core and a bounded amount at a time, setting aside what cannot be read."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache, partial
from itertools import accumulate, groupby, islice, pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from jaxnn.asr.results import Doubt, Progress, Result, Utterance, no_progress
from jaxnn.asr.segmentation import equal_parts
from jaxnn.errors import InputError
from jaxnn.io.audio import Blocks, Command, Recording, Source, Stretch, estimated_seconds
from jaxnn.io.channels import with_sides
from jaxnn.io.entries import Entry
from jaxnn.io.files import StrPath
from jaxnn.machine import usable_cores
from jaxnn.streams import packed

_SHARD_SECONDS = 30 * 60  # The most of one speaker that is normalised together.
_ONE_VOICE_SECONDS = 10 * 60  # In a longer utterance, the speaker may change.
_BATCH_SECONDS = 10 * 60
_PREFETCH_SECONDS = 15 * 60
# The most that one thread reads from one opening of a file, and from one run of a command.
_TASK_SECONDS, _COMMAND_TASK_SECONDS = 3 * 60, 15 * 60
_UNKNOWN_SECONDS = 15.0  # Assumed for the output of a command that has not run yet.
_MOST_SAMPLES = 1 << 23  # A longer utterance is read a block at a time.

T = TypeVar("T")
Opener = Callable[[Source], Recording]


class Header(NamedTuple):
    seconds: float  # Known only for a recording that is divided into utterances.
    channels: int
    suits_praat: bool


class Reading:
    """The utterances of some entries. A long one's samples are blocks, which are read on demand."""

    def __init__(
        self,
        entries: Sequence[Entry],
        with_text: bool,
        channel: int | None,
        on_progress: Progress = no_progress,
    ) -> None:
        """Without `with_text`, a transcript that has no audio is passed over."""
        entries = [entry for entry in entries if entry.audio or with_text]
        self.entries = with_sides(entries) if channel is None else entries
        self.with_text, self.channel, self.on_progress = with_text, channel, on_progress
        self.headers: dict[Source, Header] = {}  # Of the divided recordings that have been read.
        self._estimates: dict[Path, float] = {}
        self._losses: dict[str, list[Doubt]] = {}

    @classmethod
    def of_audio(
        cls, corpus: StrPath, entries: Sequence[Entry], channel: int | None, on_progress: Progress
    ) -> "Reading":
        """For a job that needs no transcripts."""
        if not any(entry.audio for entry in entries):
            raise InputError(f"{corpus}: holds no audio files")
        return cls(entries, False, channel, on_progress)

    def __iter__(self) -> Iterator[Utterance | Result]:
        """Each utterance or its failure, in order. For training, so lost audio is a failure."""
        load = partial(self._load, complete=True)
        for done, outcome in enumerate(self.map(self.entries, load)):
            self.on_progress("Reading audio", done, len(self.entries))
            yield outcome
        self.on_progress("Reading audio", len(self.entries), len(self.entries))

    def process(
        self, stage: str, work: Callable[[Iterator[Utterance], Progress], Iterable[T]]
    ) -> Iterator[T | Result]:
        """What `work` makes of the utterances, and a failure for each that cannot be read.

        `work` is called with some minutes at a time and a callback for its progress in `stage`,
        while the next are read. A speaker comes whole, or in shards that depend on no other
        speaker's files.
        """
        plan = packed(self._shards(), self._total, _BATCH_SECONDS)
        batches = [[entry for shard in batch for entry in shard] for batch in plan]
        outcomes = self.map((entry for batch in batches for entry in batch), self._load)
        ends = [0.0, *accumulate(map(self._total, batches))]
        failures: list[Result] = []

        def utterances(count: int) -> Iterator[Utterance]:
            for outcome in islice(outcomes, count):
                if isinstance(outcome, Result):
                    failures.append(outcome)
                else:
                    yield outcome

        def report(start: float, end: float, own: str, done: int, total: int) -> None:
            if own == stage:
                seconds = start + (end - start) * done / (total or 1)
                self.on_progress(stage, round(seconds), round(ends[-1]))

        for batch, extent in zip(batches, pairwise(ends), strict=True):
            report(*extent, stage, 0, 1)
            yield from work(utterances(len(batch)), partial(report, *extent))
            yield from failures
            failures.clear()
            report(*extent, stage, 1, 1)

    def note_losses(self, entry: Entry, losses: list[Doubt]) -> None:
        """Keep them for `with_doubts`."""
        if losses:
            self._losses[entry.id] = losses

    def with_doubts(self, result: Result) -> Result:
        """An utterance's result, made doubtful if its file has lost some of its audio."""
        losses = self._losses.pop(result.id, None)
        if not losses:
            return result
        reason = "; ".join(filter(None, [losses[0].reason, result.reason]))
        if result.status == "failed":
            return result._replace(reason=reason)
        doubts = tuple(sorted([*result.doubts, *losses]))
        return result._replace(status="doubtful", reason=reason, doubts=doubts)

    def map(
        self, entries: Iterable[Entry], work: Callable[[Entry, Opener], T]
    ) -> Iterator[T | Result]:
        """What `work` makes of each entry, or its failure, in order and ahead of the caller."""
        tasks = (
            task
            for source, same in groupby(entries, lambda entry: entry.audio)
            for task in packed(
                same,
                self._seconds,
                _COMMAND_TASK_SECONDS if isinstance(source, Command) else _TASK_SECONDS,
            )
        )
        pending: deque[tuple[Future[list[T | Result]], float]] = deque()
        pool, prefetched = ThreadPoolExecutor(usable_cores()), 0.0
        try:
            for task in tasks:
                seconds = sum(min(1 + self._seconds(entry), _TASK_SECONDS) for entry in task)
                pending.append((pool.submit(self._run, task, work), seconds))
                prefetched += seconds
                while prefetched > _PREFETCH_SECONDS:
                    future, seconds = pending.popleft()
                    prefetched -= seconds
                    yield from future.result()
            while pending:
                yield from pending.popleft()[0].result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _run(self, entries: list[Entry], work: Callable[[Entry, Opener], T]) -> list[T | Result]:
        """Entries of one recording, which is opened once."""
        outcomes: list[T | Result] = []
        with ExitStack() as stack:
            opener = cache(lambda source: stack.enter_context(Recording(source)))
            for entry in entries:
                try:
                    outcomes.append(work(entry, opener))
                except InputError as error:
                    outcomes.append(Result.failure(entry.id, error))
        return outcomes

    def _load(self, entry: Entry, opener: Opener, complete: bool = False) -> Utterance:
        source = entry.source()
        text = entry.text() if self.with_text else None
        recording = opener(source)
        stretch = entry.stretch(recording.channels, self.channel)
        samples = _read_if_short(recording, stretch)
        seconds = recording.seconds if entry.part else 0.0  # Finding it may take a whole read.
        self.headers[source] = Header(seconds, recording.channels, recording.suits_praat)
        if complete:
            recording.check_complete(stretch)
        elif isinstance(samples, Blocks):
            self._losses[entry.id] = samples.losses
        else:
            self.note_losses(entry, recording.losses(stretch))
        return Utterance(samples, recording.rate, text, entry.speaker, entry.id)

    def _shards(self) -> list[list[Entry]]:
        """In the order of their recordings, so that few of those wait half done."""
        shards, speakers = [], defaultdict(list)
        for entry in self.entries:
            if entry.speaker is None or self._seconds(entry) > _ONE_VOICE_SECONDS:
                shards.append([entry._replace(speaker=None)])
            else:
                speakers[entry.speaker].append(entry)
        for speaker, entries in speakers.items():
            for number, part in enumerate(equal_parts(entries, self._seconds, _SHARD_SECONDS)):
                shards.append([entry._replace(speaker=f"{speaker}\0{number}") for entry in part])
        return sorted(shards, key=lambda shard: shard[0].recording)

    def _total(self, entries: Iterable[Entry]) -> float:
        return sum(map(self._seconds, entries))

    def _seconds(self, entry: Entry) -> float:
        """About how long an entry is. Reading it will say what is wrong with a bad one."""
        if entry.part and entry.part.end is not None:
            return min(max(0.0, entry.part.end - entry.part.start), _SHARD_SECONDS)
        if not isinstance(entry.audio, Path):
            return _UNKNOWN_SECONDS
        if entry.audio not in self._estimates:
            self._estimates[entry.audio] = 0.0
            with suppress(InputError):
                self._estimates[entry.audio] = estimated_seconds(entry.audio)
        return min(self._estimates[entry.audio], _SHARD_SECONDS)


def _read_if_short(recording: Recording, stretch: Stretch) -> np.ndarray | Blocks:
    recording.samples_of(stretch)  # A missing channel or stretch fails here, and not on demand.
    seconds = (stretch.end or recording.estimated_seconds) - stretch.start
    if seconds * recording.rate <= _MOST_SAMPLES:
        samples = recording.read(stretch, _MOST_SAMPLES + 1)  # Joined files understate the length.
        if len(samples) <= _MOST_SAMPLES:
            return samples
    return Blocks(recording.source, stretch)
