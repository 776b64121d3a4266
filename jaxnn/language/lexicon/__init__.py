"""Pronunciations: from a dictionary, or by rule and G2P for out-of-vocabulary (OOV) words."""

from jaxnn.language.lexicon.lexicon import Lexicon
from jaxnn.language.lexicon.phones import Pronunciation, unstressed

__all__ = ["Lexicon", "Pronunciation", "unstressed"]
