"""Letters in any script, and words in scripts that are written without spaces."""

import unicodedata
from collections.abc import Container, Iterable
from itertools import pairwise

import regex

from jaxnn.language.text.case import fold
from jaxnn.language.text.tokens import is_tag, strip, tokens_of

# Chinese, Japanese, Yi and Tibetan, and the scripts of South-East Asia such as Thai and Khmer.
_SCRIPTS = r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Yi}\p{Tibetan}\p{Line_Break=SA}"
UNSPACED = regex.compile(rf"((?![\p{{M}}\p{{Script=Common}}])(?=[{_SCRIPTS}])\X|[ーｰ])")
_SPACE = regex.compile(rf"(?<=[{_SCRIPTS}](?<!\p{{P}}))\s+(?!\p{{P}})(?=[{_SCRIPTS}])")
_ENDS, _BEGINS = (
    regex.compile(rf"[{_SCRIPTS}]\p{{P}}{{0,4}}$"),
    regex.compile(rf"\p{{P}}{{0,4}}[{_SCRIPTS}]"),
)
_WIDE_MARKS = tuple("，。、；：！？")  # These hold their own space.
_LETTER = regex.compile(r".\p{M}*", regex.DOTALL)
_SEGMENTED = 6  # With a space for every so many characters, the writer has marked the words.
_LONGEST_WORD = 32  # In characters.
_LONGEST_PAIR = 14  # Two words with more characters are clauses, between which Thai has a space.


def letters_of(word: str) -> list[str]:
    """Each letter with its combining marks.

    >>> len(letters_of("mɛ̃́n"))
    3
    """
    return list(word) if word.isascii() else _LETTER.findall(word)


def segmented(line: str, known: Container[str] = (), longest: int = 1) -> list[str]:
    """As `tokens_of`, but a script without spaces is `split`, unless the writer has split it.

    >>> segmented("他用iPhone。"), segmented("今天 天气 好")
    (['他', '用', 'iPhone。'], ['今天', '天气', '好'])
    """
    tokens = tokens_of(line)
    if line.isascii() or _SEGMENTED * len(_SPACE.findall(line)) >= len(UNSPACED.findall(line)):
        return tokens
    return [word for token in tokens for word in split(token, known, longest)]


def split(token: str, known: Container[str] = (), longest: int = 1) -> list[str]:
    """A token as the fewest `known` words of up to `longest` characters, and else as characters.

    >>> split("「研究生命」的起源", {"研究", "研究生", "生命", "起源"}, longest=3)
    ['「研究', '生命」', '的', '起源']
    """
    characters = [token] if token.isascii() or is_tag(token) else _characters(token)
    if longest <= 1:
        return characters
    best = [(0, 0, 0)]  # For each prefix: its unknown characters, its words, and the last's start.
    for end in range(1, len(characters) + 1):
        options = []
        for start in range(max(0, end - min(longest, _LONGEST_WORD)), end):
            is_known = fold(strip("".join(characters[start:end]))) in known
            if is_known or start == end - 1:
                options.append((best[start][0] + (not is_known), best[start][1] + 1, start))
        best.append(min(options))
    words, end = [], len(characters)
    while end:
        words.append("".join(characters[best[end][2] : end]))
        end = best[end][2]
    return words[::-1]


def joined(words: Iterable[str]) -> str:
    """Words as text, with spaces where their script has them.

    >>> joined(["他", "说，", "“今天", "用", "an", "iPhone”"])
    '他说，“今天用 an iPhone”'
    """
    listed = list(words)
    rest = (second if _touch(first, second) else f" {second}" for first, second in pairwise(listed))
    return "".join([*listed[:1], *rest])


def _touch(first: str, second: str) -> bool:
    if first.endswith(_WIDE_MARKS):
        return True
    unspaced = not first.isascii() and _ENDS.search(first) and _BEGINS.match(second)
    return bool(unspaced) and len(UNSPACED.findall(first + second)) <= _LONGEST_PAIR


def _characters(token: str) -> list[str]:
    """Those of scripts without spaces, and the runs of other text, each with its punctuation."""
    found: list[str] = []
    opening = ""
    for piece in filter(None, UNSPACED.split(token)):
        if strip(piece):
            found.append(opening + piece)
            opening = ""
            continue
        for mark in piece:
            if opening or not found or unicodedata.category(mark) in ("Ps", "Pi"):
                opening += mark
            else:
                found[-1] += mark
    return [*found[:-1], "".join(found[-1:]) + opening]
