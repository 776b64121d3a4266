"""The ARPA format for back-off n-grams. Its numbers are logs to base 10."""

import re
import warnings
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jaxnn.errors import InputError
from jaxnn.io.files import StrPath, read_text, write_text
from jaxnn.language import trie
from jaxnn.language.fields import Fields
from jaxnn.language.ngram import MARKS, MAX_ORDER, NGram, fold_all

_LN10 = np.float32(np.log(10))
_NEVER = -99  # How the format writes the log of 0.
_BLOCK_BYTES = 1 << 22  # Parsed at a time, to bound the scratch memory.
_BLOCK_ROWS = 1 << 14  # Formatted at a time.
_HEADING = re.compile(rb"\\(data\\|end\\|\d+-grams:)\s*?$", re.MULTILINE)
_COUNT = re.compile(rb"ngram\s+(\d{1,3})\s*=\s*(\d{1,18})")

_LookUp = Callable[[list[bytes]], list[int]]  # The token of each spelling, or -1.


class _Section(NamedTuple):
    name: str
    start: int
    stop: int


def read_arpa(path: StrPath) -> NGram:
    """Read an ARPA file, plain or packed as .gz or .xz. Its words are folded.

    Where entries differ only in letter case the likeliest is kept, with a warning. In a file that
    lacks `</s>`, a sentence can end anywhere at no cost.
    """
    data = read_text(path).encode()
    try:
        words, orders = _parse(data)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    del data
    if len(orders[0].weights) > len(MARKS) + len(words):
        warnings.warn(
            f"{path}: some words differ only in letter case, and were merged", stacklevel=2
        )
    return NGram(words, trie.build(orders))


def write_arpa(path: StrPath, model: NGram) -> None:
    """Write an ARPA file, packed if the name ends in .gz or .xz."""
    write_text(path, "".join(_format(model)))


def _parse(data: bytes) -> tuple[list[str], list[trie.Entries]]:
    """The words, and the entries of each order."""
    header, *sections = _sections(data)
    folded = {mark: token for token, mark in enumerate(MARKS)}
    tokens: dict[bytes, int] = {}

    def define(spellings: list[bytes]) -> list[int]:
        for spelling, word in zip(spellings, fold_all(spellings), strict=True):
            tokens[spelling] = folded.setdefault(word, len(folded))
        return look_up(spellings)

    def look_up(spellings: list[bytes]) -> list[int]:
        return [tokens.get(spelling, -1) for spelling in spellings]

    orders: list[trie.Entries] = []
    for order, section in enumerate(sections, 1):
        if section.name != f"{order}-grams:":
            raise _fault(data, section.start, f"expected \\{order}-grams:, found \\{section.name}")
        if order > MAX_ORDER:
            raise _fault(data, section.start, f"the order is over the limit of {MAX_ORDER}")
        orders.append(_read_section(data, section, order, look_up if orders else define))
    _check_counts(data[header.start : header.stop], orders)
    while len(orders) > 1 and not len(orders[-1].weights) and not orders[-2].backoffs.any():
        orders.pop()  # An empty order that changes no score.
    if len(folded) == len(MARKS):
        raise InputError("it holds no words")
    for token, weight in ((trie.START, -np.inf), (trie.END, 0)):
        if token not in orders[0].tokens:
            mark = trie.Entries(np.array([[token]]), *np.array([[weight], [0]], np.float32))
            orders[0] = trie.Entries.join([orders[0], mark])
    return list(folded)[len(MARKS) :], orders


def _check_counts(header: bytes, orders: list[trie.Entries]) -> None:
    promised = {int(order): int(count) for order, count in _COUNT.findall(header)}
    found = {order: len(entries.weights) for order, entries in enumerate(orders, 1)}
    for order in sorted({*promised, *found}):
        if promised.get(order, 0) != found.get(order, 0):
            raise InputError(
                f"its header counts {promised.get(order, 0)} {order}-grams, "
                f"but it holds {found.get(order, 0)}"
            )


def _sections(data: bytes) -> list[_Section]:
    """The stretches between headings, from \\data\\ to \\end\\. Any text can surround them."""
    headings: list[re.Match[bytes]] = []
    for match in _HEADING.finditer(data):
        if data[data.rfind(b"\n", 0, match.start()) + 1 : match.start()].strip():
            continue
        if match[1] == b"data\\":
            headings = [match]
        elif headings:
            headings.append(match)
            if match[1] == b"end\\":
                return [_Section(a[1].decode(), a.end(), b.start()) for a, b in pairwise(headings)]
    if headings:
        raise InputError("it is cut short: there is no \\end\\ line")
    raise InputError("not an ARPA language model: there is no \\data\\ line")


def _read_section(data: bytes, section: _Section, order: int, look_up: _LookUp) -> trie.Entries:
    cuts = [section.start]
    while cuts[-1] < section.stop:
        cuts.append(data.find(b"\n", cuts[-1] + _BLOCK_BYTES, section.stop) + 1 or section.stop)
    return trie.Entries.join([_read_lines(data, *span, order, look_up) for span in pairwise(cuts)])


def _read_lines(data: bytes, start: int, stop: int, order: int, look_up: _LookUp) -> trie.Entries:
    fields = Fields(data[start:stop])

    def require(good: np.ndarray, places: np.ndarray, complaint: str) -> None:
        if not good.all():
            culprit = places[~good][:1]
            message = complaint.format(fields.spellings(culprit)[0].decode()[:80])
            raise _fault(data, start + fields.starts[culprit[0]], message)

    def logs(places: np.ndarray, limit: float, name: str) -> np.ndarray:
        values = fields.numbers(places)
        require(values < limit, places, f"{{!r}} is not a {name} as a log to base 10")
        return np.where(values < -1e30, -np.inf, values).astype(np.float32) * _LN10

    firsts = fields.line_firsts()
    widths = np.diff(firsts, append=len(fields))
    has_backoff = widths == order + 2
    layout = f"expected a log probability, {order} word(s) and perhaps a back-off"
    require(has_backoff | (widths == order + 1), firsts, layout)

    weights = logs(firsts, 1e-3, "probability")  # Rounding can leave a certainty just over 0.
    backoffs = np.zeros_like(weights)
    backoffs[has_backoff] = logs(firsts[has_backoff] + order + 1, 1e3, "back-off")
    places = np.concatenate([firsts + column for column in range(1, order + 1)])
    spellings, which = fields.distinct(places)
    tokens = np.array(look_up(spellings), np.int32)[which]
    require(tokens >= 0, places, "{!r} is not among the 1-grams")
    return trie.Entries(tokens.reshape(order, -1).T, weights, backoffs)


def _fault(data: bytes, offset: int, message: str) -> InputError:
    line = 1 + data.count(b"\n", 0, offset)
    return InputError(f"line {line}: {message}")


def _format(model: NGram) -> Iterator[str]:
    words = np.array([*MARKS, *model.words], object)
    sizes = (*model.sizes, 0)[: max(2, model.order)]  # KenLM needs bigrams, if only 0 of them.
    yield "\\data\\\n"
    yield from (f"ngram {order}={size}\n" for order, size in enumerate(sizes, 1))
    for order, entries in enumerate(trie.entries(model.tables), 1):
        yield f"\n\\{order}-grams:\n"
        for start in range(0, len(entries.weights), _BLOCK_ROWS):
            tokens, *logs = (column[start : start + _BLOCK_ROWS] for column in entries)
            weights, backoffs = np.nan_to_num(np.array(logs) / _LN10, neginf=_NEVER).tolist()
            grams = map(" ".join, words[tokens].tolist())
            yield "".join(
                f"{weight:.7g}\t{gram}\t{backoff:.7g}\n" if backoff else f"{weight:.7g}\t{gram}\n"
                for weight, gram, backoff in zip(weights, grams, backoffs, strict=True)
            )
    if model.order == 1:
        yield "\n\\2-grams:\n"
    yield "\n\\end\\\n"
