"""Words and phones for LibriSpeech dev, beside the Montreal Forced Aligner and PocketSphinx.

Every row but the warm clip's times whole processes, from WAV files to files of times, on all cores.
The warm clip has one core, since neither peer can use more for it. `alignment_timit` adds TIMIT.
The peers get a dictionary of just the words that they need, with jaxnn's guesses for unknown ones,
while jaxnn opens its whole lexicon and guesses as it runs.

Each side's words are checked against Kaldi's: `aligned` is the share that it gave times to, and
`error_ms` their mean boundary error. A peer that gives none is `failed` or `stopped` at a time
limit, and then the ratio is only a lower bound.
"""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from praatio import textgrid

from benchmarks import alignment_timit
from benchmarks.alignment_mfa import Mfa, pronounced
from benchmarks.harness import Row, Timing, cache, corpus, one_core, peer, race, row
from benchmarks.tasks import as_wav
from experiments.timit import read_ctm
from jaxnn import asr, io
from jaxnn.language.lexicon import Lexicon, unstressed

Times = dict[str, np.ndarray]  # For each recording, the start and end [words, 2] of its words.

_SPEAKER_SHARE = 4  # The corpus is one speaker in so many: a quarter of an hour.
_CLIP_SECONDS = 4
_CORPUS_LIMIT, _HOUR_LIMIT = 120.0, 40.0  # The seconds that a peer gets.
_WORST_ERROR_MS = 50
_MFA_LONG_BEAMS = "--beam", "100", "--retry_beam", "400"  # As its manual advises for long files.


class Program(NamedTuple):
    command: Callable[[Path, Path], list]  # From a corpus or a WAV file, and a folder for results.
    environment: dict[str, str] | None = None

    def __call__(self, source: Path, limit: float | None = None) -> Timing:
        """Its result is the times that were written, or None if it had to be stopped."""
        with tempfile.TemporaryDirectory() as folder:
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            command, began = self.command(source, Path(folder)), time.perf_counter()
            process = subprocess.Popen(command, env=self.environment, process_group=0, **quiet)
            try:
                process.wait(limit)
            except subprocess.TimeoutExpired:
                return Timing(None, limit, limit)
            finally:
                seconds = time.perf_counter() - began
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
            return Timing(_read(Path(folder)), seconds, seconds)


def run() -> Iterator[Row]:
    yield from alignment_timit.rows(partial(_sphinx_dictionary, io.load_model().lexicon))
    folder, ctm = as_wav("librispeech/dev"), corpus("librispeech/dev.words.ctm")
    if folder and ctm:
        speakers = sorted(path for path in folder.iterdir() if path.is_dir())
        yield from compare(speakers, speakers[::_SPEAKER_SHARE], _reference(ctm))


def compare(speakers: list[Path], some: list[Path], reference: Times) -> Iterator[Row]:
    """The folders of `some` speakers are the corpus, and all of them are the long file."""
    clips = [clip for speaker in speakers for clip in sorted(speaker.glob("*.wav"))]
    texts = [clip.with_suffix(".lab").read_text("utf-8") for clip in clips]
    durations = np.array([soundfile.info(clip).duration for clip in clips])
    aligner = asr.Aligner(io.load_model())
    ours = Program(lambda source, out: [sys.executable, "-m", "jaxnn", "align", source, out])
    mfa = Mfa.find(aligner.model.lexicon, texts)
    sphinx = _sphinx_dictionary(aligner.model.lexicon, texts) if peer("pocketsphinx") else None
    peers, notes = {}, defaultdict(dict)
    if mfa:
        peers["MFA"], notes["MFA"] = (
            Program(mfa.command, mfa.environment),
            {"peer_model": mfa.model.name},
        )
    if sphinx:
        script = Path(__file__).with_name("alignment_sphinx.py")
        peers["PocketSphinx"] = Program(lambda *paths: [sys.executable, script, sphinx, *paths])
    if not peers:
        return

    def rows(case: str, timings: dict[str, Timing], truth: Times) -> Iterator[Row]:
        own = timings.pop("jaxnn")
        checks = _checks(own.result, truth)
        assert checks["aligned"] == 1 and checks["error_ms"] < _WORST_ERROR_MS, checks
        for name, theirs in timings.items():
            extra = {f"peer_{key}": value for key, value in _checks(theirs.result, truth).items()}
            yield row(case, name, own, theirs, **checks, **extra, **notes[name])

    clip = clips[np.abs(durations - _CLIP_SECONDS).argmin()]
    truth = {clip.stem: reference[clip.stem]}
    programs = {"jaxnn": ours, **peers}
    cold = race({name: partial(one, clip) for name, one in programs.items()}, rounds=3)
    cold = {name: timing._replace(result=timing.result.result) for name, timing in cold.items()}
    yield from rows("one clip, a new process", cold, truth)
    yield from rows("one clip, model loaded", _warm(clip, aligner, mfa, sphinx), truth)

    with tempfile.TemporaryDirectory() as folder:
        for speaker in some:
            shutil.copytree(speaker, Path(folder, "corpus", speaker.name))
        chosen = np.array([clip.parent in some for clip in clips])
        truth = {clip.stem: reference[clip.stem] for clip in np.array(clips)[chosen]}
        source = Path(folder, "corpus")
        first = ours(source)  # Fills the caches of compiled code.
        timings = {name: one(source, _CORPUS_LIMIT) for name, one in programs.items()}
        timings["jaxnn"] = timings["jaxnn"]._replace(first_seconds=first.seconds)
        yield from rows(f"a corpus of {durations[chosen].sum() / 60:.0f} minutes", timings, truth)

        source = Path(folder, "joined.wav")
        samples = [soundfile.read(clip, dtype="int16")[0] for clip in clips]
        soundfile.write(source, np.concatenate(samples), soundfile.info(clips[0]).samplerate)
        source.with_suffix(".lab").write_text(" ".join(texts), "utf-8")
        moved = zip(clips, durations.cumsum() - durations, strict=True)
        truth = {source.stem: np.vstack([reference[clip.stem] + start for clip, start in moved])}
        if mfa:
            peers["MFA"] = Program(
                lambda *paths: mfa.command(*paths, *_MFA_LONG_BEAMS), mfa.environment
            )
        timings = {"jaxnn": ours(source)} | {
            name: one(source, _HOUR_LIMIT) for name, one in peers.items()
        }
        yield from rows(f"{durations.sum() / 60:.0f} minutes in one file", timings, truth)


def _warm(
    clip: Path, aligner: asr.Aligner, mfa: Mfa | None, sphinx: str | None
) -> dict[str, Timing]:
    """Each side reads the clip and its text, and gives words and phones."""

    def ours() -> list:
        text = clip.with_suffix(".lab").read_text("utf-8")
        (result,) = aligner.align([asr.Utterance(*io.read_audio(clip), text)])
        return [(word.start, word.end) for word in result.words]

    with one_core(), contextlib.ExitStack() as stack:
        calls = {"jaxnn": ours}
        if mfa:
            calls["MFA"] = partial(stack.enter_context(mfa.loaded()), clip)
        if sphinx:
            from benchmarks.alignment_sphinx import align

            calls["PocketSphinx"] = lambda: [word[:2] for word in align(sphinx, clip)["words"]]
        timings = race(calls, rounds=120, budget=18)
    return {
        name: one._replace(result={clip.stem: np.array(one.result)})
        for name, one in timings.items()
    }


def _sphinx_dictionary(lexicon: Lexicon, texts: list[str]) -> str:
    lines = [
        f"{word}{f'({number})' * (number > 1)} {way}\n"
        for word, ways in pronounced(lexicon, texts).items()
        for number, way in enumerate(dict.fromkeys(" ".join(map(unstressed, w)) for w in ways), 1)
    ]
    cache("sphinx.dict").write_text("".join(lines), "utf-8")
    return str(cache("sphinx.dict"))


def _reference(ctm: Path) -> Times:
    return {name: np.array([one[1:] for one in spans]) for name, spans in read_ctm(ctm).items()}


def _read(folder: Path) -> Times:
    """The words of the recordings that got both words and phones. MFA may call a pause `<eps>`."""
    found = {
        path.stem: json.loads(path.read_text())
        for path in folder.glob("*.json")
        if path.stem != "report"
    }
    for path in folder.rglob("*.TextGrid"):
        grid = textgrid.openTextgrid(str(path), includeEmptyIntervals=False)
        found[path.stem] = {tier.name: tier.entries for tier in grid.tiers}
    return {
        name: np.array([word[:2] for word in tiers["words"] if word[2] != "<eps>"])
        for name, tiers in found.items()
        if tiers["phones"]
    }


def _checks(times: Times | None, truth: Times) -> Row:
    whole = [name for name, own in (times or {}).items() if own.shape == truth[name].shape]
    if not whole:
        return {"aligned": 0.0, "status": "stopped" if times is None else "failed"}
    errors = np.vstack([times[name] - truth[name] for name in whole])
    aligned = len(errors) / sum(map(len, truth.values()))
    return {"aligned": aligned, "error_ms": 1000 * float(np.abs(errors).mean())}
