"""Kaldi's `FasterDecoder` on a jaxnn graph, with a process for each core as in Kaldi's recipes."""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from jaxnn import hmm
from jaxnn.machine import usable_cores

_worker: dict[str, Any] = {}  # What a process was given when it started.


class Decoded(NamedTuple):
    units: np.ndarray  # [frames]
    score: float  # -inf if no final state survived the beam.


def to_fst(graph: hmm.Graph) -> Any:
    """The graph in the form that Kaldi decodes fastest from. Label `unit + 1` reads a unit."""
    import kaldifst

    return kaldifst.StdConstFst(kaldifst.compile(hmm.to_openfst(graph), keep_state_numbering=True))


def decode(fst: Any, scores: Sequence[np.ndarray], **options: Any) -> list[Decoded]:
    """The best path that survives, for each of `scores`. Options go to `FasterDecoderOptions`."""
    import kaldi_decoder
    import kaldifst

    decoder = kaldi_decoder.FasterDecoder(fst, kaldi_decoder.FasterDecoderOptions(**options))
    results = []
    for rows in scores:
        decoder.decode(kaldi_decoder.DecodableCtc(rows))
        _, labels, _, cost = kaldifst.get_linear_symbol_sequence(decoder.get_best_path()[1])
        score = -(cost.value1 + cost.value2) if decoder.reached_final() else -np.inf
        results.append(Decoded(np.array(labels, np.int32) - 1, score))
    return results


@contextmanager
def on_every_core(
    graph: hmm.Graph, scores: Sequence[np.ndarray]
) -> Iterator[Callable[..., list[Decoded]]]:
    """A function from options to `decode`'s result. Each process holds the inputs already.

    Threads would not do, since the decoder keeps Python's lock.
    """
    cores = usable_cores()
    longest_first = np.argsort([-len(rows) for rows in scores])
    shares = [longest_first[core::cores] for core in range(cores)]
    context = multiprocessing.get_context("spawn")  # JAX's threads do not survive a fork.
    with ProcessPoolExecutor(cores, context, _start_worker, (graph, scores)) as pool:

        def decode_all(**options: Any) -> list[Decoded]:
            results = {}
            jobs = [pool.submit(_decode_share, share, options) for share in shares]
            for share, job in zip(shares, jobs, strict=True):
                results.update(zip(share, job.result(), strict=True))
            return [results[index] for index in range(len(scores))]

        yield decode_all


def _start_worker(graph: hmm.Graph, scores: Sequence[np.ndarray]) -> None:
    _worker.update(fst=to_fst(graph), scores=scores)


def _decode_share(share: np.ndarray, options: dict[str, Any]) -> list[Decoded]:
    return decode(_worker["fst"], [_worker["scores"][index] for index in share], **options)
