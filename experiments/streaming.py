"""A stream's word error and latency on LibriSpeech dev, and its cost over hours of input.

python experiments/streaming.py [librispeech [EVERY [MODEL]]]
python experiments/streaming.py commands [HOURS [STREAMS]]
python experiments/streaming.py dictation [HOURS]

JAXNN_DATA names the folder of corpora.
"""

import os
import resource
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from jaxnn import asr, io
from jaxnn.io.corpus import find_entries
from jaxnn.language import phrase_grammar

RATE, CHUNK = 16000, 1600
SAME_WORD = 0.15  # Seconds between the starts of a word and of its reference.


def timed_events(stream: asr.Stream, samples: np.ndarray) -> list[tuple[float, asr.Event]]:
    """Each event, with the seconds of audio that had been fed by then."""
    events = []
    for end in range(CHUNK, len(samples) + CHUNK, CHUNK):
        events += [(end / RATE, event) for event in stream.feed(samples[end - CHUNK : end])]
    return events + [(len(samples) / RATE, event) for event in stream.finish()]


def librispeech(data: Path, every: str = "1", model: str | None = None) -> None:
    """Each utterance has a new stream, and a second of silence after it."""
    folder, reference = data / "librispeech", defaultdict(list)
    for line in (folder / "dev.words.ctm").read_text().splitlines():
        name, _, start, length, word = line.split()[:5]
        reference[name].append((word.lower(), float(start), float(start) + float(length)))
    entries = find_entries(folder / "dev")[:: int(every)]
    speech = [asr.Utterance(*io.read_audio(one.audio), one.text()) for one in entries]
    loaded = io.load_model(model) if model else io.load_model()
    recognizer = asr.Recognizer(loaded, io.read_arpa(folder / "lm.arpa.xz"))
    texts, word_delays, final_delays = [], [], []
    for entry, one in zip(entries, speech, strict=True):
        events = timed_events(recognizer.stream(RATE), np.pad(one.samples, (0, RATE)))
        finals = [(at, event) for at, event in events if event.final and event.words]
        texts.append(" ".join(event.text for _, event in finals))
        shown = [(at, span) for at, event in events for span in event.words]
        said = reference[Path(entry.id).name]
        for word, start, end in said:
            near = (pair for pair in shown if abs(pair[1].start - start) < SAME_WORD)
            word_delays += [at - end for at, span in near if span.label.lower() == word][:1]
        final_delays += [at - said[-1][2] for at, _ in finals[-1:]]
    said = [one.text for one in speech]
    print(f"streams: {asr.score(said, texts).word_error:.2f}% word error")
    for name, delays in ("a word", word_delays), ("the final result", final_delays):
        median, late = 1000 * np.quantile(delays, [0.5, 0.9])
        print(f"{name}: {median:.0f} ms after its end, and nine in ten within {late:.0f} ms")
    files = [result.text for result in recognizer.recognize(speech)]
    print(f"files, with no speakers: {asr.score(said, files).word_error:.2f}% word error")


def commands(data: Path, hours: str = "10", count: str = "1") -> None:
    """Streams take turns. Each hears yes, no and the like from AN4, once in every five seconds."""
    entries = [one for one in find_entries(data / "an4/train") if len(one.text().split()) == 1]
    clips = [io.read_audio(one.audio)[0][: 3 * RATE] for one in entries]
    said = np.concatenate([np.pad(one, (0, 5 * RATE - len(one))) for one in clips])
    grammar = phrase_grammar(sorted({one.text().strip() for one in entries}))
    recognizer = asr.Recognizer(io.load_model(), grammar)
    sources = [chunks_of(said, 5 * at % (len(said) // RATE)) for at in range(int(count))]
    print_costs(recognizer, sources, float(hours))


def dictation(data: Path, hours: str = "10") -> None:
    """One stream hears every fifth utterance of dev over and over, with the model's own n-gram."""
    entries = find_entries(data / "librispeech/dev")[::5]
    said = np.concatenate([io.read_audio(one.audio)[0] for one in entries])
    print_costs(asr.Recognizer(io.load_model()), [chunks_of(said)], float(hours))


def chunks_of(samples: np.ndarray, start: int = 0) -> Iterator[np.ndarray]:
    """From `start` seconds on, without end."""
    chunks = samples[: len(samples) // CHUNK * CHUNK].reshape(-1, CHUNK)
    return islice(cycle(chunks), start * RATE // CHUNK, None)


def print_costs(
    recognizer: asr.Recognizer, sources: list[Iterator[np.ndarray]], hours: float
) -> None:
    """Of each tenth of the time, with a stream for each source."""
    streams = [recognizer.stream(RATE) for _ in sources]
    count = round(hours * 360 * RATE / CHUNK)
    for tenth in range(1, 11):
        began, words = time.process_time(), 0
        for chunks in islice(zip(*sources, strict=True), count):
            for stream, chunk in zip(streams, chunks, strict=True):
                words += sum(len(event.words) for event in stream.feed(chunk) if event.final)
        each = 1e6 * (time.process_time() - began) / (count * len(streams))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        print(f"{tenth}: {each:.0f} µs a chunk, {peak} MB, {words} words", flush=True)


if __name__ == "__main__":
    name, *arguments = sys.argv[1:] or ["librispeech"]
    runs = {run.__name__: run for run in (librispeech, commands, dictation)}
    if name not in runs or "JAXNN_DATA" not in os.environ:
        sys.exit(__doc__)
    runs[name](Path(os.environ["JAXNN_DATA"]), *arguments)
