"""Pronunciation dictionaries: a word and then its phones, on each line."""

import re
from collections.abc import Collection

from jaxnn.errors import InputError
from jaxnn.io.files import StrPath, read_text
from jaxnn.language.lexicon import Lexicon, unstressed

_VARIANT = re.compile(r"(?<=.)\(\d+\)$")
_COMMENT = re.compile(r"^\s*;;;.*|^\s*#+(\s.*)?$|\s#\s.*")
_DECIMAL = re.compile(r"-?\d*\.\d+(e[-+]?\d+)?|\d+e[-+]?\d+", re.IGNORECASE)


def read_lexicon(path: StrPath, phones: Collection[str] | None = None) -> Lexicon:
    """Read CMUdict's, Kaldi's or MFA's format. If `phones` is given, any other is an error.

    Probabilities between a word and its phones are passed over.
    """
    lines = [
        (number, fields)
        for number, line in enumerate(read_text(path).split("\n"), 1)
        if (fields := _COMMENT.sub("", line).split())
    ]
    if not lines:
        raise InputError(f"{path}: the lexicon has no entries")
    # A bare 1 is an X-SAMPA vowel, unless every line begins with a number.
    numbered = all(len(fields) > 2 and _is_number(fields[1], True) for _, fields in lines)
    entries, known = [], None if phones is None else set(phones)
    for number, (word, *rest) in lines:
        for count in (4, 1):
            numbers = rest[:count]
            if (
                all(_is_number(field, True) for field in numbers)
                and len(numbers) == count
                and (numbered or any(_is_number(field, False) for field in numbers))
            ):
                del rest[:count]
                break
        if not rest:
            raise InputError(f"{path}: line {number}: the word {word!r} has no phones")
        if known is not None and (odd := [p for p in rest if unstressed(p) not in known]):
            raise InputError(f"{path}: line {number}: the model has no phone {odd[0]!r}")
        entries.append((_VARIANT.sub("", word), rest))
    return Lexicon.from_entries(entries)


def _is_number(field: str, bare: bool) -> bool:
    return (bare and field in ("0", "1")) or (
        not field.isalnum() and bool(_DECIMAL.fullmatch(field))
    )
