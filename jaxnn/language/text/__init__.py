"""Written text: tokens, numerals read aloud, and word error rate (WER)."""

from jaxnn.language.text.tokens import (
    JOINTS,
    fold,
    is_punctuation,
    is_tag,
    strip,
    tokens_of,
    words_of,
)

__all__ = ["JOINTS", "fold", "is_punctuation", "is_tag", "strip", "tokens_of", "words_of"]
