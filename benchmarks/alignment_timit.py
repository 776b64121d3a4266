"""The rows of `alignment` for TIMIT, whose boundaries were placed by its own labellers.

Each side is loaded beforehand and gets one core, and goes from WAV files to times. `words_ms` and
`phones_ms` are mean errors over starts and ends, and `aligned` is the share of the words that got
times. The wav2vec2 row is its plain CTC alignment as jaxnn computes it, which gives no phones.
"""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.harness import Row, corpus, one_core, peer, race, row, say
from experiments.timit import Spans, errors, in_noise, read_ctm
from jaxnn import asr, io
from jaxnn.errors import InputError

Tiers = Mapping[str, Spans]
_WAV2VEC2 = "facebook/wav2vec2-base-960h"


def rows(sphinx_dictionary: Callable[[list[str]], str]) -> Iterator[Row]:
    if not (timit := corpus("timit")) or not (noise := corpus("noise")):
        return
    speech = list(io.read_corpus(timit / "corpus"))
    truth = {tier: read_ctm(timit / f"{tier}.ctm") for tier in ("words", "phones")}
    aligners = {"jaxnn": partial(_jaxnn, asr.Aligner(io.load_model()), list(truth))}
    if peer("pocketsphinx"):
        aligners["PocketSphinx"] = partial(_sphinx, sphinx_dictionary([u.text for u in speech]))
    try:
        plain = asr.Aligner(replace(io.load_wav2vec2(_WAV2VEC2), refiner=None))
        aligners["wav2vec2"] = partial(_jaxnn, plain, ["words"])
    except InputError as error:
        say(f"skipping the rows that need wav2vec2 ({error})")

    for case, heard in ("TIMIT", speech), ("TIMIT in noise at 10 dB", in_noise(speech, noise)):
        with tempfile.TemporaryDirectory() as folder, one_core():
            _write(Path(folder), heard)
            calls = {name: partial(align, Path(folder)) for name, align in aligners.items()}
            timings = race(calls, rounds=1)
        ours = timings.pop("jaxnn")
        for name, theirs in timings.items():
            extra = _errors(ours.result, truth) | _errors(theirs.result, truth, "peer_")
            extra |= {} if "phones" in theirs.result else {"context": True}
            yield row(case, name, ours, theirs, **extra)


def _write(folder: Path, speech: Sequence[asr.Utterance]) -> None:
    for one in speech:
        path = folder / f"{one.id}.wav"
        path.parent.mkdir(exist_ok=True)
        soundfile.write(path, one.samples / max(1, np.abs(one.samples).max()), one.sample_rate)
        path.with_suffix(".lab").write_text(one.text, "utf-8")


def _jaxnn(aligner: asr.Aligner, tiers: Sequence[str], folder: Path) -> Tiers:
    results = aligner.align(io.read_corpus(folder))
    return {tier: {Path(one.id).name: getattr(one, tier) for one in results} for tier in tiers}


def _sphinx(dictionary: str, folder: Path) -> Tiers:
    from benchmarks.alignment_sphinx import align

    tiers: dict[str, dict] = {"words": {}, "phones": {}}
    for path in sorted(folder.rglob("*.wav")):
        with contextlib.suppress(RuntimeError):  # Its beam lost every path.
            for tier, spans in align(dictionary, path).items():
                # A word's second pronunciation is named `word(2)`.
                tiers[tier][path.stem] = [(name.split("(")[0], *times) for *times, name in spans]
    return tiers


def _errors(found: Tiers, truth: Tiers, prefix: str = "") -> Row:
    signed = {tier: errors(spans, truth[tier]) for tier, spans in found.items()}
    means = {f"{prefix}{tier}_ms": float(np.abs(own).mean()) for tier, own in signed.items()}
    aligned = len(signed["words"]) / sum(map(len, truth["words"].values()))
    return means | {f"{prefix}aligned": aligned}
