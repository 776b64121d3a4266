"""Where does the time go, in each command and each main library call, on a clip and on an hour?

python experiments/timing.py [WORD]...

The speech is Debian's English prompts, or else the demo's selection of them, repeated under new
speakers' names. A cold run is the first after installing, with empty caches. A warm one is the same
command again, or the same call again in the same process. With WORDs, only the cases that hold one
of them run.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path

from phases import PHASES, split

COMMANDS = [
    "validate {speech}",
    "export {speech} out --what fbank",
    "export {speech} out --what posteriors",
    "align {speech} out",
    "decode {speech} out",
    "score {speech} {speech}.text",
    "lm train {speech}.txt {speech}.arpa",
    "lm perplexity {speech}.arpa {speech}.txt",
]
CALLS = ["features.extract", "asr.extract", "Aligner.align", "Recognizer.recognize"]
CASES = [
    "--help",
    *(command.format(speech=speech) for command in COMMANDS for speech in ("clip", "hour")),
    "align hour.wav out",
    "demo out",
    "train hour hour.model",
    *(f"{call} {speech}" for call in CALLS for speech in ("clip", "hour")),
]


def lay_out(folder):
    """The corpora `clip` and `hour`, their texts in two forms, and the hour as one file."""
    import numpy as np
    import soundfile
    from prompts import prompts

    spoken = [one for one in prompts("en") if not re.search(r"[][()<>]", one[2])]
    if not spoken:
        from jaxnn import io, jobs

        for samples, rate, text, _, name in io.read_corpus(jobs.DEMO_CORPUS / "train"):
            spoken.append((Path(name).name, folder / f"{len(spoken)}.wav", text))
            soundfile.write(spoken[-1][1], samples, rate)
    ends = np.cumsum(5 * [soundfile.info(audio).duration for _, audio, _ in spoken])
    hour = [(f"{copy}/{name}", *rest) for copy in range(5) for name, *rest in spoken]
    corpora = {"hour": hour[: ends.searchsorted(3600) + 1]}
    corpora["clip"] = [one for one in spoken if one[0] == "agent-pass"]
    for corpus, entries in corpora.items():
        for name, audio, text in entries:
            (folder / corpus / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(audio, folder / corpus / f"{name}.wav")
            (folder / corpus / f"{name}.lab").write_text(text)
        heard = (f"{name} {text.partition(' ')[2]}\n" for name, _, text in entries)
        (folder / f"{corpus}.text").write_text("".join(heard))  # Each lacks a word.
        (folder / f"{corpus}.txt").write_text("".join(f"{text}\n" for *_, text in entries))
    samples = [soundfile.read(audio, dtype="int16")[0] for _, audio, _ in corpora["hour"]]
    soundfile.write(folder / "hour.wav", np.concatenate(samples), 8000)


def prepared(call, corpus):
    from jaxnn import asr, features, io

    speech = list(io.read_corpus(corpus))
    if call == "features.extract":
        return partial(features.extract, [one.samples for one in speech], features.Filterbank(8000))
    model = io.load_model()
    if call == "asr.extract":
        return lambda: sum(1 for _ in asr.extract(speech, "posteriors", model))
    if call == "Aligner.align":
        return partial(asr.Aligner(model).align, speech)
    return partial(asr.Recognizer(model).recognize, speech)


def in_this_process(words):
    """The seconds of each phase: of one command, or of a first and a second call."""
    with split() as first:
        if words[0] in CALLS:
            (call := prepared(*words))()
        else:
            from jaxnn.cli import program

            sys.argv[1:] = words
            try:
                program()
            except SystemExit as stop:
                assert not stop.code, stop.code
    if words[0] not in CALLS:
        return [first]
    with split() as second:
        call()
    return [first, second]


def cold_and_warm(case, folder):
    runs = []
    with tempfile.TemporaryDirectory() as caches:
        environment = os.environ | {"XDG_CACHE_HOME": caches, "NUMBA_CACHE_DIR": caches}
        while len(runs) < 2:
            with suppress(FileNotFoundError):
                shutil.rmtree(folder / "out")
            command = [sys.executable, Path(__file__).resolve(), "child", *case.split()]
            done = subprocess.run(command, cwd=folder, env=environment, capture_output=True)
            assert not done.returncode, done.stderr.decode()
            runs += json.loads(done.stdout)
    return runs


if sys.argv[1:2] == ["child"]:
    with redirect_stdout(sys.stderr):
        runs = in_this_process(sys.argv[2:])
    print(json.dumps(runs))
else:
    with tempfile.TemporaryDirectory() as name:
        lay_out(Path(name))
        print(f"{'':46}{'total':>8}", *(f"{phase:>8}" for phase in PHASES), sep="")
        for case in CASES:
            if not sys.argv[1:] or set(sys.argv[1:]) & set(case.split()):
                for state, run in zip(
                    ("cold", "warm"), cold_and_warm(case, Path(name)), strict=True
                ):
                    seconds = (f"{one:8.3f}" for one in (sum(run.values()), *run.values()))
                    print(f"{case:41}{state:5}", *seconds, sep="", flush=True)
