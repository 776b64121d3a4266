"""Word error: how far hypotheses are from their references."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import kaldialign

from jaxnn.errors import InputError
from jaxnn.language.text import words_of

NOTHING = ""  # Stands opposite an inserted or a deleted word.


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

    >>> result = score(["Go on, then."], ["go in then then"])
    >>> result.substitutions, result.insertions, round(result.word_error)
    (1, 1, 67)
    """
    if isinstance(references, str) or isinstance(hypotheses, str):
        raise InputError("score takes a list of references and a list of hypotheses, not strings")
    words, confusions = 0, Counter[tuple[str, str]]()
    for reference, hypothesis in zip(references, hypotheses, strict=True):
        expected = words_of(reference)
        pairs = kaldialign.align(expected, words_of(hypothesis), NOTHING)
        confusions.update((said, heard) for said, heard in pairs if said != heard)
        words += len(expected)
    if not words:
        raise InputError("the references hold no words")
    insertions = sum(count for (said, _), count in confusions.items() if said == NOTHING)
    deletions = sum(count for (_, heard), count in confusions.items() if heard == NOTHING)
    substitutions = confusions.total() - insertions - deletions
    return Score(words, substitutions, insertions, deletions, confusions)
