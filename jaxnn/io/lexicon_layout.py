"""Finding the word and the phones on each line of a lexicon, as tools and spreadsheets save it."""

import csv
import re
from collections import Counter
from collections.abc import Container
from itertools import pairwise
from math import inf
from typing import NamedTuple

from jaxnn.errors import InputError
from jaxnn.language.text import is_tag

_COMMENT = re.compile(r"^\s*;;;.*|^\s*#+(\s.*)?$|(?<=\S)\s+#.*")
_NUMBER = re.compile(r"-?(\d++([.,]\d*+)*+|[.,]\d++)([eE][-+]?\d++)?%?")
_PROBABILITY = re.compile(r"[01]|[01]?[.,]\d+|[\d.]+[eE]-\d+")
_KALDI_PROBABILITY = re.compile(r"\S++ +[01]\.\d+( |$)")  # It writes a space and then a tab.
_FRACTION = re.compile(r"[.,]\d|\d[eE]-\d")
_TONE = re.compile(r"\d|[1-5]{2,3}")
_LONG = re.compile(r"[^\W\d_]{4,}")  # Phones are rarely this long.
_GLOSS = re.compile(r"[^\W\d_]{4,}|\(.+\)|[a-z]+\.")
_WORD_HEADING = re.compile(r"(head)?words?|orthograph\w*|spelling|lemma|entry|token", re.I)
_PHONES_HEADING = re.compile(r"phon(e|eme|etic)s?|pron(unciations?)?|ipa|arpabet|(x-)?sampa", re.I)
_TITLE = re.compile(r"\b(lexicon|dictionary|pronunciations?|word ?list|table|sheet)", re.I)
_SAMPLE, _FEWEST_JUDGED = 1000, 6  # The entries by which the layout is judged.


class Row(NamedTuple):
    line: int
    fields: list[str]
    probabilities: tuple[float, ...] = ()  # MFA's one or four.

    def error(self, message: str) -> InputError:
        return InputError(f"line {self.line}: {message}")


def entries_in(text: str, phones: Container[str] | None) -> tuple[list[Row], bool]:
    """A row of a word and its phones for each entry, and whether a title was passed over."""
    rows = written = _cells(text)
    titles = _count_titles(rows[:_SAMPLE], phones or ())
    heading, rows = rows[titles - 1].fields if titles else [], rows[titles:]
    rows = [row for row in _wanted_columns(rows, heading) if any(row.fields)]
    if not rows:
        raise InputError("the lexicon has no entries")
    wordless = [row for row in rows if not row.fields[0]]
    if wordless and _is_tabulated([row for row in rows if row.fields[0]]):
        raise wordless[0].error("the word's cell is empty; repeat the word for each pronunciation")
    rows = _without_numbers(list(map(_fields, rows)))
    _check_order(rows[:_SAMPLE])
    if phones is None:  # Otherwise each of these is a phone that the model lacks.
        _check_no_gloss(rows[:_SAMPLE])
        _check_spaced(rows[:_SAMPLE])
    return _with_probabilities(rows, written) if _FRACTION.search(text) else rows, titles > 0


def names_noise(word: str) -> bool:
    return is_tag(word) or word.lower() == "!sil"


def _cells(text: str) -> list[Row]:
    """The lines that hold something, split at tabs, or as CSV if that is what they are."""
    lines = text.split("\n")
    if "#" in text or ";;;" in text:
        lines = [_COMMENT.sub("", line) for line in lines]
    sample = [line for line in lines[:_SAMPLE] if line.strip()]
    separator = "\t"
    for mark in ";," * ("\t" not in text):
        # The mark follows the first field, and is not that of a numeral such as $43,000.
        follows = re.compile(rf'("[^"]*"|[^\s{mark}]*)({mark}(?!\d{{3}}\s)\S|(?<=\w){mark} )')
        if 2 * sum(bool(follows.match(line)) for line in sample) > len(sample):
            separator = mark
            break
    quoted = re.compile(rf'(?:^|{separator})"(?:[^"]|"")*"(?:$|{separator})')
    rows = []
    for number, line in enumerate(lines, 1):
        # X-SAMPA marks stress with a quotation mark, so only whole quoted cells count as CSV.
        if '"' in line and separator in line and quoted.search(line) and len(line) < 100_000:
            cells = next(csv.reader([line], delimiter=separator))
        else:
            cells = line.split(separator)
        if any(cells := list(map(str.strip, cells))):
            rows.append(Row(number, cells))
    return rows


def _is_tabulated(rows: list[Row]) -> bool:
    return 2 * sum(any(row.fields[1:]) for row in rows) > len(rows)


def _count_titles(rows: list[Row], phones: Container[str]) -> int:
    """How many rows come before the entries: those up to a row of headings, or those in prose."""
    split = [" ".join(row.fields).split() for row in rows]
    for at, fields in reversed(list(enumerate(split[:10]))):
        if any(map(_WORD_HEADING.fullmatch, fields)) and any(
            map(_PHONES_HEADING.fullmatch, fields)
        ):
            return at + 1
    uses = Counter(field for fields in split for field in set(fields[1:]))
    tabulated = _is_tabulated(rows)
    count = 0
    for (row, after), (word, *rest) in zip(pairwise(rows), split, strict=False):
        has_long = any(map(_LONG.search, rest))
        is_named = _TITLE.search(" ".join([word, *rest]))
        has_no_cells = tabulated and sum(map(bool, row.fields)) < 2
        is_prose = has_long and (is_named or has_no_cells or after.line > row.line + 1)
        shared = sum(uses[field] > 1 or field in phones for field in rest)
        if (
            names_noise(word)
            or not (is_prose or (is_named and has_no_cells))
            or 2 * shared > len(rest)
        ):
            break
        count += 1
    return count if 2 * count <= len(rows) else 0


def _wanted_columns(rows: list[Row], heading: list[str]) -> list[Row]:
    """The columns that the headings name, or else all but those that are empty or numbers."""
    width = max((len(row.fields) for row in rows[:_SAMPLE]), default=0)
    named = [
        [at for at, name in enumerate(heading) if any(map(pattern.fullmatch, name.split()))]
        for pattern in (_WORD_HEADING, _PHONES_HEADING)
    ]
    wanted = named[0] + named[1]
    # Where each phone has a column of its own, most of those have no heading.
    all_headed = width <= len(heading) and all(heading[min(wanted, default=0) : width])
    if all_headed and len(named[0]) == len(named[1]) == 1 and named[0] != named[1]:
        return [
            Row(line, ["".join(cells[at : at + 1]) for at in wanted]) for line, cells, _ in rows
        ]
    if width < 3:
        return rows
    columns = [
        [cells[at] for _, cells, _ in rows if cells[at:] and cells[at]]
        for at in range(min(width, 50))
    ]
    texts = [at for at, cells in enumerate(columns) if not all(map(_is_number, cells))]
    if len(texts) < 2:
        return rows
    unwanted = {
        at
        for at, cells in enumerate(columns)
        if at not in texts and (not cells or 2 * len(cells) > len(rows))
    }
    return [
        Row(line, [c for at, c in enumerate(cells) if at not in unwanted])
        for line, cells, _ in rows
    ]


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _fields(row: Row) -> Row:
    """From cells to fields. Where cells set off the word, it may hold spaces."""
    word, *columns = row.fields
    if not any(columns) or not word or _KALDI_PROBABILITY.match(word):
        return Row(row.line, _unwrapped(row, " ".join(row.fields).split()))
    columns = list(filter(None, columns))
    texts = [cell for cell in columns if not all(map(_is_number, cell.split()))]
    if len(texts) > 1 and any(" " in cell or cell[0] in "/[" for cell in texts):
        raise row.error(
            f"more than one column has text ({texts[0][:40]!r} and {texts[1][:40]!r}); keep only "
            "the word and its phones, or head those two columns `word` and `phones`"
        )
    rest = " ".join(columns).split()
    if len(columns) > 1 and columns[0] == "1":  # In a column of its own, this is a probability.
        rest[0] = "1.0"
    return Row(row.line, _unwrapped(row, ["_".join(word.split()), *rest]))


def _unwrapped(row: Row, fields: list[str]) -> list[str]:
    """Without the slashes or brackets of `/k æ t/` and `[k æ t]`."""
    if len(fields) < 2 or fields[-1][-1] not in "/]" or names_noise(fields[0]):
        return fields
    opening = "/" if fields[-1][-1] == "/" else "["
    start = next((at for at in range(1, len(fields)) if fields[at][0] == opening), None)
    if start is None:
        return fields
    inside = " ".join(fields[start:])[1:-1]
    if opening in inside or not all(map(_is_number, fields[1:start])):
        raise row.error("give just one word and one pronunciation on each line")
    return [*fields[:start], *inside.split()]


def _without_numbers(rows: list[Row]) -> list[Row]:
    """Without row numbers before the word, and probabilities and counts beside the phones.

    X-SAMPA writes some vowels as digits, and tones are numbers too. So a bare digit goes only if
    every line has a number in that place.
    """
    if _are_row_numbers(rows):
        rows = [Row(line, fields[1:]) for line, fields, _ in rows]
    sample = [fields[1:] for _, fields, _ in rows[:_SAMPLE]]
    some_text = not all(_is_number(field) for fields in sample for field in fields)

    def numbers_at(place: int) -> set[str]:
        """The values at a place among the phones, if they are numbers on every line."""
        found = all(len(fields) > 2 and _is_number(fields[1:][place]) for _, fields, _ in rows)
        return {fields[1:][place] for _, fields, _ in rows} if found else set()

    firsts = numbers_at(0)
    numbered = bool(firsts) and (
        all(map(_PROBABILITY.fullmatch, firsts))
        or (some_text and (len(firsts) > 2 or max(map(len, firsts)) > 1))
    )
    counted = some_text and not all(map(_TONE.fullmatch, numbers_at(-1)))
    for _, fields, _ in rows:
        if counted:
            fields.pop()
        if len(fields) > 1 and not fields[1][0].isalpha():
            del fields[1 : 1 + _count_numbers(fields[1:], numbered)]
    return rows


def _count_numbers(fields: list[str], numbered: bool) -> int:
    """How many of the fields after a word are numbers: MFA writes four or one."""
    for numbers in fields[:4], fields[:1]:
        certain = numbered or not all(map(str.isdigit, numbers))
        if certain and len(numbers) in (1, 4) and all(map(_is_number, numbers)):
            return len(numbers)
    return 0


def _with_probabilities(rows: list[Row], written: list[Row]) -> list[Row]:
    """With the numbers that were taken from each line as `written`, unless they are counts."""
    cells, found = {row.line: row.fields for row in written}, []
    for line, fields, _ in rows:
        numbers = [one for one in " ".join(cells[line]).split()[1:] if _is_number(one)]
        for phone in filter(numbers.__contains__, fields[1:]):
            del numbers[~numbers[::-1].index(phone)]
        try:
            values = tuple(float(number.replace(",", ".")) for number in numbers)
        except ValueError:
            return rows
        if len(values) not in (0, 1, 4) or max(values[:2], default=0) > 1 or inf in values:
            return rows
        found.append(Row(line, fields, values))
    return found


def _are_row_numbers(rows: list[Row]) -> bool:
    """Whether every line starts with a number, and what follows is too long for a phone."""
    if not all(len(fields) > 2 and fields[0].rstrip(".)").isdigit() for _, fields, _ in rows):
        return False
    seconds = [fields[1] for _, fields, _ in rows]
    long = sum(len(word) > 2 and word.replace("'", "").isalpha() for word in seconds)
    return 2 * long > len(seconds) or (len(set(seconds)) > 100 and not _is_number(seconds[0]))


def _check_order(rows: list[Row]) -> None:
    """Phones are few and recur inside other entries, and words do neither."""
    lines = [[*fields[0].split("_"), *fields[1:]] for _, fields, _ in rows]
    inner = {field for fields in lines for field in fields[1:-1]}
    firsts, lasts = {fields[0] for fields in lines}, {fields[-1] for fields in lines}
    begin_as_phones = 2 * len(firsts & inner) > len(firsts) > 2 * len(lasts & inner)
    if begin_as_phones and len(lasts) >= max(len(firsts), _FEWEST_JUDGED):
        raise rows[0].error("each word must come before its phones; swap the columns")


def _check_no_gloss(rows: list[Row]) -> None:
    """A gloss is a long field, first or last on most lines, that is never elsewhere a phone."""
    for place, others in ((1, slice(2, None)), (-1, slice(1, -1))):
        elsewhere = {field for _, fields, _ in rows for field in fields[others]}
        glossed = [
            row
            for row in rows
            if len(row.fields) > 2 and row.fields[place] not in elsewhere
            if _GLOSS.fullmatch(row.fields[place])
        ]
        short = sum(not _GLOSS.fullmatch(field) for field in elsewhere)
        if 2 * len(glossed) > len(rows) > 1 and 4 * short > 3 * len(elsewhere):
            raise glossed[0].error(
                f"{glossed[0].fields[place][:40]!r} seems to be a gloss and not a phone; "
                "keep only the word and its phones"
            )


def _check_spaced(rows: list[Row]) -> None:
    """Where most words have one long phone of their own, the phones have been run together."""
    joined = [
        row
        for row in rows
        if len(row.fields) == 2 and min(map(len, row.fields)) > 2
        if row.fields[0].lower() not in row.fields[1].lower() or not row.fields[1].isascii()
    ]
    distinct = {row.fields[1] for row in joined}
    certain = len(distinct) >= _FEWEST_JUDGED or not "".join(distinct).isascii()
    if certain and 2 * len(distinct) > len(rows):
        raise joined[0].error(f"put spaces between the phones of {joined[0].fields[1][:40]!r}")
