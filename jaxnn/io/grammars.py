"""Grammar files: JSGF, or a list of phrases."""

import re

from jaxnn.errors import InputError
from jaxnn.io.files import StrPath, read_text
from jaxnn.language import LanguageModel, jsgf_grammar, phrase_grammar

_JSGF = re.compile(r"#JSGF|<[^<>\s]+>\s*=", re.IGNORECASE)


def read_grammar(path: StrPath) -> LanguageModel:
    """Read JSGF, known by its header or its rules, or else phrases, one a line.

    In a list of phrases, a line that starts with `#` is a comment.
    """
    text = read_text(path)
    try:
        if _JSGF.search(text):
            return jsgf_grammar(text)
        return phrase_grammar(
            line for line in text.splitlines() if not line.lstrip().startswith("#")
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
