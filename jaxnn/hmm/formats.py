"""Graphs as text: OpenFst's format in and out, and a drawing for Graphviz.

OpenFst labels arcs, and a graph labels states. Label `unit + 1` reads a unit, label 0 reads
nothing, and a cost is a negated log weight.
"""

from collections.abc import Sequence

import jax
import numpy as np

from jaxnn.errors import InputError
from jaxnn.hmm.graph import Graph, from_arcs


def to_openfst(graph: Graph) -> str:
    """The graph as `fstcompile` reads it. State 0 is a new start, and state `s` becomes `s + 1`.

    An arc has the label of the state that it enters, as both its input and its output.

    >>> from jaxnn.hmm import chain
    >>> print(to_openfst(chain([4], stay=-0.25, advance=-1.5)), end="")
    0 1 5 5 0.0
    1 1 5 5 0.25
    1 1.5
    """
    graph = _single(graph)
    arcs = [(-1, state, weight) for state, weight in _possible(graph.initial)]
    if not arcs:
        return ""  # OpenFst takes the first line's state as the start, so write none.
    arcs += [(graph.sources[arc], graph.targets[arc], w) for arc, w in _possible(graph.weights)]
    labels = graph.units + 1
    lines = [
        f"{source + 1} {target + 1} {labels[target]} {labels[target]} {0 - weight!s}\n"
        for source, target, weight in sorted(arcs, key=lambda arc: arc[0])
    ]
    lines += [f"{state + 1} {0 - weight!s}\n" for state, weight in _possible(graph.final)]
    return "".join(lines)


def from_openfst(text: str, *, acceptor: bool = False) -> Graph:
    """A graph with the same paths and weights as the output of `fstprint`, with numeric labels.

    Output labels are dropped. With `acceptor`, lines have none. A state is split in as many as
    there are labels that enter it, so numbers are not kept.

    >>> from_openfst("0 1 3 0 0.5\\n1 1 4 0\\n1").units.tolist()
    [-1, 2, 3]
    """
    arcs, finals, start = _parse(text, acceptor)
    if start is None:
        return from_arcs([-1], [], [], [], initial=[-np.inf], final=[-np.inf])
    copies = sorted({(start, 0)} | {(target, label) for _, target, label, _ in arcs})
    numbers = {copy: number for number, copy in enumerate(copies)}
    splits: dict[int, list[int]] = {}
    for (state, _), number in numbers.items():
        splits.setdefault(state, []).append(number)
    units = [label - 1 for _, label in copies]
    final = [finals.get(state, -np.inf) for state, _ in copies]

    # Each copy of a state needs all its outgoing arcs. If that is many, they share a null state.
    links: list[tuple[int, int, float]] = []
    leaving: dict[int, list[tuple[int, float]]] = {}
    for source, target, label, weight in arcs:
        leaving.setdefault(source, []).append((numbers[target, label], weight))
    for state, exits in leaving.items():
        sources = splits.get(state, [])
        if len(sources) * len(exits) > 2 * (len(sources) + len(exits)):
            links += [(source, len(units), 0.0) for source in sources]
            sources = [len(units)]
            units.append(-1)
            final.append(-np.inf)
        links += [(source, target, weight) for source in sources for target, weight in exits]
    initial = np.where(np.arange(len(units)) == numbers[start, 0], 0, -np.inf)
    table = np.array(links).reshape(-1, 3)
    ends = table[:, :2].astype(int)
    return from_arcs(units, ends[:, 0], ends[:, 1], table[:, 2], initial=initial, final=final)


def _parse(
    text: str, acceptor: bool
) -> tuple[list[tuple[int, int, int, float]], dict[int, float], int | None]:
    """Arcs as (source, target, label, weight), final weights, and the start."""
    arcs, finals, start = [], {}, None
    for number, line in enumerate(text.splitlines(), 1):
        if not (fields := line.split()):
            continue
        count = 1 if len(fields) <= 2 else 3 if acceptor else 4
        try:
            integers = [int(field) for field in fields[:count]]
            (cost,) = map(float, fields[count:] or ["0"])
            if len(integers) < count or min(integers) < 0 or not cost > -np.inf:
                raise ValueError
        except ValueError:
            arc = "source target label" if acceptor else "source target input output"
            raise InputError(
                f"line {number} is {line!r}, not '{arc} [cost]' or 'state [cost]' in numbers"
            ) from None
        start = integers[0] if start is None else start
        if count == 1:
            finals[integers[0]] = 0 - cost
        else:
            arcs.append((integers[0], integers[1], integers[2], 0 - cost))
    return arcs, finals, start


def to_graphviz(graph: Graph, names: Sequence[str] | None = None) -> str:
    """A drawing for `dot`. A state shows its number and its unit, or `names[unit]`.

    Null states are dashed, initial states bold and final states doubled. Weights of 0 are left out.

    >>> from jaxnn.hmm import chain
    >>> print(to_graphviz(chain([0], stay=-0.5), ["AH"]), end="")
    digraph {
      rankdir=LR
      0 [label="0: AH" style="bold" peripheries=2]
      0 -> 0 [label="-0.5"]
    }
    """
    graph = _single(graph)
    if names is not None and len(names) <= graph.units.max():
        raise InputError(f"there are {len(names)} names, but a state reads {graph.units.max()}")
    arcs = [(graph.sources[arc], graph.targets[arc], w) for arc, w in _possible(graph.weights)]
    starts, ends = dict(_possible(graph.initial)), dict(_possible(graph.final))
    lines = ["rankdir=LR"]
    for state in sorted({*starts, *ends, *(end for arc in arcs for end in arc[:2])}):
        unit = graph.units[state]
        label = f"{state}" if unit < 0 else f"{state}: {unit if names is None else names[unit]}"
        label = label.replace("\\", "\\\\").replace('"', '\\"')
        for word, weights in ("start", starts), ("end", ends):
            label += f"\\n{word} {weights[state]:.3g}" if weights.get(state) else ""
        style = ",".join(["dashed"] * int(unit < 0) + ["bold"] * (state in starts)) or "solid"
        lines.append(f'{state} [label="{label}" style="{style}" peripheries={1 + (state in ends)}]')
    for source, target, weight in arcs:
        lines.append(f"{source} -> {target}" + (f' [label="{weight:.3g}"]' if weight else ""))
    return "digraph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _single(graph: Graph) -> Graph:
    if graph.units.ndim != 1:
        raise InputError("this is a batch of graphs: choose one with graph.item(index)")
    return jax.tree.map(np.asarray, graph)


def _possible(weights: np.ndarray) -> list[tuple[int, float]]:
    return [(index, weight) for index, weight in enumerate(weights) if weight > -np.inf]
