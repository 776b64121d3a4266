"""Splitting text, as people write it, into words and tags."""

import re
import unicodedata

from jaxnn.language.text.case import fold, is_invisible

JOINTS = re.compile(r"[-‐‑–—/_.,;:…]+")  # What stands between the parts of a compound.
_TAG = re.compile(r"\[[^\[\]]+\]|<[^<>]+>|\{[^{}]+\}")
_SPACED_TAG = re.compile(r"\[[^\[\]\n]{1,40}\]|<\w[\w ]{0,38}\w>|\{\w[\w ]{0,38}\w\}")
_TOUCHING_TAG = re.compile(r"(\[\w{5,40}\]|<\w{5,40}>|\{\w{5,40}\})")
# An element's opening or closing mark, such as <font color="red"> or [/unclear].
_MARKUP = re.compile(r"[<\[]/?([^\W\d][\w-]{0,39})(?:[\s=.][^<>\[\]]{0,200})?[>\]]")
_CLOSED = re.compile(r"[<\[]/([^\W\d][\w-]{0,39})\s?[>\]]")
_STYLES = {"i", "b", "u", "em", "strong", "font", "span"}  # These may stand inside a word.
# Punctuation that ends a word even where no space follows. Between digits it is part of a numeral.
_BREAK = re.compile(r"(?:[—―–…，。、；！？]|-{2,9}|\.{3,9}|[,;](?!\d))(?=[\"“‘(¿¡]?\w)")
_SPOKEN_MARKS = "%&@#§"  # Unicode calls these punctuation, but they are read out.
_SILENT_SIGNS = "`´♪♫"  # And it calls these symbols, but they are not.


def is_punctuation(character: str) -> bool:
    """Whether it is written and not said. So are invisible marks, such as a zero-width space."""
    if unicodedata.category(character)[0] == "P":
        return character not in _SPOKEN_MARKS
    return character in _SILENT_SIGNS or is_invisible(character)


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
    """The words and tags of a line as they are written, with their punctuation.

    >>> tokens_of("so [door slams] then,[laughs] [T]hey")
    ['so', '[door_slams]', 'then,', '[laughs]', '[T]hey']
    >>> tokens_of("<UNSURE>so it</UNSURE> slept—but")
    ['so', 'it', 'slept—', 'but']
    """
    if "[" not in line and "<" not in line and "{" not in line:
        return _BREAK.sub(_spaced, line).split()
    line = _SPACED_TAG.sub(lambda tag: "_".join(tag[0].split()), _without_markup(line))
    return [
        part
        for field in line.split()
        for token in _apart(field)
        for part in ([token] if is_tag(token) else _BREAK.sub(_spaced, token).split())
    ]


def words_of(line: str) -> list[str]:
    """The folded words of a line, without punctuation round them and without tags.

    >>> words_of("Well - [laughter] “don’t”!")
    ['well', "don't"]
    """
    words = (strip(token) for token in tokens_of(fold(line)) if not is_tag(token))
    return [word for word in words if word]


def _spaced(mark: re.Match[str]) -> str:
    """The mark with a space after it, unless it begins a token or joins two numbers."""
    before = mark.string[max(0, mark.start() - 4) : mark.start()].rpartition(" ")[2]
    in_numeral = before[-1:].isdigit() and mark.string[mark.end()].isdigit()
    return mark[0] if in_numeral or not strip(before.strip()) else f"{mark[0]} "


def _without_markup(line: str) -> str:
    """Marks that enclose words describe those words, whereas a lone tag is a noise."""
    closed = {name.lower() for name in _CLOSED.findall(line)}

    def replacement(mark: re.Match[str]) -> str:
        name, after = mark[1].lower(), line[mark.end() : mark.end() + 1]
        if name in _STYLES and (name in closed or (mark[0][0] == "<" and after.isalnum())):
            return ""
        return " " * after.isalnum() if name in closed else mark[0]

    return _MARKUP.sub(replacement, line)


def _apart(token: str) -> list[str]:
    """Split a tag from a word that it touches. A few letters in brackets belong to the word."""
    parts = [part for part in _TOUCHING_TAG.split(token) if part]
    if len(parts) == 3 and not strip(parts[2]):
        parts[1:] = [parts[1] + parts[2]]
    return parts if len(parts) == 2 and all(map(strip, parts)) else [token]
