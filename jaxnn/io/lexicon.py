"""Pronunciation dictionaries: a word and then its phones, on each line."""

import re
import warnings
from collections.abc import Collection, Iterator
from dataclasses import replace

from jaxnn.errors import InputError
from jaxnn.io.files import StrPath, naming, read_text
from jaxnn.io.lexicon_layout import Row, entries_in, names_noise
from jaxnn.language.lexicon import Lexicon, unstressed
from jaxnn.language.lexicon.probabilities import Probabilities

MAX_CHARACTERS, MAX_LINES, MAX_PHONES = 100_000_000, 3_000_000, 2000

_VARIANT = re.compile(r"(?<=.)\(\d+\)$")
_NOISES = {"sil", "sp", "spn", "nsn"}  # The phones that Kaldi and MFA give their tags.


def read_lexicon(path: StrPath, phones: Collection[str] | None = None) -> Lexicon:
    """Read CMUdict's, Kaldi's or MFA's format. If `phones` is given, any other is an error.

    Passed over are a title, headings, row numbers, counts, and an entry such as `<unk> spn` whose
    phone is not among `phones`. Probabilities of pronunciations and pauses are kept.
    """
    text = read_text(path, limit=MAX_CHARACTERS)
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{path}: longer than the limit of {MAX_LINES:,} lines")
    known = None if phones is None else set(phones)
    with naming(path):
        rows, has_title = entries_in(text, known)
        lexicon = Lexicon.from_entries(_checked(rows, known))
    if has_title:
        warnings.warn(f"{path}: passed over a title, before line {rows[0].line}", stacklevel=2)
    if len(lexicon.symbols) > MAX_PHONES:
        raise InputError(
            f"{path}: it has {len(lexicon.symbols):,} different phones, over the limit of "
            f"{MAX_PHONES:,}; are there spaces between the phones of a word?"
        )
    given = (
        (_VARIANT.sub("", fields[0]), fields[1:], numbers) for _, fields, numbers in rows if numbers
    )
    return replace(lexicon, probabilities=Probabilities.of(given))


def _checked(rows: list[Row], known: set[str] | None) -> Iterator[tuple[str, list[str]]]:
    for row in rows:
        word, *phones = row.fields
        if not phones:
            raise row.error(f"the word {word!r} has no phones")
        if known is not None and (odd := [p for p in phones if unstressed(p) not in known]):
            if names_noise(word) and len(phones) == 1 and odd[0].lower() in _NOISES:
                continue
            joined = len(phones) == 1 and len(odd[0]) > 3
            hint = "; are there spaces between the phones?" * joined
            raise row.error(f"the model has no phone {odd[0]!r}{hint}")
        yield _VARIANT.sub("", word), phones
