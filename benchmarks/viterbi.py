"""Exact Viterbi against Kaldi's pruned `FasterDecoder`, on AN4's graph and the same scores.

Both use every core. jaxnn's time includes the batching and padding that `jaxnn decode` does. Kaldi
gets the narrowest whole beam at which it finds the exact best path, frame for frame, in 95% of the
utterances. Context rows give the beams at which it does so in 80% and in all of them.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks import kaldi, tasks
from benchmarks.harness import Row, peer, race, row
from jaxnn import hmm
from jaxnn.asr import paths

AGREEMENT = 0.95
CONTEXT_AGREEMENTS = 0.8, 1.0
WIDEST_BEAM = 20


def exact_units(graph: hmm.Graph, scores: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The unit of each frame on each utterance's best path."""
    found = {}
    for group in paths.batches([len(rows) for rows in scores]):
        best = paths.best_paths(graph, [scores[index] for index in group], scale=1.0)
        found.update(zip(group, best, strict=True))
    return [graph.units[found[index]] for index in range(len(scores))]


def run() -> Iterator[Row]:
    if not (peer("kaldi_decoder") and peer("kaldifst") and (task := tasks.an4_search())):
        return
    arcs = (task[name] for name in ("units", "sources", "targets", "weights"))
    graph = hmm.from_arcs(*arcs, initial=task["initial"], final=task["final"])
    scores = np.split(task["scores"], np.cumsum(task["lengths"])[:-1])
    cold = race({"jaxnn": lambda: exact_units(graph, scores)}, rounds=1)["jaxnn"]

    targets = sorted([AGREEMENT, *CONTEXT_AGREEMENTS])
    with kaldi.on_every_core(graph, scores) as decode:
        for beam in range(1, WIDEST_BEAM + 1):
            pairs = zip(cold.result, decode(beam=beam), strict=True)
            agreement = float(np.mean([np.array_equal(ours, its.units) for ours, its in pairs]))
            while targets and agreement >= targets[0]:
                target = targets.pop(0)
                timings = race(
                    {
                        "jaxnn": lambda: exact_units(graph, scores),
                        "kaldi": lambda beam=beam: decode(beam=beam),
                    },
                    budget=3.0,
                )
                yield row(
                    f"Viterbi on AN4, {target:.0%} of the best paths or more",
                    "kaldi-decoder",
                    timings["jaxnn"]._replace(first_seconds=cold.first_seconds),
                    timings["kaldi"],
                    peer_beam=beam,
                    same_paths=agreement,
                    **({} if target == AGREEMENT else {"context": True}),
                )
            if not targets:
                return
    if AGREEMENT in targets:
        raise AssertionError(f"at a beam of {beam}, Kaldi agrees on {agreement:.0%} of the paths")
