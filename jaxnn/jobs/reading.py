"""Read a corpus in parallel, setting aside what cannot be read."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from jaxnn.asr import Result, Utterance
from jaxnn.asr.utterance import Progress
from jaxnn.errors import InputError
from jaxnn.io.corpus import Entry


def readable(
    entries: Sequence[Entry],
    failures: list[Result],
    *,
    with_text: bool,
    channel: int | None,
    on_progress: Progress,
) -> Iterator[Utterance]:
    """The utterances that can be read, in order. The others are added to `failures`."""
    workers = os.cpu_count() or 1
    ahead: deque[Future[Utterance]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for done, entry in enumerate(entries):
            on_progress("Reading audio", done, len(entries))
            for coming in entries[done + len(ahead) : done + 2 * workers]:
                ahead.append(pool.submit(coming.load, with_text=with_text, channel=channel))
            try:
                yield ahead.popleft().result()
            except InputError as error:
                failures.append(Result.failure(entry.id, error))
    on_progress("Reading audio", len(entries), len(entries))
