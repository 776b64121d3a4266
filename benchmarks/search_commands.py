"""Whole `jaxnn decode` processes on LibriSpeech, from the ARPA file and WAV files to text."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import soundfile

from benchmarks.harness import Row
from jaxnn import jobs

# A process inherits its parent's peak memory, so a small one stands in between.
_MEASURE = """
import json, resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps({
    "seconds": time.perf_counter() - began,
    "cpu_seconds": used.ru_utime + used.ru_stime,
    "megabytes": used.ru_maxrss >> (20 if sys.platform == "darwin" else 10),
}))
"""


def run(model: Path, lm: Path, corpus: Path, graph_seconds: float) -> Iterator[Row]:
    """`graph_seconds` is what Kaldi's graph took to make."""
    clips = sorted(corpus.rglob("*.wav"))
    with tempfile.TemporaryDirectory() as folder:
        caches = {
            name: f"{folder}/{name}" for name in ("NUMBA_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR")
        }

        def decode(audio: Path, out: str) -> Row:
            command = "-m", "jaxnn", "decode", audio, out, "--model", model, "--lm", lm
            done = subprocess.run(
                [sys.executable, "-c", _MEASURE, sys.executable, *command],
                env=os.environ | caches,
                capture_output=True,
                text=True,
            )
            if done.returncode:
                raise RuntimeError(done.stderr)
            return {"context": True, **json.loads(done.stdout)}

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
