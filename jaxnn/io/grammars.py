"""Grammar files: JSGF, or a list of phrases."""

import re
from collections.abc import Iterator

from jaxnn.errors import InputError
from jaxnn.io.files import StrPath, naming, read_text
from jaxnn.language import LanguageModel, jsgf_grammar, phrase_grammar

MAX_CHARACTERS = 20_000_000

_JSGF = re.compile(r"#JSGF|<[^<>\s]+>\s*=", re.IGNORECASE)
_OPERATOR = re.compile(r"[|\[\]<>]")


def read_grammar(path: StrPath) -> LanguageModel:
    """Read JSGF, known by its header or its rules, or else phrases, one a line.

    In a list of phrases, a line that starts with `#` is a comment.
    """
    text = read_text(path, limit=MAX_CHARACTERS)
    with naming(path):
        return jsgf_grammar(text) if _JSGF.search(text) else phrase_grammar(_phrases(text))


def _phrases(text: str) -> Iterator[str]:
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        if line == "\\data\\":
            raise InputError("this is an ARPA language model, not a grammar")
        if operator := _OPERATOR.search(line):
            raise InputError(
                f"line {number}: {operator[0]} has no meaning in a list of phrases; "
                "write out each phrase, or use JSGF: public <name> = ...;"
            )
        yield line
