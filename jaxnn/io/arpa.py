"""The ARPA format for back-off n-grams. Its numbers are logs to base 10."""

import re
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count, filterfalse, groupby
from typing import IO, NamedTuple

import numpy as np

from jaxnn.errors import InputError
from jaxnn.io.files import StrPath, open_text, write_bytes
from jaxnn.language.ngram import trie
from jaxnn.language.ngram.model import MAX_ORDER, NGram
from jaxnn.language.ngram.tokens import END, MARKS, START
from jaxnn.language.ngram.vocabulary import Vocabulary
from jaxnn.language.text import fold, is_turkish
from jaxnn.machine import usable_cores
from jaxnn.streams import ahead

MAX_NGRAMS = 500_000_000
MAX_LINE = 100_000  # Characters.
# A file that unpacks to more than this much for each entry, and so much besides, is refused.
MAX_BYTES_PER_ENTRY, MAX_SPARE_BYTES = 1000, 10_000_000

_LN10 = np.log(10)
_NEVER = -99  # How the format writes the log of 0.
_BLOCK_CHARACTERS = 1 << 20  # Parsed at a time.
_BLOCKS_AHEAD = 4
_FEW_NGRAMS = 30_000  # Python parses this many sooner than Numba is imported.
_BLOCK_ROWS = 1 << 16  # Formatted at a time.
_HEADING = re.compile(rb"\\(data\\|end\\|\d{1,9}-grams:)[^\S\n]*(?=\n)")
_COUNT = re.compile(rb"ngram\s+(\d{1,3})\s*=\s*(\d{1,99})")
_IRSTLM = re.compile(rb"^\s*([iq]ARPA)\b", re.MULTILINE)
_LINE = re.compile(rb"\S.*")
_FIRST_WORD = re.compile(rb"(?<!\S)\S++[ \t\v\f]++(\S++).*+")


class _Block(NamedTuple):
    """Whole lines from under one heading."""

    heading: tuple[int, str]  # Its line and its name.
    line: int
    text: bytes


def read_arpa(path: StrPath) -> NGram:
    """Read an ARPA file, plain or packed as .gz or .xz. Its words are folded.

    Where entries differ only in letter case the likeliest is kept, with a warning. In a file that
    lacks `</s>`, a sentence can end anywhere at no cost.
    """
    with open_text(path) as file:
        try:
            words, orders = _Reader().read(file)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    if len(orders[0].weights) > len(MARKS) + len(words):
        warnings.warn(
            f"{path}: some words differ only in letter case, and were merged", stacklevel=2
        )
    return NGram(words, trie.build(orders))


def write_arpa(path: StrPath, model: NGram) -> None:
    """Write an ARPA file, packed if the name ends in .gz or .xz."""
    write_bytes(path, b"".join(_format(model)))


class _Reader:
    """Reads a block at a time, and parses it on another thread."""

    def __init__(self) -> None:
        self.words = {mark: token for token, mark in enumerate(MARKS)}  # Folded.
        self.tokens: dict[bytes, int] = {}  # Of the words as the file spells them.
        self.vocabulary = Vocabulary(self.tokens)
        self.is_small = True
        self.allowance = MAX_SPARE_BYTES

    def read(self, file: IO[str]) -> tuple[list[str], list[trie.Entries]]:
        """The words, and the entries of each order."""
        promised: dict[int, int] | None = None
        orders: list[trie.Entries] = []
        for (line, name), group in groupby(self.blocks(file), key=lambda block: block.heading):
            blocks, order = group, len(orders) + 1
            if name == "data\\" and not orders:
                promised = _promised(b"".join(block.text for block in blocks))
                self.is_small = sum(promised.values()) <= _FEW_NGRAMS
            elif promised is None:
                _check_preamble(blocks)
            elif name == "end\\":
                _check_counts(promised, orders)
                return self.finished(orders)
            elif name != f"{order}-grams:":
                raise InputError(f"line {line}: expected \\{order}-grams:, found \\{name}")
            elif order > MAX_ORDER:
                raise InputError(f"line {line}: the order is over the limit of {MAX_ORDER}")
            else:
                parts = self.parsed(blocks if orders else self.defining(blocks), order)
                orders.append(self.section(parts, order, promised.get(order, 0)))
        if promised is None:
            raise InputError("not an ARPA language model: there is no \\data\\ line")
        raise InputError("it is cut short: there is no \\end\\ line")

    def blocks(self, file: IO[str]) -> Iterator[_Block]:
        """The file, cut at its headings and otherwise into pieces of about one size."""
        heading, line = (0, ""), 1
        while start := file.read(_BLOCK_CHARACTERS):
            rest = file.readline(MAX_LINE)
            text = (start + rest.removesuffix("\n") + "\n").encode()
            self.allowance -= len(text)
            if b"\0" in text:
                raise InputError("not UTF-8 text (it holds zero bytes); save it as UTF-8")
            if len(rest) == MAX_LINE:
                raise InputError(f"it has a line of over {MAX_LINE:,} characters")
            if self.allowance < 0:
                raise InputError(f"line {line}: over the limit on text that is not n-grams")
            for name, part in _under_headings(text):
                heading = (line, name) if name else heading
                yield _Block(heading, line, part)
                line += int(np.count_nonzero(np.frombuffer(part, np.uint8) == ord("\n")))

    def defining(self, blocks: Iterable[_Block]) -> list[_Block]:
        """The blocks of unigrams, once their words are known."""
        seen = []
        for block in blocks:
            spellings = _FIRST_WORD.findall(block.text)
            text = b" ".join(spellings).decode()
            words = fold(text, is_turkish(text)).split(" ")
            if spellings and "" in words:  # A word of invisible characters alone keeps them.
                words = [word or own.decode() for word, own in zip(words, spellings, strict=True)]
            new = filterfalse(self.words.__contains__, dict.fromkeys(words) if spellings else ())
            known = len(self.tokens)
            self.words.update(zip(list(new), count(len(self.words))))
            self.tokens.update(zip(spellings, map(self.words.__getitem__, words), strict=False))
            self.allowance += MAX_BYTES_PER_ENTRY * (len(self.tokens) - known)
            seen.append(block)
        if not self.is_small:
            _ = self.vocabulary.hashed  # Made once, before the threads share it.
        return seen

    def parsed(self, blocks: Iterable[_Block], order: int) -> Iterator[trie.Entries]:
        with ThreadPoolExecutor(usable_cores()) as pool:
            started = (pool.submit(self.entries, block, order) for block in blocks)
            yield from map(Future.result, ahead(started, _BLOCKS_AHEAD))

    def section(self, parts: Iterable[trie.Entries], order: int, promised: int) -> trie.Entries:
        kept, total = [], 0
        for part in parts:
            kept.append(part)
            total += len(part.weights)
            self.allowance += MAX_BYTES_PER_ENTRY * len(part.weights) * (order > 1)
            if total > promised:
                raise InputError(f"its header counts {promised} {order}-grams, but it holds more")
        return trie.Entries.join(kept)

    def entries(self, block: _Block, order: int) -> trie.Entries:
        """The kernel parses the plain lines of a large file, and `entry` parses all others."""
        parse = _unparsed if self.is_small else self.vocabulary.entries
        entries, starts = parse(block.text, order)
        for row in np.flatnonzero(np.isnan(entries.weights)):
            fields = block.text[starts[row] : block.text.index(b"\n", starts[row])].split()
            try:
                entries.tokens[row], entries.weights[row], entries.backoffs[row] = self.entry(
                    fields, order
                )
            except InputError as error:
                line = block.line + block.text.count(b"\n", 0, starts[row])
                raise InputError(f"line {line}: {error}") from error
        return entries

    def entry(self, fields: list[bytes], order: int) -> tuple[list[int], float, float]:
        """The tokens, log probability and back-off weight on one line."""
        if not order < len(fields) <= order + 2:
            raise InputError(f"expected a log probability, {order} word(s) and perhaps a back-off")
        weight = _log(fields[0], 1e-3, "probability")  # Rounding can put log 1 just above 0.
        backoff = _log(fields[-1], 1e3, "back-off") if len(fields) == order + 2 else 0.0
        for word in fields[1 : order + 1]:
            if word not in self.tokens:
                raise InputError(f"{word.decode()[:80]!r} is not among the 1-grams")
        return [self.tokens[word] for word in fields[1 : order + 1]], weight, backoff

    def finished(self, orders: list[trie.Entries]) -> tuple[list[str], list[trie.Entries]]:
        while len(orders) > 1 and not len(orders[-1].weights) and not orders[-2].backoffs.any():
            orders.pop()  # An empty order that changes no score.
        if len(self.words) == len(MARKS):
            raise InputError("it holds no words")
        for token, weight in ((START, -np.inf), (END, 0)):
            if token not in orders[0].tokens:
                mark = trie.Entries(np.array([[token]]), *np.array([[weight], [0]], np.float32))
                orders[0] = trie.Entries.join([orders[0], mark])
        return list(self.words)[len(MARKS) :], orders


def _check_preamble(blocks: Iterable[_Block]) -> None:
    """IRSTLM's own formats look like ARPA, but their numbers mean something else."""
    for block in blocks:
        if found := _IRSTLM.search(block.text[:1000]):
            raise InputError(
                f"this is IRSTLM's {found[1].decode()} format, not ARPA; "
                "convert it with `compile-lm --text=yes`"
            )


def _unparsed(text: bytes, order: int) -> tuple[trie.Entries, np.ndarray]:
    """What `Vocabulary.entries` gives where it leaves every line to its caller."""
    starts = np.array([line.start() for line in _LINE.finditer(text)], int)
    logs = np.full((2, len(starts)), np.nan, np.float32)
    return trie.Entries(np.empty((len(starts), order), np.int32), *logs), starts


def _under_headings(text: bytes) -> Iterator[tuple[str, bytes]]:
    """Each heading's name and the lines after it. Those before the first have no name."""
    name, start = "", 0
    for match in _HEADING.finditer(text) if b"\\" in text else ():
        line = text.rfind(b"\n", 0, match.start()) + 1
        if not text[line : match.start()].strip():
            yield name, text[start:line]
            name, start = match[1].decode(), match.end()
    yield name, text[start:]


def _promised(header: bytes) -> dict[int, int]:
    counts = {int(order): int(size) for order, size in _COUNT.findall(header)}
    if (total := sum(counts.values())) > MAX_NGRAMS:
        raise InputError(f"its header counts {total:,} n-grams, over the limit of {MAX_NGRAMS:,}")
    return counts


def _check_counts(promised: dict[int, int], orders: list[trie.Entries]) -> None:
    found = {order: len(entries.weights) for order, entries in enumerate(orders, 1)}
    for order in sorted({*promised, *found}):
        if promised.get(order, 0) != found.get(order, 0):
            raise InputError(
                f"its header counts {promised.get(order, 0)} {order}-grams, "
                f"but it holds {found.get(order, 0)}"
            )


def _log(field: bytes, limit: float, name: str) -> float:
    try:
        value = float(field)
    except ValueError:
        value = np.nan
    if not value < limit:
        raise InputError(f"{field.decode()[:80]!r} is not a {name} as a log to base 10")
    return value * _LN10 if value > -1e30 else -np.inf


def _format(model: NGram) -> Iterator[bytes]:
    from jaxnn.language.ngram import kernels

    spellings = [word.encode() for word in (*MARKS, *model.words)]
    codes, starts = (
        np.frombuffer(b"".join(spellings), np.uint8),
        np.cumsum([0, *map(len, spellings)]),
    )
    sizes = (*model.sizes, 0)[: max(2, model.order)]  # KenLM needs bigrams, if only 0 of them.
    yield b"\\data\\\n"
    yield from (b"ngram %d=%d\n" % pair for pair in enumerate(sizes, 1))
    for order, entries in enumerate(trie.entries(model.tables), 1):
        yield b"\n\\%d-grams:\n" % order
        for start in range(0, len(entries.weights), _BLOCK_ROWS):
            tokens, *logs = (column[start : start + _BLOCK_ROWS] for column in entries)
            logs10 = np.nan_to_num(np.array(logs, float) / _LN10, neginf=_NEVER)
            yield kernels.write_entries(codes, starts, tokens, logs10).tobytes()
    if model.order == 1:
        yield b"\n\\2-grams:\n"
    yield b"\n\\end\\\n"
