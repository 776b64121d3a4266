"""Interpolated, modified Kneser-Ney estimation (Chen and Goodman 1998)."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from jaxnn.errors import InputError
from jaxnn.language.model import Sentences, as_lines
from jaxnn.language.ngram.model import MAX_ORDER, NGram, folded_text, numbered
from jaxnn.language.ngram.tokens import FIRST_WORD, MARKS, START, UNKNOWN
from jaxnn.language.ngram.trie import Table, pack, rows_of

_FALLBACK_DISCOUNTS = np.array([0, 0.5, 1, 1.5])


class _Counts(NamedTuple):
    """The distinct n-grams of one order."""

    keys: np.ndarray
    counts: np.ndarray
    suffixes: np.ndarray  # The row, one order down, of the n-gram less its first token.


def train_ngram(
    sentences: Sentences,
    order: int = 3,
    *,
    min_count: int | Sequence[int] = 1,
    max_words: int | None = None,
) -> NGram:
    """Estimate an n-gram in which the probabilities after every history sum to 1.

    Its words run from the commonest to the rarest. They always include `<unk>`, which also stands
    for every word beyond the commonest `max_words`. `min_count` prunes the n-grams of two words
    and more that occur less often; a sequence gives one count for each order from 2, and its last
    holds for the rest.

    >>> model = train_ngram(["call home", "call work", "go home"])
    >>> seen, unseen = model.score(["call home", "home call"])
    >>> model.words, bool(seen > unseen)
    (('call', 'home', 'go', 'work', '<unk>'), True)
    """
    thresholds = [min_count] if isinstance(min_count, int) else list(min_count)
    if not 1 <= order <= MAX_ORDER:
        raise InputError(f"the order must be from 1 to {MAX_ORDER}, not {order}")
    if not thresholds or thresholds != sorted(thresholds):
        raise InputError(f"the minimum counts must not fall as the order rises: {thresholds}")
    if max_words is not None and max_words < 1:
        raise InputError(f"the vocabulary needs at least one word, not {max_words}")
    text = folded_text(as_lines(sentences))
    words = _commonest(text, max_words)
    tokens = numbered(words).encode(text, unknown=FIRST_WORD + words.index(UNKNOWN))
    counted = _count(tokens, FIRST_WORD + len(words), order)
    return NGram(words, _estimate(counted, [0, *thresholds, *thresholds[-1:] * order]))


def _commonest(text: bytes, max_words: int | None) -> list[str]:
    spellings = Counter(chain.from_iterable(map(bytes.split, text.split(b"\n"))))
    counts = {spelling.decode(): count for spelling, count in spellings.items()}
    if counts.keys() & MARKS:
        raise InputError("<s> and </s> cannot be words: the ends of sentences need no marks")
    counts.pop(UNKNOWN, None)
    if not counts:
        raise InputError("there are no words to train a language model on")
    ranked = sorted(counts, key=lambda word: (-counts[word], word))
    return [*ranked[:max_words], UNKNOWN]


def _count(tokens: np.ndarray, num_tokens: int, order: int) -> list[_Counts]:
    counts = np.bincount(tokens[tokens != START], minlength=num_tokens)
    counted = [_Counts(np.arange(num_tokens), counts, np.zeros(num_tokens, np.int32))]
    rows = tokens  # The row of the n-gram that ends at each position, or -1.
    for _ in range(1, order):
        ends = 1 + np.flatnonzero((rows[:-1] >= 0) & (tokens[1:] != START))
        grams = pack(rows[ends - 1], tokens[ends])
        keys, counts = np.unique(grams, return_counts=True)
        found = rows_of(grams, keys)  # Several times quicker than `return_inverse`.
        suffixes = np.empty(len(keys), np.int32)
        suffixes[found] = rows[ends]
        counted.append(_Counts(keys, counts, suffixes))
        rows = np.full_like(tokens, -1)
        rows[ends] = found
    return counted


def _estimate(counted: list[_Counts], min_counts: list[int]) -> list[Table]:
    tables: list[Table] = []
    lower = np.array([1 / (len(counted[0].keys) - 1)])  # Uniform over all tokens but START.
    lower_kept = np.array([True])
    for size, (keys, counts, suffixes) in enumerate(counted):
        kept = counts >= min_counts[size]
        if size + 1 < len(counted):
            # Continuation counts, but raw ones for n-grams that begin with START.
            before = np.bincount(counted[size + 1].suffixes, minlength=len(keys))
            counts = np.where(before > 0, before, counts)
        histories = keys >> 32
        own = np.where(kept, counts - _discounts(counts)[np.minimum(counts, 3)], 0)
        own /= np.bincount(histories, counts)[histories]
        spare = 1 - np.bincount(histories, own, len(lower))
        lower = own + spare[histories] * lower[suffixes]

        if tables:
            tables[-1].backoffs[:] = np.log(spare[lower_kept])
        keys = pack(lower_kept.cumsum()[histories] - 1, keys & 0xFFFFFFFF)
        weights = np.log(lower[kept]).astype(np.float32)
        tables.append(Table(keys[kept], weights, np.zeros_like(weights)))
        lower_kept = kept
    tables[0].weights[START] = -np.inf
    return tables


def _discounts(counts: np.ndarray) -> np.ndarray:
    """The discounts for counts of 0, 1, 2 and more. A text too small for them gets defaults."""
    frequencies = np.bincount(np.minimum(counts, 5), minlength=6)[1:5]
    if not frequencies.all():
        return _FALLBACK_DISCOUNTS
    count = np.arange(1, 4)
    scale = frequencies[0] / (frequencies[0] + 2 * frequencies[1])
    discounts = count - (count + 1) * scale * frequencies[1:] / frequencies[:-1]
    return np.append(0, discounts) if (discounts > 0).all() else _FALLBACK_DISCOUNTS
