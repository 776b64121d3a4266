"""Word error rate (WER) and character error rate (CER): how far hypotheses are from references."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import regex

from jaxnn.errors import InputError
from jaxnn.language.text.case import fold, is_turkish, plain
from jaxnn.language.text.edits import NOTHING, Slot, align
from jaxnn.language.text.scripts import UNSPACED
from jaxnn.language.text.tokens import is_tag, strip, tokens_of

MAX_WORDS = 50_000  # In one utterance. Aligning two takes a byte for each pair of their words.
_MAX_ALTERNATIVES = 255

_ALTERNATION = re.compile(r"\{([^{}/]*/[^{}]*)\}")
_NO_WORD = "@"  # Among alternatives.
_GRAPHEME = regex.compile(r"\X")


class Alignment(NamedTuple):
    """One utterance's hypothesis against its reference."""

    pairs: list[tuple[str, str]]  # (reference word, hypothesis word), with "" for none.
    characters: int  # In the reference.
    character_errors: int
    id: str = ""
    speaker: str = ""


class Score(NamedTuple):
    words: int  # In the references.
    substitutions: int
    insertions: int
    deletions: int
    confusions: Counter[tuple[str, str]]  # Each error as (reference word, hypothesis word).
    alignments: Sequence[Alignment]

    @classmethod
    def of(cls, alignments: Sequence[Alignment]) -> "Score":
        pairs = [pair for alignment in alignments for pair in alignment.pairs]
        confusions = Counter(pair for pair in pairs if pair[0] != pair[1])
        insertions = sum(said == NOTHING for said, _ in pairs)
        deletions = sum(heard == NOTHING for _, heard in pairs)
        substitutions = confusions.total() - insertions - deletions
        words = len(pairs) - insertions
        return cls(words, substitutions, insertions, deletions, confusions, alignments)

    def __repr__(self) -> str:
        counts = zip(self._fields[:4], self, strict=False)
        return f"Score({', '.join(f'{name}={count}' for name, count in counts)})"

    @property
    def errors(self) -> int:
        return self.substitutions + self.insertions + self.deletions

    @property
    def word_error(self) -> float:
        """Errors as a percentage of the reference words."""
        return 100 * self.errors / max(1, self.words)

    @property
    def characters(self) -> int:
        return sum(alignment.characters for alignment in self.alignments)

    @property
    def character_errors(self) -> int:
        return sum(alignment.character_errors for alignment in self.alignments)

    @property
    def character_error(self) -> float:
        """The edit distance in characters, as a percentage of the references'. Spaces aside."""
        return 100 * self.character_errors / max(1, self.characters)

    def by_speaker(self) -> dict[str, "Score"]:
        groups = defaultdict(list)
        for alignment in self.alignments:
            groups[alignment.speaker].append(alignment)
        return {speaker: Score.of(groups[speaker]) for speaker in sorted(groups)}


def score(references: Iterable[str], hypotheses: Iterable[str]) -> Score:
    """Compare texts in pairs. Letter case, punctuation round words and tags do not count.

    Words are aligned as NIST's sclite aligns them, and so give its counts. A reference may offer
    alternatives, as in `{ um / uh / @ }`. In scripts without spaces, each character is a word.

    >>> result = score(["Go on, then."], ["go in then then"])
    >>> result.substitutions, result.insertions, round(result.word_error), result.character_error
    (1, 1, 67, 62.5)
    """
    if isinstance(references, str) or isinstance(hypotheses, str):
        raise InputError("score takes a list of references and a list of hypotheses, not strings")
    return total([compare(*pair) for pair in zip(references, hypotheses, strict=True)])


def total(alignments: Sequence[Alignment]) -> Score:
    """The score of a test set, which must have some words."""
    result = Score.of(alignments)
    if not result.words:
        raise InputError("the references hold no words")
    return result


def compare(reference: str, hypothesis: str) -> Alignment:
    """Align one hypothesis to its reference."""
    from rapidfuzz.distance import Levenshtein

    if _ALTERNATION.search(hypothesis):
        raise InputError("only a reference may have alternatives, such as { um / uh }")
    slots, heard = _slots(reference), _words(hypothesis)
    longest = max(sum(len(words) for slot in slots for words in slot), len(heard))
    if longest > MAX_WORDS:
        raise InputError(f"an utterance has {longest:,} words, and the limit is {MAX_WORDS:,}")
    turkish = is_turkish(reference + hypothesis)
    written = align(slots, heard, _matcher(heard, turkish_too="ı" in reference + hypothesis))
    pairs = [(fold(said, turkish), fold(found, turkish)) for said, found in written]
    expected, found = (_characters(pair[side] for pair in pairs) for side in (0, 1))
    return Alignment(pairs, len(expected), Levenshtein.distance(expected, found))


def _words(text: str) -> list[str]:
    """The words to compare, in their own letter case."""
    tokens = [token for token in tokens_of(plain(text)) if not is_tag(token)]
    if not text.isascii():
        tokens = [part for token in tokens for part in UNSPACED.split(token)]
    return list(filter(None, map(strip, tokens)))


def _slots(reference: str) -> list[Slot]:
    slots: list[Slot] = []
    for number, part in enumerate(_ALTERNATION.split(reference)):
        if number % 2:  # The inside of a pair of braces.
            options = [[w for w in _words(one) if w != _NO_WORD] for one in part.split("/")]
            if len(options) > _MAX_ALTERNATIVES:
                raise InputError(f"a word has over {_MAX_ALTERNATIVES} alternatives")
            slots.append(options)
        elif {"{", "/"} <= set(part.split()) or {"}", "/"} <= set(part.split()):
            raise InputError("alternatives such as { um / uh } must be closed, and not nested")
        else:
            slots += [[[word]] for word in _words(part)]
    return slots


def _matcher(heard: Sequence[str], turkish_too: bool) -> Callable[[str], np.ndarray]:
    """A function that tells which of `heard` equal a word, whatever their letter case.

    `I` equals both `i` and the Turkish `ı`, though those two differ from each other.
    """
    numbers: dict[str, int] = {}

    def number(word: str, turkish: bool) -> int:
        return numbers.setdefault(fold(word, turkish).casefold(), len(numbers))

    usual = np.array([number(word, False) for word in heard], int)
    if not turkish_too:
        return lambda word: usual == number(word, False)
    dotless = np.array([number(word, True) for word in heard], int)
    return lambda word: (usual == number(word, False)) | (dotless == number(word, True))


def _characters(words: Iterable[str]) -> Sequence[str]:
    """The graphemes of some words: a letter and its accents are one character."""
    text = " ".join(words).casefold()
    if text.isascii():
        return text.replace(" ", "")
    return [grapheme for word in text.split() for grapheme in _GRAPHEME.findall(word)]
