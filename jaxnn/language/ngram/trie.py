"""Back-off n-grams over integer tokens, as one sorted table for each order.

An n-gram's key packs the row of its first n - 1 tokens, in the table below, with its last token.
The unigram table has one row for each token, so there row, key and token are the same number.
A row of -1 stands for an n-gram that is not listed.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jaxnn.hmm.automaton import Automaton
from jaxnn.language.ngram.tokens import END, FIRST_WORD, START

_WORTH_INDEXING = 200_000  # From this many look-ups, hashing the keys first beats binary search.


class Entries(NamedTuple):
    """The n-grams of one order spelled out, as a file lists them."""

    tokens: np.ndarray  # int [rows, order]
    weights: np.ndarray  # float32 [rows]
    backoffs: np.ndarray  # float32 [rows]

    @classmethod
    def join(cls, parts: Sequence["Entries"]) -> "Entries":
        tokens, *logs = zip(*parts, strict=True)
        return cls(np.hstack([part.T for part in tokens]).T, *map(np.concatenate, logs))


class Table(NamedTuple):
    keys: np.ndarray  # int64 [rows], ascending
    weights: np.ndarray  # float32 [rows]: log P(last token | those before it)
    backoffs: np.ndarray  # float32 [rows]: the cost of shortening this n-gram as a history

    @property
    def histories(self) -> np.ndarray:
        return self.keys >> 32

    @property
    def tokens(self) -> np.ndarray:
        return self.keys & 0xFFFFFFFF

    def find(self, histories: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """The row of each history followed by its token."""
        return rows_of(pack(histories, tokens), self.keys)


def hashed(keys: np.ndarray) -> np.ndarray:
    """A hash table that gives each key's row."""
    from jaxnn.language.ngram import kernels

    slots = np.full(1 << (2 * len(keys) + 1).bit_length(), -1, np.int32)
    kernels.hash_rows(keys, slots)
    return slots


def rows_of(wanted: np.ndarray, keys: np.ndarray, index: np.ndarray | None = None) -> np.ndarray:
    """The row in ascending `keys` of each of `wanted`, which may be overwritten.

    `index` is `hashed(keys)`, if the caller has it.
    """
    if not len(keys):
        return np.full(len(wanted), -1)
    if index is None and len(wanted) < _WORTH_INDEXING:
        rows = np.searchsorted(keys[:-1], wanted)
        return np.where(keys[rows] == wanted, rows, -1)
    from jaxnn.language.ngram import kernels

    kernels.to_rows(keys, hashed(keys) if index is None else index, wanted)
    return wanted


def pack(histories: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """The keys of n-grams. Where either part is -1 the key is negative, and matches nothing."""
    return histories.astype(np.int64, copy=False) << 32 | tokens


def at(values: np.ndarray, rows: np.ndarray, absent: float | np.ndarray) -> np.ndarray:
    """`values[rows]`, with `absent` where the row is -1."""
    return np.where(rows >= 0, values.take(rows) if len(values) else absent, absent)


def score_tokens(
    tables: Sequence[Table], tokens: np.ndarray, indexes: Sequence[np.ndarray] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each token's log probability in running text, and the cost of backing off all the way.

    Sentences run from START to END, and -1 is a token that the model lacks. The cost depends
    only on the tokens before: the lower it is, the better the model knows that history.
    `indexes` holds what `hashed` gives for each table after the first.
    """
    rows = tokens.astype(np.int64)  # Of the n-gram, of the order in hand, that ends at each token.
    scores = tables[0].weights.take(rows)
    scores[rows < 0] = -np.inf
    costs, starts = np.zeros_like(scores), np.flatnonzero(tokens == START)
    for order, (lower, table) in enumerate(pairwise(tables)):
        histories = np.roll(rows, 1)
        histories[:1] = histories[starts] = -1
        backoffs = at(lower.backoffs, histories, 0)
        rows = rows_of(pack(histories, tokens), table.keys, indexes[order] if indexes else None)
        scores += backoffs
        costs += backoffs
        found = np.flatnonzero(rows >= 0)
        scores[found] = table.weights.take(rows.take(found))
    scores[starts] = 0
    return scores, costs


def build(orders: Sequence[Entries]) -> list[Table]:
    """Tables from the entries of each order, which need not be sorted.

    Unigrams must cover every token. Of repeated n-grams the likeliest is kept, and those that cross
    a sentence's end are dropped. An unlisted history gets the probability that back-off gives it.
    """
    orders = list(orders)
    tables: list[Table] = []
    while len(tables) < len(orders):
        size = len(tables)
        grams, weights, backoffs = orders[size]
        usable = np.ones(len(grams), bool)
        for column in range(size):
            usable &= (grams[:, column] != END) & (grams[:, column + 1] != START)
        histories = np.zeros(len(grams), np.int64)
        for table, tokens in zip(tables, grams.T, strict=False):
            histories = table.find(histories, tokens) if table is not tables[0] else tokens
        if (orphans := usable & (histories < 0)).any():
            missing = np.unique(grams[orphans, :-1], axis=0)
            implied = score_tokens(tables, missing.ravel())[0][size - 1 :: size]
            added = Entries(missing, implied, np.zeros_like(implied))
            orders[size - 1] = Entries.join([orders[size - 1], added])
            tables.pop()
        else:
            table = Table(pack(histories, grams[:, -1]), weights, backoffs)
            tables.append(_sorted(table if usable.all() else Table(*(c[usable] for c in table))))
    return tables


def _sorted(table: Table) -> Table:
    if (table.keys[1:] > table.keys[:-1]).all():
        return table
    order = np.argsort(table.keys, kind="stable")
    firsts = np.flatnonzero(np.diff(table.keys[order], prepend=-1))
    if len(firsts) < len(order):
        weights = table.weights[order]
        tops = np.repeat(np.maximum.reduceat(weights, firsts), np.diff(firsts, append=len(order)))
        order = order[weights == tops]
        order = order[np.diff(table.keys[order], prepend=-1) > 0]
    return Table(*(column[order] for column in table))


def entries(tables: Sequence[Table]) -> Iterator[Entries]:
    """The reverse of `build`."""
    grams = np.zeros((1, 0), np.int32)
    for table in tables:
        grams = np.column_stack([grams[table.histories], table.tokens.astype(np.int32)])
        yield Entries(grams, table.weights, table.backoffs)


def to_automaton(tables: Sequence[Table]) -> Automaton:
    """An automaton that gives every sentence the same score. State 0 is the empty history.

    A history becomes a state only if a longer n-gram starts with it. Any other history always
    backs off, so its back-off cost is added to the arcs that reach it.
    """
    states = _number_states(tables)
    num_states = 1 + sum(int((numbers >= 0).sum()) for numbers in states)
    backoff = np.full(num_states, -1, np.int32)
    backoff_weights = np.zeros(num_states, np.float32)
    final = np.full(num_states, np.nan, np.float32)
    arcs = []
    suffixes: list[np.ndarray] = []  # For each lower order, the row there of each n-gram's tail.
    for size, table in enumerate(tables):
        histories, tokens = table.histories, table.tokens
        longer = zip(tables[1:], suffixes, strict=False)
        tails = [lower.find(rows[histories], tokens) for lower, rows in longer]
        suffixes = [tokens, *tails] if size else []
        targets = np.zeros(len(tokens), np.int32)
        costs = np.zeros(len(tokens), np.float32)
        for lower, numbers, rows in zip(tables, states, suffixes, strict=False):
            found = at(numbers, rows, -1)
            targets = np.where(found >= 0, found, targets)
            costs = np.where(found >= 0, 0, costs + at(lower.backoffs, rows, 0))
        if size + 1 < len(tables):
            costs += table.backoffs

        sources = states[size - 1][histories] if size else histories
        ending = tokens == END
        final[sources[ending]] = table.weights[ending]
        is_state = states[size] >= 0
        backoff[states[size][is_state]] = targets[is_state]
        backoff_weights[states[size][is_state]] = costs[is_state]
        targets = np.where(is_state, states[size], targets)
        weights = table.weights + np.where(is_state, 0, costs)
        words = tokens >= FIRST_WORD
        arcs.append((sources[words], tokens[words] - FIRST_WORD, targets[words], weights[words]))

    for _ in tables[1:]:
        final = np.where(np.isnan(final), backoff_weights + final[backoff], final)
    sources, labels, targets, weights = map(np.concatenate, zip(*arcs, strict=True))
    offsets = np.append(0, np.bincount(sources, minlength=num_states).cumsum())
    return Automaton(
        offsets.astype(np.int32),
        labels.astype(np.int32),
        targets,
        weights,
        backoff,
        backoff_weights,
        final,
        start=max(int(states[0][START]), 0),
    )


def _number_states(tables: Sequence[Table]) -> list[np.ndarray]:
    """Each row's state, or -1. Numbering them in the tables' order leaves the arcs sorted."""
    states, used = [], 0
    for size, table in enumerate(tables):
        is_state = np.zeros(len(table.keys), bool)
        if size + 1 < len(tables):
            is_state[tables[size + 1].histories] = True
            if size == 0 and table.backoffs[START]:  # No arc reaches START to carry its cost.
                is_state[START] = True
        states.append(np.where(is_state, used + is_state.cumsum(), -1).astype(np.int32))
        used += int(is_state.sum())
    return states


def is_sound(tables: Sequence[Table], num_tokens: int) -> bool:
    """Whether tables from outside have the right types, order and ranges."""
    num_histories = 1
    for table in tables:
        kinds = [(column.dtype.name, column.shape) for column in table]
        if kinds != [(name, (table.keys.size,)) for name in ("int64", "float32", "float32")]:
            return False
        if not (
            (np.diff(table.keys, prepend=-1) > 0).all()
            and (table.histories < num_histories).all()
            and (table.tokens < num_tokens).all()
            and (table.weights + table.backoffs < np.inf).all()
        ):
            return False
        num_histories = len(table.keys)
    return len(tables[0].keys) == num_tokens
