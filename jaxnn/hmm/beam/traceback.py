"""The histories of a search's tokens, and the lattice that is read from them.

A history is a chain of links. A link adds a label, marks the boundary of a word or a pause, or
records that a second history met this one and lost by some margin. The boundaries become the
lattice's nodes, and each path back from one boundary to the one before becomes an arc.
"""

# Numba infers its own types, and mypy cannot follow them.
# mypy: disable-error-code="arg-type, assignment, return-value, var-annotated"

import numpy as np

from jaxnn.hmm.automaton import Automaton
from jaxnn.hmm.lattice import NO_LABEL, Lattice
from jaxnn.kernels import kernel

MERGE, BOUNDARY = -1, -2  # In place of a label.
LINK = np.dtype(
    [
        ("label", "i4"),
        ("previous", "i4"),
        ("other", "i4"),  # At a merge, the history that lost. Otherwise -1.
        ("frame", "i4"),  # At a boundary.
        ("context", "i4"),  # At a boundary, the automaton's state.
        ("score", "f8"),  # At a boundary, that of the best path to it. At a merge, the margin.
    ],
    align=True,
)
# The part of an arc from a boundary up to a link, and its margin to the link's best history.
_ARC = np.dtype([("source", "i4"), ("label", "i4"), ("margin", "f4")])


def with_room(links: np.ndarray, size: int, held: np.ndarray) -> tuple[np.ndarray, int]:
    """The links and their number, less those that none of `held` leads to. Renumbers `held`."""
    kept = _deficits(links[:size], held, np.zeros(len(held))) < np.inf
    live, numbers = links[:size][kept[:-1]], np.append(kept[:-1].cumsum() - 1, -1)
    for pointers in live["previous"], live["other"], held:
        pointers[:] = numbers[pointers]
    if 4 * len(live) >= size:  # Growing keeps these sweeps rare, and lets any frame fit at last.
        links = np.empty(2 * len(links), LINK)
    links[: len(live)] = live
    return links, len(live)


def read_lattice(
    links: np.ndarray, ends: np.ndarray, final: np.ndarray, automaton: Automaton, beam: float
) -> Lattice:
    """The paths within `beam` of the best. They end at boundaries `ends`, with weights `final`."""
    totals = links["score"][ends] + final
    if not beam:  # Of paths that tie, keep one.
        totals = np.where(np.arange(len(ends)) == totals.argmax(), totals, -np.inf)
    deficits = _deficits(links, ends, totals.max() - totals)
    kept = np.flatnonzero(deficits[:-1] <= beam)
    spans, arcs = np.zeros((len(links) + 1, 2), np.int64), np.empty(8 * len(kept), _ARC)
    while not _find_arcs(links, kept, deficits, float(beam), spans, arcs):
        arcs = np.empty(4 * len(arcs), _ARC)
    targets = kept[links["label"][kept] == BOUNDARY]
    firsts, lasts = spans[links["previous"][targets]].T
    counts = lasts - firsts
    found = arcs[np.arange(counts.sum()) + np.repeat(lasts - counts.cumsum(), counts)]
    targets = targets.repeat(counts)
    near = deficits[targets] + found["margin"] <= beam
    (sources, labels, margins), targets = (
        (found[name][near] for name in _ARC.names or ()),
        targets[near],
    )
    scores = links["score"][targets] - margins - links["score"][sources]
    language = np.zeros(len(labels))
    said = labels != NO_LABEL
    language[said] = automaton.weigh(links["context"][sources[said]], labels[said])

    # Links are made in order of time. All first boundaries are one node, and a last one is added.
    ended = deficits[ends] <= beam
    sources = np.where(links["frame"][sources] == 0, -1, sources)
    nodes = np.unique(np.concatenate([[-1], sources, targets]))
    sources, targets = np.append(sources, ends[ended]), np.append(targets, [-2] * ended.sum())
    return Lattice.of(
        times=np.concatenate([[0], links["frame"][nodes[1:]], links["frame"][ends[:1]]]),
        sources=np.searchsorted(nodes, sources),
        targets=np.where(targets == -2, len(nodes), np.searchsorted(nodes, targets)),
        labels=np.append(labels, [NO_LABEL] * ended.sum()),
        acoustic=np.append(scores - language, np.zeros(ended.sum())),
        language=np.append(language, final[ended]),
    )


@kernel(nogil=False)  # It is over sooner than the GIL could change hands.
def read_stretches(links: np.ndarray, last: int) -> list[tuple[int, int, int, float]]:
    """The best history's words and pauses, last first, each as its label and its first boundary."""
    stretches, label = [], NO_LABEL
    while last >= 0:
        link = links[last]
        if link.label == BOUNDARY:
            stretches.append((np.int64(label), link.frame, link.context, link.score))
            label = NO_LABEL
        elif link.label >= 0:
            label = link.label
        last = link.previous
    return stretches


def _deficits(links: np.ndarray, ends: np.ndarray, own: np.ndarray) -> np.ndarray:
    """How far the best path through each link falls short of the best of all, given that of `ends`.

    The last place stands for link -1, the empty history.
    """
    deficits = np.full(len(links) + 1, np.inf)
    deficits[ends] = own
    _pass_back(links, deficits)
    return deficits


@kernel
def _pass_back(links: np.ndarray, deficits: np.ndarray) -> None:
    for at in range(len(links) - 1, -1, -1):
        if deficits[at] < np.inf:
            link = links[at]
            deficits[link.previous] = min(deficits[link.previous], deficits[at])
            if link.label == MERGE:
                deficits[link.other] = min(deficits[link.other], deficits[at] + link.score)


@kernel
def _find_arcs(
    links: np.ndarray,
    kept: np.ndarray,
    deficits: np.ndarray,
    beam: float,
    spans: np.ndarray,
    arcs: np.ndarray,
) -> bool:
    """List the arcs that pass through each kept link, at `spans` in `arcs`. False if it is full."""
    size = 0
    for at in kept:
        link, first, room = links[at], size, beam - deficits[at]
        if link.label == BOUNDARY:
            if size == len(arcs):
                return False
            arcs[size].source, arcs[size].label, arcs[size].margin = at, NO_LABEL, 0
            size += 1
        for side in range(0 if link.label == BOUNDARY else 2 if link.label == MERGE else 1):
            before, extra, known = link.other if side else link.previous, 0.0, size
            if side:
                extra = link.score
            for number in range(spans[before, 0], spans[before, 1]):
                arc, slot = arcs[number], first
                if arc.margin + extra > room:
                    continue
                while slot < known and not (
                    arcs[slot].source == arc.source and arcs[slot].label == arc.label
                ):
                    slot += 1
                if slot < known:
                    arcs[slot].margin = min(arcs[slot].margin, arc.margin + extra)
                    continue
                if size == len(arcs):
                    return False
                arcs[size].source, arcs[size].margin = arc.source, arc.margin + extra
                arcs[size].label = link.label if link.label >= 0 else arc.label
                size += 1
        spans[at, 0], spans[at, 1] = first, size
    return True
