"""Words as people write them, and the one form in which they are compared."""

import re
import unicodedata

JOINTS = re.compile(r"[-‐‑–—/_.,;:…]+")  # What stands between the parts of a compound.
_TAG = re.compile(r"\[[^\[\]]+\]|<[^<>]+>|\{[^{}]+\}")
_SPACED_TAG = re.compile(r"\[[^\[\]\n]{1,40}\]|<\w[\w ]{0,38}\w>|\{\w[\w ]{0,38}\w\}")
_TOUCHING_TAG = re.compile(r"(\[\w{5,40}\]|<\w{5,40}>|\{\w{5,40}\})")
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
    """A line split at whitespace, but for that within a tag, and between a word and a tag.

    >>> tokens_of("so [door slams] then,[laughs] [T]hey")
    ['so', '[door_slams]', 'then,', '[laughs]', '[T]hey']
    """
    if "[" in line or "<" in line or "{" in line:
        line = _SPACED_TAG.sub(lambda tag: "_".join(tag[0].split()), line)
        line = " ".join(" ".join(_apart(token)) for token in line.split())
    return line.split()


def _apart(token: str) -> list[str]:
    """A word and a tag that touches one end of it. Fewer letters in brackets are part of a word."""
    parts = [part for part in _TOUCHING_TAG.split(token) if part]
    if len(parts) == 3 and not strip(parts[2]):
        parts[1:] = [parts[1] + parts[2]]
    return parts if len(parts) == 2 and all(map(strip, parts)) else [token]


def words_of(line: str) -> list[str]:
    """The folded words of a line, without punctuation round them and without tags.

    >>> words_of("Well - [laughter] “don’t”!")
    ['well', "don't"]
    """
    words = (strip(token) for token in tokens_of(fold(line)) if not is_tag(token))
    return [word for word in words if word]
