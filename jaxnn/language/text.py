"""Words as people write them, and the one form in which they are compared."""

import unicodedata

_APOSTROPHES = str.maketrans("’‘", "''")


def fold(word: str) -> str:
    """The form of a word in lexicons and language models: composed, lower case, plain `'`.

    >>> fold("DON’T")
    "don't"
    """
    return unicodedata.normalize("NFC", word.lower()).translate(_APOSTROPHES)
