"""What a decoder needs of any language model: its words and an automaton over them."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from jaxnn.errors import InputError
from jaxnn.hmm.automaton import Automaton
from jaxnn.language.text import fold

Sentence = str | Sequence[str]  # Words with white space between them, or a sequence of words.
Sentences = Iterable[Sentence]


class LanguageModel:
    """An n-gram or a grammar. Label `i` of `automaton` is `words[i]`, in the form of `fold`.

    The start and end of a sentence are the automaton's start state and final weights, not words.
    An n-gram with an open vocabulary lists `<unk>` like any other word.
    """

    def __init__(self, words: Iterable[str], automaton: Automaton) -> None:
        self.words = tuple(words)
        self._automaton = automaton

    @property
    def automaton(self) -> Automaton:
        return self._automaton

    def score(self, sentences: Sentences) -> np.ndarray:
        """The natural log of each sentence's probability, its end included; -inf if impossible."""
        return np.array([self._walk(line) for line in as_lines(sentences)], np.float64)

    @cached_property
    def _labels(self) -> dict[str, int]:
        return {word: label for label, word in enumerate(self.words)}

    def _walk(self, line: str) -> float:
        state, total = self.automaton.start, 0.0
        for word in fold(line).encode().split():
            step = self.automaton.successors(state).get(self._labels.get(word.decode(), -1))
            if step is None:
                return -np.inf
            state, total = step[0], total + step[1]
        return total + float(self.automaton.final[state])


def as_lines(sentences: Sentences) -> list[str]:
    """Each sentence as one line of text."""
    if isinstance(sentences, str):
        raise InputError("give a list of sentences, not one string")
    lines = (text if isinstance(text, str) else " ".join(text) for text in sentences)
    return [line.replace("\n", " ") for line in lines]
