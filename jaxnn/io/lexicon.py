"""Pronunciation dictionaries: a word and then its phones, on each line."""

import re
import warnings
from collections.abc import Collection
from itertools import takewhile

from jaxnn.errors import InputError
from jaxnn.io.files import StrPath, read_text
from jaxnn.language.lexicon import Lexicon, unstressed
from jaxnn.language.text import is_tag

MAX_CHARACTERS, MAX_LINES, MAX_PHONES = 100_000_000, 3_000_000, 2000

_VARIANT = re.compile(r"(?<=.)\(\d+\)$")
_COMMENT = re.compile(r"^\s*;;;.*|^\s*#+(\s.*)?$|(?<=\S)\s+#.*")
_NUMBER = re.compile(r"-?(\d++(\.\d*+)?|\.\d++)([eE][-+]?\d++)?")
_PROBABILITY = re.compile(r"[01]|[01]?\.\d+|[\d.]+[eE]-\d+")
_KALDI_PROBABILITY = re.compile(r"^\S++ +[01]\.\d+( |$)")  # It writes a space and then a tab.
_QUOTED = re.compile(r'"[^"\s][^"\t]*"(\t"[^"\t]*")+')  # As a spreadsheet may save a row.
_SEPARATED = re.compile(r"\S[,;](?!\d{3})\S|\w[,;]$")
_PROSE = re.compile(r"[A-Za-z]{4,}|IPA")  # Too long to be a phone.
_NOISES = {"sil", "sp", "spn", "nsn"}  # The phones that Kaldi and MFA give their tags.
_SAMPLE, _FEWEST_JUDGED = 1000, 6  # The entries by which the layout is judged.

_Line = tuple[int, list[str]]  # Its number and its fields.


def read_lexicon(path: StrPath, phones: Collection[str] | None = None) -> Lexicon:
    """Read CMUdict's, Kaldi's or MFA's format. If `phones` is given, any other is an error.

    Passed over are probabilities between a word and its phones, a title or a row of headings, and
    an entry such as `<unk> spn` whose phone is not among `phones`.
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
    if fault := _layout_fault([fields for _, fields in lines[:_SAMPLE]], "\t" in text):
        raise InputError(f"{path}: {fault}")
    if count := _count_titles(lines[:_SAMPLE]):
        warnings.warn(f"{path}: passed over a title, before line {lines[count][0]}", stacklevel=2)
        del lines[:count]
    # A bare digit is a vowel in X-SAMPA, unless every line begins as a probability does.
    numbered = all(len(fields) > 2 and _PROBABILITY.fullmatch(fields[1]) for _, fields in lines)
    entries, known = [], None if phones is None else set(phones)
    for number, (word, *rest) in lines:
        del rest[: _count_numbers(rest, numbered)]
        if not rest:
            raise InputError(f"{path}: line {number}: the word {word!r} has no phones")
        if known is not None and (odd := [p for p in rest if unstressed(p) not in known]):
            if _names_noise(word) and len(rest) == 1 and odd[0].lower() in _NOISES:
                continue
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


def _layout_fault(rows: list[list[str]], has_tabs: bool) -> str | None:
    if not has_tabs and 2 * sum(bool(_SEPARATED.search(row[0])) for row in rows) > len(rows):
        return "put a tab or a space after each word, not a comma or a semicolon"
    # Phones are few, and come again within other entries. Words are many, and do not.
    rows = [[*row[0].split("_"), *row[1:]] for row in rows]
    inner = {field for row in rows for field in row[1:-1]}
    firsts, lasts = {row[0] for row in rows}, {row[-1] for row in rows}
    begin_as_phones = 2 * len(firsts & inner) > len(firsts) > 2 * len(lasts & inner)
    if begin_as_phones and len(lasts) >= max(len(firsts), _FEWEST_JUDGED):
        return "each word must come before its phones; swap the columns"
    return None


def _count_titles(lines: list[_Line]) -> int:
    """The first lines, if they have prose where no later line has anything but phones."""

    def is_title(line: _Line) -> bool:
        word, *rest = line[1]
        return not _names_noise(word) and any(map(_PROSE.search, rest))

    count = len(list(takewhile(is_title, lines)))
    return 0 if 2 * count > len(lines) or any(map(is_title, lines[count:])) else count


def _names_noise(word: str) -> bool:
    return is_tag(word) or word.lower() == "!sil"


def _count_numbers(fields: list[str], numbered: bool) -> int:
    """How many of the fields after a word are numbers: MFA writes four or one."""
    for numbers in fields[:4], fields[:1]:
        certain = numbered or not all(map(str.isdigit, numbers))
        if certain and len(numbers) in (1, 4) and all(map(_NUMBER.fullmatch, numbers)):
            return len(numbers)
    return 0
