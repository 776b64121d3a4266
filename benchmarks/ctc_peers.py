"""python ctc_peers.py PEER LOGITS.npz TOKENS.json LM.arpa WORKERS

A peer's CTC decoder in a process of its own, since pyctcdecode needs NumPy 1. Each line of input is
a JSON object of settings, with `every` to take every nth utterance. Each line of output gives the
`texts` and the `seconds` that decoding took. Loading, and starting the workers, are not timed.
"""

import functools
import json
import multiprocessing
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Decode = Callable[[np.ndarray], str]
_shared: dict[str, Any] = {}  # Forked workers find the decoder and the logits here.


def pyctcdecode(tokens: list[str], arpa: str) -> Callable[..., Decode]:
    from pyctcdecode import build_ctcdecoder

    decoder = build_ctcdecoder(tokens, arpa)

    def configured(alpha: float, beta: float, unk_score_offset: float, **search: Any) -> Decode:
        decoder.reset_params(alpha=alpha, beta=beta, unk_score_offset=unk_score_offset)
        return functools.partial(decoder.decode, **search)

    return configured


def flashlight(tokens: list[str], arpa: str) -> Callable[..., Decode]:
    from flashlight.lib.text import decoder as fl
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary

    unigrams = Path(arpa).read_text("utf-8").partition("\\1-grams:")[2].partition("\\2-grams:")[0]
    words = [line.split()[1] for line in unigrams.strip().splitlines()]
    lm, gap = KenLM(arpa, Dictionary(words)), tokens.index("|")
    trie, start = fl.Trie(len(tokens), gap), lm.start(False)
    for number, word in enumerate(words):
        if set(word) <= set(tokens):
            trie.insert([*map(tokens.index, word), gap], number, lm.score(start, number)[1])
    trie.smear(fl.SmearingMode.MAX)

    def configured(**settings: Any) -> Decode:
        options = fl.LexiconDecoderOptions(
            **settings, sil_score=0, log_add=False, criterion_type=fl.CriterionType.CTC
        )
        decoder = fl.LexiconDecoder(options, trie, lm, gap, 0, words.index("<unk>"), [], False)

        def decode(scores: np.ndarray) -> str:
            found = decoder.decode(scores.ctypes.data, *scores.shape)
            return " ".join(words[word] for word in found[0].words if word >= 0) if found else ""

        return decode

    return configured


def _decode(index: int) -> str:
    return _shared["decode"](_shared["scores"][index])


def main(peer: str, logits: str, tokens: str, arpa: str, workers: str) -> None:
    make = {"pyctcdecode": pyctcdecode, "flashlight-text": flashlight}[peer]
    configured = make(json.loads(Path(tokens).read_text("utf-8")), arpa)
    scores = [x - np.logaddexp.reduce(x, axis=1, keepdims=True) for x in np.load(logits).values()]
    for line in sys.stdin:
        settings = json.loads(line)
        chosen = range(0, len(scores), settings.pop("every", 1))
        _shared.update(decode=configured(**settings), scores=scores)
        with multiprocessing.get_context("fork").Pool(int(workers)) as pool:
            began = time.perf_counter()
            texts = pool.map(_decode, chosen, chunksize=8)
            print(json.dumps({"texts": texts, "seconds": time.perf_counter() - began}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
