"""The histories of a search's tokens, and the lattice that is read from them.

A history is a chain of links. A link adds a label, marks the boundary of a word or a pause, or
records that a second history met this one and lost by some margin. The boundaries become the
lattice's nodes, and each way back from one boundary to the one before becomes an arc.
"""

# Numba infers its own types, and mypy cannot follow them.
# mypy: disable-error-code="arg-type, assignment, return-value, var-annotated"

import heapq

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
_MOST_ARCS = 2_000_000  # Past these, each node keeps only its best way in.


def with_room(links: np.ndarray, size: int, held: np.ndarray) -> tuple[np.ndarray, int]:
    """The links and their number, less those that none of `held` leads to. Renumbers `held`."""
    kept = np.zeros(size + 1, bool)  # The extra place is link -1, the empty history.
    kept[held] = True
    _mark_histories(links, kept)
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
    trace = _trace
    if not beam:  # One path is quick to follow in Python, which spares a first run the compilation.
        best = [totals.argmax()]
        trace, ends, final, totals = _trace.py_func, ends[best], final[best], totals[best]
    found = np.array(trace(links, ends, totals.max() - totals, float(beam)))
    sources, targets, labels = found[:, :3].T.astype(np.int64)
    scores = links["score"][targets] - found[:, 3] - links["score"][sources]
    language = np.zeros(len(labels))
    said = labels != NO_LABEL
    language[said] = automaton.weigh(links["context"][sources[said]], labels[said])

    # Links are made in order of time. All first boundaries are one node, and a last one is added.
    ended = np.isin(ends, targets)
    sources = np.where(links["frame"][sources] == 0, -1, sources)
    nodes = np.unique(np.append(targets, -1))
    sources, targets = np.append(sources, ends[ended]), np.append(targets, [-2] * ended.sum())
    return Lattice.of(
        times=np.concatenate([[0], links["frame"][nodes[1:]], links["frame"][ends[:1]]]),
        sources=np.searchsorted(nodes, sources),
        targets=np.where(targets == -2, len(nodes), np.searchsorted(nodes, targets)),
        labels=np.append(labels, [NO_LABEL] * ended.sum()),
        acoustic=np.append(scores - language, np.zeros(ended.sum())),
        language=np.append(language, final[ended]),
    )


@kernel
def read_labels(links: np.ndarray, last: int) -> np.ndarray:
    """The labels of the best history that ends with link `last`."""
    labels = []
    while last >= 0:
        if links[last].label >= 0:
            labels.append(links[last].label)
        last = links[last].previous
    return np.array(labels[::-1])


@kernel
def read_stretches(links: np.ndarray, last: int) -> list[tuple[int, int, float]]:
    """The best history's words and pauses, last first: each one's label, frame and first score."""
    stretches, label = [], NO_LABEL
    while last >= 0:
        link = links[last]
        if link.label == BOUNDARY:
            stretches.append((np.int64(label), np.int64(link.frame), link.score))
            label = NO_LABEL
        elif link.label >= 0:
            label = link.label
        last = link.previous
    return stretches


@kernel
def _mark_histories(links: np.ndarray, kept: np.ndarray) -> None:
    for at in range(len(kept) - 2, -1, -1):
        if kept[at]:
            kept[links[at].previous] = kept[links[at].other] = True


@kernel
def _trace(
    links: np.ndarray, ends: np.ndarray, deficits: np.ndarray, beam: float
) -> list[tuple[float, float, float, float]]:
    """Arcs as a source, a target, a label, and the margin to the best path into the target.

    A deficit is how far the best whole path through a place falls short of the best of all. Later
    boundaries are taken first, so a boundary's deficit is known by the time that its turn comes.
    """
    # Each item: the boundary (negated), the deficit, the link reached and the label passed.
    pending = [
        (-np.int64(ends[n]), np.float64(deficits[n]), np.int64(ends[n]), np.int64(NO_LABEL))
        for n in range(len(ends))
        if deficits[n] <= beam
    ]
    heapq.heapify(pending)
    arcs = [(0.0, 0.0, 0.0, 0.0)][:0]  # An empty list whose type Numba can tell.
    seen, current, least = {np.int64(-1)}, np.int64(-1), 0.0
    while pending:
        target, deficit, at, label = heapq.heappop(pending)
        if -target != current:
            current, least, seen = -target, deficit, {np.int64(-1)}
        while at >= 0 and ((label + 1) << 32 | at) not in seen:
            seen.add((label + 1) << 32 | at)
            link = links[at]
            if link["label"] == BOUNDARY and at != current:
                arcs.append((float(at), float(current), float(label), deficit - least))
                heapq.heappush(pending, (-at, deficit, at, np.int64(NO_LABEL)))
                break
            if link["label"] >= 0:
                label = np.int64(link["label"])
            elif link["label"] == MERGE and len(arcs) < _MOST_ARCS:
                worse = deficit + link["score"]
                if worse <= beam:
                    heapq.heappush(pending, (target, worse, np.int64(link["other"]), label))
            at = np.int64(link["previous"])
    return arcs
