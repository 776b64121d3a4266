"""The one form in which words are compared, whatever their letter case and invisible characters."""

import unicodedata

import regex

_INVISIBLE = regex.compile(r"[\p{Cf}\p{Default_Ignorable_Code_Point}]+")
_DOTTED_I = regex.compile("i\N{COMBINING DOT ABOVE}+")  # What Python's `lower` makes of İ.


def fold(text: str, turkish: bool = False) -> str:
    """The form of a word in lexicons and language models: `plain`, and in lower case.

    In Turkish, the lower case of `I` is `ı`.

    >>> fold("DON’T"), fold("İyi"), fold("IŞIK", turkish=True)
    ("don't", 'iyi', 'ışık')
    """
    if turkish:
        text = plain(text).replace("I", "ı")
    return plain(text.lower())


def plain(text: str) -> str:
    """Text with its accents composed, straight apostrophes and no invisible characters."""
    if text.isascii():
        return text
    text = _DOTTED_I.sub("i", _INVISIBLE.sub("", text))
    return unicodedata.normalize("NFC", text).replace("’", "'").replace("‘", "'")


def is_invisible(character: str) -> bool:
    return not character.isascii() and bool(_INVISIBLE.match(character))


def is_turkish(text: str) -> bool:
    """Whether a text pairs `I` with `ı` and `İ` with `i`, as Turkish and Azerbaijani do.

    A few Turkish names in another language are not enough.
    """
    if text.isascii():
        return False
    return 4 * (text.count("ı") + text.count("İ")) > text.count("i") + text.count("I")
