"""Written text: tokens, numerals and abbreviations read aloud, and word error rate (WER)."""

from jaxnn.language.text.case import fold, is_turkish, plain
from jaxnn.language.text.scripts import joined, segmented
from jaxnn.language.text.tokens import JOINTS, is_punctuation, is_tag, strip, tokens_of, words_of

__all__ = [
    "JOINTS",
    "fold",
    "is_punctuation",
    "is_tag",
    "is_turkish",
    "joined",
    "plain",
    "segmented",
    "strip",
    "tokens_of",
    "words_of",
]
