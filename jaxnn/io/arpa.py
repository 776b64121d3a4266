"""The ARPA format for back-off n-grams. Its numbers are logs to base 10."""

import re
import warnings
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from jaxnn.errors import InputError
from jaxnn.io.files import StrPath, read_text, write_text
from jaxnn.language import trie
from jaxnn.language.ngram import MARKS, MAX_ORDER, NGram
from jaxnn.language.text import fold

_LN10 = np.float32(np.log(10))
_NEVER = -99  # How the format writes the log of 0.
_BLOCK_BYTES = 1 << 16  # Text is split into fields a block at a time, which stays in the cache.
_BLOCK_ROWS = 1 << 14
_HEADING = re.compile(rb"\\(data\\|end\\|\d+-grams:)\s*?$", re.MULTILINE)
_COUNT = re.compile(rb"ngram\s+(\d{1,3})\s*=\s*(\d{1,18})")
_IS_SPACE = bytes(bytes([byte]).isspace() for byte in range(256))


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
    counts = {int(n): int(count) for n, count in _COUNT.findall(data, header.start, header.stop)}
    folded = {mark: token for token, mark in enumerate(MARKS)}
    tokens: dict[bytes, int] = {}

    def define(word: bytes) -> int:
        tokens[word] = folded.setdefault(fold(word.decode()), len(folded))
        return tokens[word]

    orders = []
    for order, section in enumerate(sections, 1):
        if section.name != f"{order}-grams:":
            raise _fault(data, section.start, f"expected \\{order}-grams:, found \\{section.name}")
        if order > MAX_ORDER:
            raise _fault(data, section.start, f"the order is over the limit of {MAX_ORDER}")
        orders.append(_read_section(data, section, order, tokens.__getitem__ if orders else define))
    found = {order: len(entries.weights) for order, entries in enumerate(orders, 1)}
    for order in sorted({*found, *counts}):
        if found.get(order, 0) != counts.get(order, 0):
            raise InputError(
                f"its header counts {counts.get(order, 0)} {order}-grams, "
                f"but it holds {found.get(order, 0)}"
            )
    while len(orders) > 1 and not len(orders[-1].weights) and not orders[-2].backoffs.any():
        orders.pop()
    if len(folded) == len(MARKS):
        raise InputError("it holds no words")
    for token, weight in ((trie.START, -np.inf), (trie.END, 0)):
        if token not in orders[0].tokens:
            mark = trie.Entries(np.array([[token]]), np.float32([weight]), np.float32([0]))
            orders[0] = trie.Entries.join([orders[0], mark])
    return list(folded)[len(MARKS) :], orders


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


def _read_section(
    data: bytes, section: _Section, order: int, token_of: Callable[[bytes], int]
) -> trie.Entries:
    blocks = []
    start = section.start
    while start < section.stop:
        stop = data.find(b"\n", start + _BLOCK_BYTES, section.stop) + 1 or section.stop
        try:
            blocks.append(_read_lines(data[start:stop], order, token_of))
        except InputError:
            for line in data[start:stop].splitlines(keepends=True):  # Find the one at fault.
                try:
                    _read_lines(line, order, token_of)
                except InputError as error:
                    raise _fault(data, start, str(error)) from None
                start += len(line)
            raise
        start = stop
    return trie.Entries.join(blocks)


def _read_lines(text: bytes, order: int, token_of: Callable[[bytes], int]) -> trie.Entries:
    """Parse whole lines by columns, which takes a fraction of the time of a loop over them."""
    text = b"\n" + text + b"\n"
    spaces = np.frombuffer(text.translate(_IS_SPACE), bool)
    field_starts = np.flatnonzero(spaces[:-1] & ~spaces[1:])
    line_ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
    firsts = np.searchsorted(field_starts, line_ends)
    widths = np.diff(firsts)
    firsts, widths = firsts[:-1][widths > 0], widths[widths > 0]
    has_backoff = widths == order + 2
    if not (has_backoff | (widths == order + 1)).all():
        raise InputError(f"expected a log probability, {order} word(s) and perhaps a back-off")
    fields = np.fromiter(text.split(), object, len(field_starts))

    def column(convert: Callable[[bytes], Any], places: np.ndarray, dtype: type) -> np.ndarray:
        return np.fromiter(map(convert, fields[places].tolist()), dtype, len(places))

    try:
        weights = column(float, firsts, float)
        backoffs = np.zeros_like(weights)
        backoffs[has_backoff] = column(float, firsts[has_backoff] + order + 1, float)
        tokens = [column(token_of, firsts + 1 + place, np.int32) for place in range(order)]
    except KeyError as error:
        raise InputError(f"{error.args[0].decode()!r} is not among the 1-grams") from None
    except ValueError:
        raise InputError(f"expected numbers before and after the {order} word(s)") from None
    # Rounding leaves some tools' certainties a little over 0.
    if not ((weights < 1e-3) & (backoffs < 1e3)).all():
        raise InputError("a log probability is above 0, or a number is out of range")
    logs = np.array([weights, backoffs])
    logs = np.where(logs < -1e30, -np.inf, logs).astype(np.float32) * _LN10
    return trie.Entries(np.column_stack(tokens), *logs)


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
