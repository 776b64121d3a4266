"""Read a corpus in parallel, setting aside what cannot be read."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from jaxnn.asr import Result, Utterance
from jaxnn.asr.utterance import Progress
from jaxnn.errors import InputError
from jaxnn.io.corpus import Entry
from jaxnn.machine import usable_cores


@dataclass
class Reading:
    """Iterating gives the utterances that can be read, in order, and fills in `failures`."""

    entries: Sequence[Entry]
    with_text: bool  # Without it, a transcript that has no audio is of no concern.
    channel: int | None
    on_progress: Progress
    failures: list[Result] = field(default_factory=list)

    def __iter__(self) -> Iterator[Utterance]:
        entries = [entry for entry in self.entries if entry.audio or self.with_text]
        workers = usable_cores()
        ahead: deque[Future[Utterance]] = deque()
        with ThreadPoolExecutor(workers) as pool:
            for done, entry in enumerate(entries):
                self.on_progress("Reading audio", done, len(entries))
                for coming in entries[done + len(ahead) : done + 2 * workers]:
                    ahead.append(pool.submit(coming.load, self.with_text, self.channel))
                try:
                    yield ahead.popleft().result()
                except InputError as error:
                    self.failures.append(Result.failure(entry.id, error))
        self.on_progress("Reading audio", len(entries), len(entries))
