"""Words as people write them, and the one form in which they are compared."""

import re
import unicodedata

JOINTS = re.compile(r"[-‐‑–—/_.,;:…]+")  # What stands between the parts of a compound.
_TAG = re.compile(r"\[[^\[\]]+\]|<[^<>]+>|\{[^{}]+\}")
_SPACED_TAG = re.compile(r"\[[^\[\]\n]{1,40}\]|<\w[\w ]{0,38}\w>|\{\w[\w ]{0,38}\w\}")
_SPOKEN_MARKS = "%&@#§"  # Unicode calls these punctuation, but they are read out.
_SILENT_SIGNS = "`´♪♫"  # And it calls these symbols, but they are not.


def fold(word: str) -> str:
    """The form of a word in lexicons and language models: composed, lower case, plain `'`.

    >>> fold("DON’T")
    "don't"
    """
    return unicodedata.normalize("NFC", word.lower()).replace("’", "'").replace("‘", "'")


def is_punctuation(character: str) -> bool:
    """Whether it is written and not said. So are invisible marks, such as a zero-width space."""
    kind = unicodedata.category(character)
    silent = kind[0] == "P" or kind == "Cf" or character in _SILENT_SIGNS
    return silent and character not in _SPOKEN_MARKS


def strip(token: str, keep: str = "") -> str:
    """A token without the punctuation round it, other than the marks in `keep`.

    >>> strip("(j'organise),")
    "j'organise"
    """
    if token.isalnum():
        return token
    return token.strip("".join(c for c in token if is_punctuation(c) and c not in keep))


def is_tag(token: str) -> bool:
    """Whether a token names a noise, as `[laughter]`, `<cough>` and `{breath}` do."""
    return not token.isalnum() and bool(_TAG.fullmatch(strip(token, keep="[]{}")))


def tokens_of(line: str) -> list[str]:
    """A line split at whitespace, but for that within a tag.

    >>> tokens_of("so [door slams] then")
    ['so', '[door_slams]', 'then']
    """
    return _SPACED_TAG.sub(lambda tag: "_".join(tag[0].split()), line).split()


def words_of(line: str) -> list[str]:
    """The folded words of a line, without punctuation round them and without tags.

    >>> words_of("Well - [laughter] “don’t”!")
    ['well', "don't"]
    """
    words = (strip(token) for token in tokens_of(fold(line)) if not is_tag(token))
    return [word for word in words if word]
