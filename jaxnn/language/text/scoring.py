"""Word error: how far hypotheses are from their references."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxnn.errors import InputError
from jaxnn.language.text.tokens import words_of

NOTHING = ""  # Stands opposite an inserted or a deleted word.
_SUBSTITUTION, _GAP = 4, 3  # The costs that NIST's sclite uses.
_MOST_WORDS = 50_000  # In one utterance. Aligning two takes a byte for each pair of their words.


class Score(NamedTuple):
    words: int  # In the references.
    substitutions: int
    insertions: int
    deletions: int
    confusions: Counter[tuple[str, str]]  # Each error as (reference word, hypothesis word).

    @property
    def errors(self) -> int:
        return self.substitutions + self.insertions + self.deletions

    @property
    def word_error(self) -> float:
        """Errors as a percentage of the reference words."""
        return 100 * self.errors / self.words


def score(references: Iterable[str], hypotheses: Iterable[str]) -> Score:
    """Compare texts in pairs. Letter case, punctuation round words and tags do not count.

    Words are aligned as NIST's sclite aligns them, and so give its counts.

    >>> result = score(["Go on, then."], ["go in then then"])
    >>> result.substitutions, result.insertions, round(result.word_error)
    (1, 1, 67)
    """
    if isinstance(references, str) or isinstance(hypotheses, str):
        raise InputError("score takes a list of references and a list of hypotheses, not strings")
    words, confusions = 0, Counter[tuple[str, str]]()
    for reference, hypothesis in zip(references, hypotheses, strict=True):
        expected, found = words_of(reference), words_of(hypothesis)
        if (longest := max(len(expected), len(found))) > _MOST_WORDS:
            raise InputError(
                f"an utterance has {longest:,} words, and the limit is {_MOST_WORDS:,}"
            )
        confusions.update(reversed(list(_errors(expected, found))))
        words += len(expected)
    if not words:
        raise InputError("the references hold no words")
    insertions = sum(count for (said, _), count in confusions.items() if said == NOTHING)
    deletions = sum(count for (_, heard), count in confusions.items() if heard == NOTHING)
    substitutions = confusions.total() - insertions - deletions
    return Score(words, substitutions, insertions, deletions, confusions)


def _errors(said: Sequence[str], heard: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The cheapest edits, last first. Among equals, as in sclite: substitute, insert, delete."""
    if said == heard:
        return
    known: dict[str, int] = {}
    numbers = np.array([known.setdefault(word, len(known)) for word in (*said, *heard)])
    gaps = costs = _GAP * np.arange(len(heard) + 1)
    # Whether the best way to each cell takes a word that was said (1), one heard (2), or both.
    moves = np.full((len(said) + 1, len(heard) + 1), 2, np.uint8)
    for number, row in zip(numbers, moves[1:], strict=False):
        paired = costs[:-1] + _SUBSTITUTION * (numbers[len(said) :] != number)
        costs = costs + _GAP
        np.minimum(costs[1:], paired, out=costs[1:])
        costs = np.minimum.accumulate(costs - gaps) + gaps
        row[0] = 1
        row[1:] = np.where(costs[1:] == paired, 3, 1 + (costs[1:] == costs[:-1] + _GAP))
    i, j = len(said), len(heard)
    while i or j:
        move = int(moves[i, j])
        i, j = i - (move & 1), j - (move >> 1)
        pair = said[i] if move & 1 else NOTHING, heard[j] if move & 2 else NOTHING
        if pair[0] != pair[1]:
            yield pair
