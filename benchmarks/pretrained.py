"""Whisper base on clips and on one long file, against faster-whisper and transformers.

All three are loaded beforehand, get the same samples and use every core. The peers decode greedily,
are told the language and give no word times. jaxnn's time includes detecting the language, its
second tries and aligning every word. JAXNN_MINUTES sets the length of the clips together, and the
long file has five times as much.
"""

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from benchmarks import wav2vec2
from benchmarks.harness import Row, Timing, cache, corpus, peer, race, row
from jaxnn import asr, io
from jaxnn.io.hub import open_pretrained
from jaxnn.machine import usable_cores

MODEL, RATE = "openai/whisper-base", 16000
DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]

Contender = Callable[[Sequence[asr.Utterance]], list[str]]


def word_error(speech: Sequence[asr.Utterance], texts: Sequence[str]) -> float:
    """Without case, punctuation or hyphens, and with each digit read as a word."""

    def plain(text: str) -> str:
        return re.sub(r"[0-9]", lambda digit: f" {DIGITS[int(digit[0])]} ", text.replace("-", " "))

    return asr.score([plain(one.text) for one in speech], list(map(plain, texts))).word_error


def jaxnn() -> Contender:
    transcriber = asr.Transcriber(io.load_whisper(MODEL), {"en": asr.Aligner(io.load_model())})
    return lambda speech: [one.text for one in transcriber.recognize(speech)]


def faster_whisper(long: bool) -> Contender | None:
    """In int8. Clips go to a worker on each core, and a long file to its batched pipeline."""
    if not (package := peer("faster_whisper")) or not peer("transformers"):
        return None
    from ctranslate2.converters import TransformersConverter

    folder, cores = cache("faster-whisper-base"), usable_cores()
    if not (folder / "tokenizer.json").exists():
        converter = TransformersConverter(MODEL, copy_files=["tokenizer.json"])
        converter.convert(str(folder), quantization="int8", force=True)
    workers = 1 if long else cores
    model = package.WhisperModel(
        str(folder), "cpu", compute_type="int8", cpu_threads=cores // workers, num_workers=workers
    )
    pipeline = package.BatchedInferencePipeline(model) if long else model

    def transcribe(one: asr.Utterance) -> str:
        options = {"language": "en", "beam_size": 1, "best_of": 1, "without_timestamps": True}
        return "".join(segment.text for segment in pipeline.transcribe(one.samples, **options)[0])

    def run(speech: Sequence[asr.Utterance]) -> list[str]:
        with ThreadPoolExecutor(workers) as pool:
            return list(pool.map(transcribe, speech))

    return run


def transformers(long: bool) -> Contender | None:
    """In batches of eight, and in bfloat16 where the processor has it."""
    if not (package := peer("transformers")) or not (torch := peer("torch")):
        return None
    dtype = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    folder = str(open_pretrained(MODEL, ["whisper"]).path("config.json").parent)
    pipeline = package.pipeline("automatic-speech-recognition", folder, dtype=dtype, device="cpu")
    options = {"batch_size": 8, "generate_kwargs": {"language": "en", "num_beams": 1}}
    options |= {"chunk_length_s": 30} if long else {}
    return lambda speech: [
        one["text"] for one in pipeline([one.samples for one in speech], **options)
    ]


def cases() -> Iterator[tuple[str, list[asr.Utterance], bool]]:
    seconds = 60 * float(os.environ.get("JAXNN_MINUTES", 2))
    for name, long in ("commonvoice", False), ("librispeech", True):
        if folder := corpus(f"{name}/dev"):
            speech = list(io.read_corpus(folder))
            ends = np.cumsum([len(one.samples) / RATE for one in speech])
            if long:
                speech = speech[: 1 + np.searchsorted(ends, 5 * seconds)]
                samples = np.concatenate([one.samples for one in speech])
                speech = [asr.Utterance(samples, RATE, " ".join(one.text for one in speech))]
            else:
                speech = speech[:: max(1, round(ends[-1] / seconds))]
            minutes = sum(len(one.samples) for one in speech) / RATE / 60
            kind = "one file" if long else f"{len(speech)} clips"
            yield f"Whisper base, {kind} of {name}, {minutes:.1f} min", speech, long


def timed(contender: Contender, speech: Sequence[asr.Utterance]) -> Timing:
    """A peer compiles nothing and is slow, so it warms up on a few seconds and then runs once."""
    contender([speech[0]._replace(samples=speech[0].samples[: 3 * RATE])])
    began = time.perf_counter()
    texts = contender(speech)
    return Timing(texts, *[time.perf_counter() - began] * 2)


def run() -> Iterator[Row]:
    transcribe = jaxnn()
    for case, speech, long in cases():
        ours = race({"ours": partial(transcribe, speech)}, rounds=1)["ours"]
        for name, make in {"faster-whisper": faster_whisper, "transformers": transformers}.items():
            if contender := make(long):
                theirs = timed(contender, speech)
                mine, its = (word_error(speech, one.result) for one in (ours, theirs))
                yield row(case, name, ours, theirs, word_error=mine, peer_word_error=its)
    yield from wav2vec2.run()
