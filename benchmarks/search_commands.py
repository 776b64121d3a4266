"""Whole `jaxnn decode` processes on LibriSpeech, from the ARPA file and WAV files to text."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import soundfile

from benchmarks.harness import Row, command
from jaxnn import jobs


def run(model: Path, lm: Path, corpus: Path, graph_seconds: float) -> Iterator[Row]:
    """`graph_seconds` is what Kaldi's graph took to make."""
    clips = sorted(corpus.rglob("*.wav"))
    with tempfile.TemporaryDirectory() as folder:
        caches = {
            name: f"{folder}/{name}" for name in ("NUMBA_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR")
        }

        def decode(audio: Path, out: str) -> Row:
            used = command("decode", audio, out, "--model", model, "--lm", lm, **caches)
            return {"context": True, **used}

        for state in "cold", "warm":
            used = decode(clips[0], f"{folder}/{state}")
            yield {
                "case": f"ARPA file to first word, caches {state}",
                "peer": "making Kaldi's graph",
                "ratio": graph_seconds / used["seconds"],
                **used,
            }
        used = decode(corpus, f"{folder}/all")
        yield {
            "case": "LibriSpeech dev from WAV to text",
            "peer": "real time on one core",
            "ratio": sum(soundfile.info(clip).duration for clip in clips) / used["cpu_seconds"],
            "word_error": jobs.score(corpus, f"{folder}/all").word_error,
            **used,
        }
