"""Greedy CTC decoding: the likeliest token of each frame, with no language model."""

from itertools import groupby

from jaxnn.acoustic.emissions import Emissions
from jaxnn.acoustic.topology import Ctc
from jaxnn.asr.graphs.words import Word
from jaxnn.language.lexicon.subwords import BYTES, WORD_MARK, text_of
from jaxnn.language.text import is_tag


def greedy_words(emissions: Emissions, topology: Ctc) -> list[Word]:
    """Where the tokens do not mark words, each token is one. Tags such as `<s>` are dropped."""
    spellings: list[list[str]] = [[]]
    for unit, _ in groupby(emissions.scores.argmax(axis=1).tolist()):
        token = topology.tokens[unit]
        if unit == topology.delimiter or token.startswith(WORD_MARK) or not topology.marks_words:
            spellings.append([])
        is_text = BYTES.match(token) or not is_tag(token)
        if is_text and unit not in (topology.blank, topology.delimiter):
            spellings[-1].append(token)
    words = (Word(text_of(own), [tuple(own)]) for own in spellings)
    return [word for word in words if word.label]
