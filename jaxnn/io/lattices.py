"""Word lattices in HTK's Standard Lattice Format (SLF)."""

import math
import re
from graphlib import CycleError, TopologicalSorter

import numpy as np

from jaxnn.errors import InputError
from jaxnn.hmm.lattice import NO_LABEL, Lattice
from jaxnn.io.files import StrPath, naming, read_text, write_bytes

MAX_CHARACTERS = 256_000_000

_NULL = "!NULL"
_NO_WORDS = _NULL, "!SENT_START", "!SENT_END", "!ENTER", "!EXIT", "<s>", "</s>"
# A value may be quoted. Other tools leave the apostrophe of 'em bare, so one alone is a letter.
_FIELD = re.compile(r"""\s*(\w+)=(?:(["'])((?:\\.|(?!\2)[^\\])*+)\2(?!\S)|(\S*))""")
_ESCAPE = re.compile(rb"\\(?:([0-3][0-7]{2})|(.))")
_LONG_NAMES = {"NODES": "N", "LINKS": "L", "START": "S", "END": "E", "WORD": "W"}
_LONG_NAMES |= {"time": "t", "acoustic": "a", "language": "l"}

Fields = dict[str, str]


def write_lattice(path: StrPath, lattice: Lattice, id: str = "") -> None:
    """Write SLF, packed if the name ends in .gz or .xz. `id` names the utterance."""
    write_bytes(path, as_slf(lattice, id).encode())


def read_lattice(path: StrPath) -> Lattice:
    """Read SLF, whose words are on its links or on the nodes where they end.

    The header's `base`, `acscale`, `lmscale` and `wdpenalty` are applied to the scores, which are
    then divided by `lmscale` so that posteriors come out at the usual sharpness.
    """
    text = read_text(path, limit=MAX_CHARACTERS)
    with naming(path):
        return _lattice(*_parsed(text))


def as_slf(lattice: Lattice, id: str = "") -> str:
    words = [*map(_escaped, lattice.words), _NULL]
    if lattice.labels.max() >= len(lattice.words):
        raise InputError("the lattice has labels for which it has no words")
    columns = lattice.sources, lattice.targets, lattice.labels, lattice.acoustic, lattice.language
    arcs = zip(*(column.tolist() for column in columns), strict=True)
    lines = [
        "VERSION=1.0",
        *([f"UTTERANCE={_escaped(id)}"] if id else []),
        "lmscale=1.00 wdpenalty=0.00",
        f"N={len(lattice.times)} L={len(lattice.labels)}",
        *(f"I={node} t={time:.3f}" for node, time in enumerate(lattice.times.tolist())),
        *(
            f"J={arc} S={source} E={target} W={words[label]} a={acoustic:.4f} l={language:.4f}"
            for arc, (source, target, label, acoustic, language) in enumerate(arcs)
        ),
    ]
    return "\n".join(lines) + "\n"


def _escaped(word: str) -> str:
    """By HTK's rule: a backslash guards a quote, or begins a byte in octal."""

    def safe(character: str) -> str:
        if character.isspace() or not character.isprintable():
            return "".join(f"\\{byte:03o}" for byte in character.encode(errors="surrogateescape"))
        return "\\" * (character in '\\"') + character

    return "\\" * (word.startswith("'") or word in _NO_WORDS) + "".join(map(safe, word))


def _unescaped(value: str) -> str:
    def plain(escape: re.Match[bytes]) -> bytes:
        return bytes([int(escape[1], 8)]) if escape[1] else escape[2]

    try:
        return _ESCAPE.sub(plain, value.encode()).decode()
    except UnicodeDecodeError as error:
        raise InputError(f"the word {value} is not UTF-8") from error


def _parsed(text: str) -> tuple[Fields, list[Fields], list[Fields]]:
    """The fields of the header, of each node and of each link."""
    header: Fields = {}
    nodes, links = [], []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        fields, at = {}, 0
        while at < len(line) and not line.startswith("#"):
            if not (field := _FIELD.match(line, at)):
                raise InputError(f"line {number}: not HTK's SLF, whose fields are name=value")
            fields[_LONG_NAMES.get(field[1], field[1])], at = (
                field[3] or field[4] or "",
                field.end(),
            )
        if "J" in fields:
            links.append(fields)
        elif "I" in fields:
            nodes.append(fields)
        elif "SUBLAT" in fields or ("N" in fields and "N" in header):
            raise InputError(f"line {number}: a file may hold one lattice, with no sub-lattices")
        else:
            header |= fields
    stated = _number(header, "N"), _number(header, "L")
    if not links or stated != (len(nodes), len(links)):
        raise InputError(
            f"has {len(nodes)} nodes and {len(links)} links, "
            f"and its header says {stated[0]:.0f} and {stated[1]:.0f}"
        )
    return header, nodes, links


def _number(fields: Fields, name: str, default: float | None = None) -> float:
    if name not in fields and default is not None:
        return default
    try:
        if math.isfinite(number := float(fields[name])):
            return number
    except (KeyError, ValueError):
        pass
    line = " ".join(f"{key}={value}" for key, value in fields.items())
    raise InputError(f"{name}= must give a number in “{line[:80]}”")


def _lattice(header: Fields, nodes: list[Fields], links: list[Fields]) -> Lattice:
    named = {_number(node, "I"): node for node in nodes}
    ends = [(_number(link, "S"), _number(link, "E")) for link in links]
    if unknown := {node for pair in ends for node in pair} - named.keys():
        raise InputError(f"a link names node {min(unknown):g}, which is not defined")
    times = {name: _number(node, "t", 0.0) for name, node in named.items()}
    order = _in_order(ends, times)
    numbers = {name: at for at, name in enumerate(order)}
    written = [
        link.get("W", named[end].get("W")) for link, (_, end) in zip(links, ends, strict=True)
    ]
    words: dict[str, int] = {}
    labels = np.array(
        [
            words.setdefault(_unescaped(one), len(words))
            if one and one not in _NO_WORDS
            else NO_LABEL
            for one in written
        ]
    )
    base, lm_scale = _number(header, "base", math.e), _number(header, "lmscale", 1.0)
    if base <= 1 or lm_scale <= 0:
        raise InputError("scores must be logs to a base above 1, and lmscale must be positive")
    acoustic, language = (np.array([_number(one, name, 0.0) for one in links]) for name in "al")
    penalties = _number(header, "wdpenalty", 0.0) * (labels != NO_LABEL)
    sources, targets = np.array([(numbers[start], numbers[end]) for start, end in ends]).T
    return Lattice.of(
        np.array([times[name] for name in order]) * _number(header, "tscale", 1.0),
        sources,
        targets,
        labels,
        math.log(base) * acoustic * _number(header, "acscale", 1.0) / lm_scale,
        math.log(base) * (language + penalties / lm_scale),
        tuple(words),
    )


def _in_order(links: list[tuple[float, float]], times: dict[float, float]) -> list[float]:
    """The nodes in order of time, each after all that lead to it."""
    starts, ends = ({link[side] for link in links} for side in (0, 1))
    sorter: TopologicalSorter[float] = TopologicalSorter()
    for start, end in links:
        if times[end] < times[start]:
            raise InputError(f"the link from node {start:g} to node {end:g} goes back in time")
        sorter.add(end, start)
    try:
        order = sorted(sorter.static_order(), key=times.__getitem__)
    except CycleError as error:
        raise InputError("its links form a loop, so it is a network and not a lattice") from error
    if len(starts - ends) != 1 or len(ends - starts) != 1:
        raise InputError("a lattice must have one first node and one last node")
    return order
