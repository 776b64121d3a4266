"""Whole `jaxnn spot` and `jaxnn decode` processes, on every fourth speaker of LibriSpeech dev."""

import csv
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, command, corpus
from jaxnn.io.corpus import find_entries


def run() -> Iterator[Row]:
    if not (dev := corpus("librispeech/dev")):
        return
    with tempfile.TemporaryDirectory() as name:
        speech, out, listed = (Path(name, part) for part in ("speech", "out", "keywords"))
        for speaker in sorted(dev.iterdir())[::4]:
            shutil.copytree(speaker, speech / speaker.name)
        words = Counter(word for one in find_entries(speech) for word in one.text().lower().split())
        keywords = [word for word, _ in words.most_common() if len(word) > 7][:50]
        listed.write_text("\n".join(keywords))
        for audio in min(speech.iterdir()), speech:  # One speaker first, to fill the caches.
            spot = command("spot", audio, out, "--keywords", listed)
            decode = command("decode", audio, out, "--model", "english")
        hits = Counter(row[2] for row in csv.reader((out / "hits.csv").read_text().splitlines()))
        decoded = Counter((out / "text").read_text().lower().split())
    said = Counter({word: words[word] for word in keywords})
    yield {
        "case": "50 keywords in 15 min",
        "peer": "jaxnn decode",
        "ratio": decode["seconds"] / spot["seconds"],
        "peer_seconds": decode["seconds"],
        "peer_cpu_seconds": decode["cpu_seconds"],
        "found": (hits & said).total() / said.total(),
        "peer_found": (decoded & said).total() / said.total(),
        **spot,
    }
