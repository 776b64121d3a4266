"""The back-off n-gram model, in words."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import count

import numpy as np

from jaxnn.errors import InputError
from jaxnn.hmm.automaton import Automaton
from jaxnn.language.model import LanguageModel, Sentences, as_lines
from jaxnn.language.ngram import packing, trie
from jaxnn.language.ngram.tokens import FIRST_WORD, MARKS, START, UNKNOWN
from jaxnn.language.ngram.trie import Table
from jaxnn.language.ngram.vocabulary import Vocabulary
from jaxnn.language.text import fold, plain
from jaxnn.machine import usable_cores

MAX_ORDER = 32
_FEW_TOKENS = 20_000  # Up to this many are looked up by binary search, which needs no Numba.
_BLOCK = 2048  # Sentences whose arrays stay in the cache while they are scored.


class NGram(LanguageModel):
    """A back-off n-gram of any order. Token `FIRST_WORD + i` of its tables is `words[i]`.

    A word that it lacks is scored as `<unk>`, and is impossible if it lacks that too.
    """

    def __init__(self, words: Iterable[str], tables: Iterable[Table]) -> None:
        self.words = tuple(words)  # The base class is not called: the automaton is made late.
        self.tables = tuple(tables)
        self.unigrams = self.tables[0]

    def __repr__(self) -> str:
        return f"NGram({len(self.words)} words, entries by order {self.sizes})"

    @property
    def order(self) -> int:
        return len(self.tables)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of entries of each order."""
        return tuple(len(table.keys) for table in self.tables)

    @cached_property
    def automaton(self) -> Automaton:
        return trie.to_automaton(self.tables)

    def score(self, sentences: Sentences) -> np.ndarray:
        listed = sentences if isinstance(sentences, list) else as_lines(sentences)

        def score_block(start: int) -> np.ndarray:
            tokens = self.encode(listed[start : start + _BLOCK])
            return sum_sentences(self.score_tokens(tokens), tokens)

        if len(listed) <= _BLOCK:
            return score_block(0)
        _ = self._vocabulary.hashed, self._indexes  # Made once, before the threads share them.
        with ThreadPoolExecutor(usable_cores()) as pool:
            return np.concatenate(list(pool.map(score_block, range(0, len(listed), _BLOCK))))

    def encode(self, sentences: Sentences) -> np.ndarray:
        """The sentences as one run of tokens, each from START to END."""
        return self._vocabulary.encode(folded_text(as_lines(sentences)), self.unknown)

    def score_tokens(self, tokens: np.ndarray) -> np.ndarray:
        """The natural log of the probability of each token from `encode`; 0 for START."""
        indexes = self._indexes if len(tokens) > _FEW_TOKENS else None
        return trie.score_tokens(self.tables, tokens, indexes)[0]

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return numbered(self.words)

    @cached_property
    def _indexes(self) -> list[np.ndarray]:
        return [trie.hashed(table.keys) for table in self.tables[1:]]

    @property
    def unknown(self) -> int:
        """The token of a word that the model lacks."""
        return FIRST_WORD + self._labels[UNKNOWN] if UNKNOWN in self._labels else -1

    def with_words(self, words: Iterable[str], probability: float | None = None) -> "NGram":
        """This model with more words, which can follow any history by backing off.

        Each new word gets the unigram `probability`: by default that of a word drawn evenly from
        the whole vocabulary. The others keep theirs, so sums exceed 1 by what was added.

        >>> word_loop(["yes", "no"]).with_words(["Maybe", "no"]).words
        ('yes', 'no', 'maybe')
        """
        if probability is not None and not 0 < probability <= 1:
            raise InputError(f"a word's probability must be in (0, 1], not {probability}")
        new = [word for word in vocabulary(words) if word not in self._labels]
        total = len(self.words) + len(new)
        weights = np.full(len(new), np.log(probability or 1 / (total + 1)), np.float32)
        unigrams = Table(
            np.arange(FIRST_WORD + total),
            np.append(self.unigrams.weights, weights),
            np.append(self.unigrams.backoffs, np.zeros_like(weights)),
        )
        return NGram((*self.words, *new), (unigrams, *self.tables[1:]))

    def to_arrays(self, packed: bool = False) -> dict[str, np.ndarray]:
        """The whole model as named arrays, for `from_arrays`. `packed` rounds and compresses it."""
        arrays = {"words": np.frombuffer("\n".join(self.words).encode(), np.uint8)}
        for order, table in enumerate(self.tables[: 1 if packed else None], 1):
            arrays |= {f"{order}.{name}": column for name, column in table._asdict().items()}
        return arrays | packing.packed(self.tables) if packed else arrays

    @staticmethod
    def from_arrays(arrays: Mapping[str, np.ndarray]) -> "NGram":
        """The model that `to_arrays` took apart. Raises InputError if the arrays do not fit."""
        blobs = {name: one for name, one in arrays.items() if name.endswith(".packed")}
        try:
            words = plain(arrays["words"].tobytes().decode()).split("\n")
            orders = range(1, 1 + max(1, (len(arrays) - len(blobs)) // len(Table._fields)))
            tables = [Table(*(arrays[f"{n}.{name}"] for name in Table._fields)) for n in orders]
        except (KeyError, UnicodeDecodeError) as error:
            raise InputError(f"the n-gram is damaged: {error} is missing or unreadable") from error
        _check(tables, words)
        return _Packed(words, tables[0], blobs) if blobs else NGram(words, tables)


class _Packed(NGram):
    """Only a search unpacks the longer n-grams, so alignment does not wait for them."""

    def __init__(self, words: Iterable[str], unigrams: Table, blobs: Mapping[str, np.ndarray]):
        self.words, self.unigrams, self._blobs = tuple(words), unigrams, blobs

    @cached_property
    def tables(self) -> tuple[Table, ...]:  # type: ignore[override]
        tables = self.unigrams, *packing.unpacked(self._blobs, len(self.unigrams.keys))
        _check(tables, self.words)
        return tables


def _check(tables: Sequence[Table], words: Sequence[str]) -> None:
    if not trie.is_sound(tables, FIRST_WORD + len(words)):
        raise InputError("the n-gram is damaged: its tables do not fit together")


def word_loop(words: Iterable[str]) -> NGram:
    """Any sequence of `words`. Each word, and the sentence's end, is equally likely everywhere.

    >>> loop = word_loop(["Yes", "no", "maybe"])
    >>> loop.automaton.num_states, np.exp(loop.score(["yes", "what"])).round(4).tolist()
    (1, [0.0625, 0.0])
    """
    folded = vocabulary(words)
    if not folded:
        raise InputError("a word loop needs at least one word")
    weights = np.full(FIRST_WORD + len(folded), -np.log(len(folded) + 1), np.float32)
    weights[START] = -np.inf
    return NGram(folded, [Table(np.arange(len(weights)), weights, np.zeros_like(weights))])


def vocabulary(words: Iterable[str]) -> list[str]:
    """The distinct folded words, without MARKS. A word that holds white space is refused."""
    if isinstance(words, str):
        raise InputError("give a list of words, not one string")
    folded = [word for word in dict.fromkeys(map(fold, words)) if word not in MARKS]
    for word in folded:
        if word.encode().split() != [word.encode()]:
            raise InputError(f"{word!r} cannot be a word of an n-gram")
    return folded


def numbered(words: Sequence[str]) -> Vocabulary:
    """The vocabulary in which `words[i]` is token `FIRST_WORD + i`."""
    return Vocabulary(dict(zip(map(str.encode, words), count(FIRST_WORD))))


def folded_text(lines: Sequence[str]) -> bytes:
    """The lines as `Vocabulary.encode` takes them, folded in one call for speed."""
    return fold("\n".join([*lines, ""])).encode()


def sum_sentences(scores: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """Add up the scores of each sentence's tokens."""
    return np.add.reduceat(scores, np.flatnonzero(tokens == START), dtype=np.float64)
