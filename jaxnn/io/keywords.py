"""Lists of keywords."""

import re

from jaxnn.errors import InputError
from jaxnn.io.files import StrPath, read_text

MAX_CHARACTERS = 1_000_000

_EDGES = ' \t,;"'  # A spreadsheet's empty cells and quotes.
_BULLET = re.compile(r"[-*•–]\s+")
# Columns, patterns and remarks: as part of a phrase, each would quietly match nothing.
_NOT_A_PHRASE = re.compile(r"[\t;|*\[\]<>{}]|(?<!\d),|,(?!\d)|\s[#/]")


def read_keywords(path: StrPath) -> list[str]:
    """Read words and phrases, one a line. A line that starts with `#` is a comment."""
    lines = read_text(path, limit=MAX_CHARACTERS).split("\n")
    cells = {number: line.strip().strip(_EDGES) for number, line in enumerate(lines, 1)}
    cells = {number: cell for number, cell in cells.items() if cell and cell[0] != "#"}
    if not cells:
        raise InputError(f"{path}: holds no keywords; give a word or a phrase on each line")
    counts = [re.match(rf"{at}[.)]\s+", cell) for at, cell in enumerate(cells.values(), 1)]
    numbered, keywords = len(cells) > 1 and all(counts), []
    for (number, cell), count in zip(cells.items(), counts, strict=True):
        marker = count if numbered else _BULLET.match(cell)
        keyword = cell[marker.end() :] if marker else cell
        if sign := _NOT_A_PHRASE.search(keyword):
            raise InputError(
                f"{path}: line {number}: {sign[0][-1]!r} has no meaning in a keyword; "
                "give one word or phrase a line, written out and with nothing else"
            )
        keywords.append(" ".join(keyword.split()))
    return keywords
