"""CTC beam search with a trigram, on wav2vec2's logits for LibriSpeech dev.

Each side gets log posteriors, gives text and uses every core. Loading is not timed. The settings of
all three were tuned on every second utterance, and each peer has the narrowest beam that made no
more errors there. flashlight-text's decoder for word n-grams cannot spell unknown words.

pyctcdecode needs NumPy 1, so it gets an environment of its own. That is made the first time, which
compiles KenLM, unless JAXNN_PYCTCDECODE names the Python of one that has both.
"""

import json
import lzma
import os
import statistics
import subprocess
import sys
import venv
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, Timing, cache, corpus, peer, race, row, say
from benchmarks.wav2vec2 import MODEL
from jaxnn import asr, io
from jaxnn.machine import usable_cores

SETTINGS = {
    "pyctcdecode": {"alpha": 0.2, "beta": 0.5, "unk_score_offset": -10.0, "beam_width": 8},
    "flashlight-text": {
        "lm_weight": 1.5,
        "word_score": 0.0,
        "unk_score": -15.0,
        "beam_size": 20,
        "beam_size_token": 4,
        "beam_threshold": 25.0,
    },
}


def inputs(folder: Path) -> tuple[Path, Path, Path]:
    """The files of the logits, their tokens and the trigram."""
    logits, tokens, arpa = map(cache, ["wav2vec2-dev.npz", "wav2vec2-tokens.json", "lm.arpa"])
    if not logits.exists():
        say("running wav2vec2 on LibriSpeech dev, once")
        model = io.load_wav2vec2(MODEL)
        tokens.write_text(json.dumps(model.acoustic.topology.tokens))
        arpa.write_bytes(lzma.decompress((folder / "lm.arpa.xz").read_bytes()))
        clips = list(model.clips(io.read_corpus(folder / "dev")))
        np.savez(logits, **{one.id: one.scores for one in model.acoustic.emissions(clips)})
    return logits, tokens, arpa


def python_for(name: str) -> str | None:
    if name == "flashlight-text":
        return peer("flashlight.lib.text") and sys.executable
    if given := os.environ.get("JAXNN_PYCTCDECODE"):
        return given
    folder = cache("pyctcdecode")
    if not (folder / ".complete").exists():
        say("making an environment for pyctcdecode, once")
        venv.create(folder, with_pip=True)
        if subprocess.run([folder / "bin/pip", "install", "-q", name, "kenlm"]).returncode:
            return say("skipping the rows that need pyctcdecode, which did not install")
        (folder / ".complete").touch()
    return str(folder / "bin/python")


def timed_peer(name: str, python: str, files: tuple[Path, ...], rounds: int = 3) -> Timing:
    script = Path(__file__).with_name("ctc_peers.py")
    command = [python, script, name, *files, str(usable_cores())]
    lines = f"{json.dumps(SETTINGS[name])}\n" * rounds
    output = subprocess.run(command, input=lines, stdout=subprocess.PIPE, text=True, check=True)
    runs = list(map(json.loads, output.stdout.splitlines()))
    seconds = [one["seconds"] for one in runs]
    return Timing(runs[0]["texts"], statistics.median(seconds), seconds[0])


def run() -> Iterator[Row]:
    if not (folder := corpus("librispeech")):
        return
    files = logits, tokens, arpa = inputs(folder)
    chapters = (path.read_text().splitlines() for path in folder.glob("dev/*/*/*.trans.txt"))
    texts = dict(line.split(" ", 1) for lines in chapters for line in lines)
    topology = asr.Ctc.of(json.loads(tokens.read_text()))
    speech = [asr.Emissions.from_ctc(x, topology, 0.02, id=id) for id, x in np.load(logits).items()]
    references = [texts[Path(one.id).name] for one in speech]
    decoder = asr.Decoder(topology, io.read_arpa(arpa))
    ours = race({"text": lambda: decoder.transcribe(speech)})
    timed = {"text, times and confidences": lambda: [one.text for one in decoder.decode(speech)]}
    ours |= race(timed, rounds=1)
    for name in SETTINGS:
        if python := python_for(name):
            theirs = timed_peer(name, python, files)
            for case, timing in ours.items():
                yield row(
                    f"an hour with a trigram: {case}",
                    name,
                    timing,
                    theirs,
                    word_error=asr.score(references, timing.result).word_error,
                    peer_word_error=asr.score(references, theirs.result).word_error,
                    context=case != "text",
                )
