"""Summaries of a lattice's arcs: merged words, a confusion network and a drawing."""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

_SAME_TIME = 0.045  # In seconds.


class TimedWord(NamedTuple):
    """A word or a phrase, its times in seconds, and the probability of the paths that say it."""

    word: str
    start: float
    end: float
    posterior: float

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2


class Slot(NamedTuple):
    """One place in a confusion network. Its times are those of its likeliest arc."""

    start: float
    end: float
    posteriors: dict[str, float]  # The likeliest first. The empty word means that none was said.

    @property
    def best(self) -> str:
        return next(iter(self.posteriors))


def merged(arcs: Iterable[TimedWord]) -> list[TimedWord]:
    """Arcs that say one word at about one time, as the likeliest of them with their total."""
    places: dict[str, list[TimedWord]] = defaultdict(list)
    for arc in _summed(arcs):
        own = places[arc.word]
        for at, one in enumerate(own):
            if one.start < arc.middle < one.end or arc.start < one.middle < arc.end:
                own[at] = one._replace(posterior=min(1.0, one.posterior + arc.posterior))
                break
        else:
            own.append(arc)
    found = (one for own in places.values() for one in own)
    return sorted(found, key=lambda one: (one.start, -one.posterior))


def confusion_network(
    times: np.ndarray, sources: Sequence[int], targets: Sequence[int], arcs: Sequence[TimedWord]
) -> list[Slot]:
    """The slots of a lattice whose arcs are in the order of their targets.

    The nodes are cut into runs, so that no word begins and ends in one run. A slot lies at each
    cut, and a word may take any that it spans. So a path keeps its order, with a slot for each
    word. The likeliest words choose first, and each joins those that it is most like.
    """
    words = [at for at, arc in enumerate(arcs) if arc.word]
    cuts = [0]  # The first node of each run.
    for at in words:
        if sources[at] >= cuts[-1]:
            cuts.append(targets[at])
    cut_times = times[cuts].tolist()
    leaders: dict[int, TimedWord] = {}
    totals: dict[int, Counter[str]] = defaultdict(Counter)

    def likeness(arc: TimedWord, cut: int) -> tuple[float, float, float]:
        other = leaders.get(cut)
        overlap = min(arc.end, other.end) - max(arc.start, other.start) if other else 0.0
        return totals[cut][arc.word], max(overlap, 0), -abs(cut_times[cut] - arc.middle)

    for at in sorted(words, key=lambda at: -arcs[at].posterior):
        spanned = range(bisect(cuts, sources[at]), bisect(cuts, targets[at]))
        _, cut = max((likeness(arcs[at], cut), cut) for cut in spanned)
        leaders.setdefault(cut, arcs[at])
        totals[cut][arcs[at].word] += arcs[at].posterior  # type: ignore[assignment]
    slots = []
    for cut, leader in sorted(leaders.items()):
        if (rest := 1 - totals[cut].total()) > 1e-9:
            totals[cut][""] = rest
        slots.append(Slot(leader.start, leader.end, dict(totals[cut].most_common())))
    return slots


def to_graphviz(arcs: Iterable[TimedWord], least: float) -> str:
    """Nodes of about one time are drawn as one. A likelier arc is thicker, a pause dashed."""
    arcs, drawn = _summed(arcs), dict[float, float]()  # For each time, that of its node.
    times = np.unique([(arc.start, arc.end) for arc in arcs])
    for time in (time for arc in arcs for time in (arc.start, arc.end)):
        if time not in drawn:
            drawn |= {one: drawn.get(one, time) for one in times[abs(times - time) < _SAME_TIME]}
    arcs = (arc._replace(start=drawn[arc.start], end=drawn[arc.end]) for arc in arcs)
    lines = ["digraph {", "rankdir=LR", "node [shape=plain, fontcolor=gray40]"]
    for word, start, end, posterior in _summed(arcs):
        if posterior >= least and (word or start < end):
            label = word.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
            look = f'label="{label} {posterior:.2f}"' if word else "style=dashed"
            width = 0.5 + 3 * posterior
            lines.append(f'"{start:.2f}" -> "{end:.2f}" [{look}, penwidth={width:.1f}]')
    return "\n".join([*lines, "}\n"])


def _summed(arcs: Iterable[TimedWord]) -> list[TimedWord]:
    """One arc for all that have the same word and times, the likeliest first."""
    totals: dict[tuple[str, float, float], float] = defaultdict(float)
    for word, start, end, posterior in arcs:
        totals[word, start, end] += posterior
    summed = (TimedWord(*key, min(total, 1.0)) for key, total in totals.items())
    return sorted(summed, key=lambda arc: -arc.posterior)
