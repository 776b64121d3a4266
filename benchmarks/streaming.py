"""Streams against PocketSphinx on one core. Both take chunks of 100 ms, and give partial words.

Each utterance has some of its own background added at the end, so that a stream can find that end.
PocketSphinx gets the same chunks, and is told. A speaker has one stream, as a user would, and
PocketSphinx likewise carries its mean from one utterance to the next. Each has its English model.
"""

import lzma
import time
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Row, cache, corpus, one_core, peer
from jaxnn import asr, io
from jaxnn.language import UNKNOWN, LanguageModel, jsgf_grammar

RATE, CHUNK = 16000, 1600
GAP_CHUNKS = 5

DIGITS = ["oh", "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
EVERY = 3  # Of LibriSpeech's speakers, each with one utterance.

Speaker = Sequence[np.ndarray]  # The 16-bit samples of each utterance.


def with_pause(samples: np.ndarray) -> np.ndarray:
    """As 16-bit integers, with copies of the quietest chunk after them."""
    chunks = samples[: len(samples) // CHUNK * CHUNK].reshape(-1, CHUNK)
    whole = np.concatenate([samples, *[chunks[chunks.var(axis=1).argmin()]] * GAP_CHUNKS])
    return (32767 * whole.clip(-1, 1)).round().astype(np.int16)


def ours(recognizer: asr.Recognizer, speaker: Speaker) -> list[str]:
    stream, events, ends = recognizer.stream(RATE), [], [0.0]
    for samples in speaker:
        for at in range(0, len(samples), CHUNK):
            events += stream.feed(samples[at : at + CHUNK])
        ends.append(ends[-1] + len(samples) / RATE)
    texts: list[list[str]] = [[] for _ in speaker]
    for event in events + stream.finish():
        for word in event.words if event.final else ():
            texts[bisect(ends, word.start) - 1].append(word.label)
    return [" ".join(words) for words in texts]


def theirs(decoder: Any, speaker: Speaker) -> list[str]:
    texts = []
    for samples in speaker:
        decoder.start_utt()
        for at in range(0, len(samples), CHUNK):
            decoder.process_raw(samples[at : at + CHUNK].tobytes())
            decoder.hyp()
        decoder.end_utt()
        texts.append(decoder.hyp().hypstr if decoder.hyp() else "")
    return texts


def compare(case: str, language: LanguageModel, decoder: Any, speech: list[asr.Utterance]) -> Row:
    recognizer = asr.Recognizer(io.load_model(), language)
    began = time.perf_counter()
    recognizer.stream(RATE)
    compile_seconds = time.perf_counter() - began
    contenders: list[tuple[Callable[..., list[str]], Any]] = [(ours, recognizer), (theirs, decoder)]
    seconds, texts, heard = [0.0, 0.0], [[], []], 0.0
    for _, own in groupby(speech, lambda one: one.speaker):
        speaker = [with_pause(one.samples) for one in own]
        heard += sum(map(len, speaker)) / RATE
        for at, (listen, engine) in enumerate(contenders):
            began = time.process_time()
            texts[at] += listen(engine, speaker)
            seconds[at] += time.process_time() - began
    errors = [asr.score([one.text for one in speech], found).word_error for found in texts]
    if max(errors) > 50:
        raise AssertionError(f"the word errors on {case} are {errors}")
    return {
        "case": case,
        "peer": "pocketsphinx",
        "ratio": seconds[1] / seconds[0],
        "seconds": seconds[0],
        "peer_seconds": seconds[1],
        "compile_seconds": compile_seconds,
        "times_real_time": heard / seconds[0],
        "word_error": errors[0],
        "peer_word_error": errors[1],
    }


def an4(sphinx: Any, folder: Path) -> Iterator[Row]:
    """Loops of words, which PocketSphinx gets in the form that suits it best.

    Its language weight is put into the grammar, since from plain JSGF it inserts many words. Its
    lattice pass is off, for with that a loop takes minutes.
    """
    speech, ngram = list(io.read_corpus(folder / "test")), io.read_arpa(folder / "lm.arpa")
    decoder = sphinx.Decoder(lm=None, bestpath=False, loglevel="FATAL")
    words = [word.lower() for word in ngram.words if word != UNKNOWN]
    words = [word for word in words if decoder.lookup_word(word)]
    numbers = [one for one in speech if set(one.text.lower().split()) <= set(DIGITS)]
    for name, vocabulary, said in ("AN4's words", words, speech), ("digits", DIGITS, numbers):
        chance = len(vocabulary) ** -decoder.config["lw"]
        loop = decoder.create_fsg(name, 0, 0, [(0, 0, chance, word) for word in vocabulary])
        decoder.add_fsg(name, loop)
        decoder.activate_search(name)
        text = f"#JSGF V1.0; grammar loop; public <loop> = ({' | '.join(vocabulary)})+;"
        yield compare(f"a grammar of {name}", jsgf_grammar(text), decoder, said)


def librispeech(sphinx: Any, folder: Path) -> Row:
    """PocketSphinx's later passes only correct an utterance once it has ended, and are left on."""
    if not (path := cache("librispeech-lower-case.arpa")).exists():
        with lzma.open(folder / "lm.arpa.xz", "rt", encoding="utf-8") as file:
            path.write_text(file.read().lower(), "utf-8")
    speakers = sorted(one for one in (folder / "dev").iterdir() if one.is_dir())[::EVERY]
    speech = [next(iter(io.read_corpus(one)))._replace(speaker=one.name) for one in speakers]
    decoder = sphinx.Decoder(lm=str(path), loglevel="FATAL")
    return compare("LibriSpeech's trigram", io.read_arpa(path), decoder, speech)


def run() -> Iterator[Row]:
    if not (sphinx := peer("pocketsphinx")):
        return
    with one_core():
        if folder := corpus("an4"):
            yield from an4(sphinx, folder)
        if folder := corpus("librispeech"):
            yield librispeech(sphinx, folder)
