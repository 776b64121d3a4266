"""Pronunciation dictionaries: a word and then its phones, on each line."""

import re
from collections.abc import Collection

from jaxnn.errors import InputError
from jaxnn.io.files import StrPath, read_text
from jaxnn.language.lexicon import Lexicon
from jaxnn.language.phones import unstressed

MAX_CHARACTERS, MAX_LINES, MAX_PHONES = 100_000_000, 3_000_000, 2000

_VARIANT = re.compile(r"(?<=.)\(\d+\)$")
_COMMENT = re.compile(r"^\s*;;;.*|^\s*#+(\s.*)?$|(?<=\S)\s+#.*")
_NUMBER = re.compile(r"-?(\d++(\.\d*+)?|\.\d++)([eE][-+]?\d++)?")
_PROBABILITY = re.compile(r"[01]|[01]?\.\d+|[\d.]+[eE]-\d+")
_KALDI_PROBABILITY = re.compile(r"^\S++ +[01]\.\d+( |$)")  # It writes a space and then a tab.
_QUOTED = re.compile(r'"[^"\s][^"\t]*"(\t"[^"\t]*")+')  # As a spreadsheet may save a row.
_SEPARATED = re.compile(r"\S[,;]\S|\w[,;]$")


def read_lexicon(path: StrPath, phones: Collection[str] | None = None) -> Lexicon:
    """Read CMUdict's, Kaldi's or MFA's format. If `phones` is given, any other is an error.

    Probabilities between a word and its phones are passed over.
    """
    text = read_text(path, limit=MAX_CHARACTERS)
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{path}: longer than the limit of {MAX_LINES:,} lines")
    lines = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if fields := _fields(_COMMENT.sub("", line)):
                lines.append((number, fields))
        except InputError as error:
            raise InputError(f"{path}: line {number}: {error}") from error
    if not lines:
        raise InputError(f"{path}: the lexicon has no entries")
    if 2 * sum(bool(_SEPARATED.search(fields[0])) for _, fields in lines) > len(lines):
        raise InputError(
            f"{path}: put a tab or a space after each word, not a comma or a semicolon"
        )
    # A bare digit is a vowel in X-SAMPA, unless every line begins as a probability does.
    numbered = all(len(fields) > 2 and _PROBABILITY.fullmatch(fields[1]) for _, fields in lines)
    entries, known = [], None if phones is None else set(phones)
    for number, (word, *rest) in lines:
        del rest[: _count_numbers(rest, numbered)]
        if not rest:
            raise InputError(f"{path}: line {number}: the word {word!r} has no phones")
        if known is not None and (odd := [p for p in rest if unstressed(p) not in known]):
            raise InputError(f"{path}: line {number}: the model has no phone {odd[0]!r}")
        entries.append((_VARIANT.sub("", word), rest))
    lexicon = Lexicon.from_entries(entries)
    if len(lexicon.symbols) > MAX_PHONES:
        raise InputError(
            f"{path}: it has {len(lexicon.symbols):,} different phones, over the limit of "
            f"{MAX_PHONES:,}; are there spaces between the phones of a word?"
        )
    return lexicon


def _fields(line: str) -> list[str]:
    """Where tabs set off the columns, a word may hold spaces and a lone 1 is a probability."""
    line = line.strip()
    word, *columns = (line.replace('"', "") if _QUOTED.fullmatch(line) else line).split("\t")
    if not columns or _KALDI_PROBABILITY.search(word):
        return line.split()
    rest = " ".join(columns).split()
    if any(
        len(parts := one.split()) > 1 and not _NUMBER.fullmatch(parts[0]) for one in columns[:-1]
    ):
        raise InputError("a column follows the phones; remove it, or begin it with #")
    if len(columns) > 1 and columns[0].strip() == "1":
        rest[0] = "1.0"
    return ["_".join(word.split()), *rest]


def _count_numbers(fields: list[str], numbered: bool) -> int:
    """How many of the fields after a word are numbers: MFA writes four or one."""
    for numbers in fields[:4], fields[:1]:
        certain = numbered or not all(map(str.isdigit, numbers))
        if certain and len(numbers) in (1, 4) and all(map(_NUMBER.fullmatch, numbers)):
            return len(numbers)
    return 0
