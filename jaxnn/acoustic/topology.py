"""Topologies: how the columns of an acoustic model's scores spell phones, letters or subwords."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxnn.acoustic.tree import SILENCE, STATES_PER_PHONE, Tree
from jaxnn.errors import InputError
from jaxnn.language.lexicon import unstressed
from jaxnn.language.lexicon.subwords import WORD_MARK, with_word_marks

PAUSE = ""  # The label of silence.
FILLER = "<any>"  # In alignment, any sound that the words do not account for.
_BLANKS = "<blank>", "<blk>", "<pad>", "[blank]", "[pad]", "<b>", "<eps>", ""
_BLANKS_AT_AN_END = "_", "-"  # Among the other tokens, these are characters.
_DELIMITERS = "|", " ", "<space>"


class PhoneNumbers(dict[str, int]):
    """The tree's number for each phone label, with or without its stress."""

    def __init__(self, phones: Sequence[str]) -> None:
        super().__init__(
            {PAUSE: SILENCE, FILLER: SILENCE} | {phone: n for n, phone in enumerate(phones, 1)}
        )

    def __missing__(self, label: str) -> int:
        if unstressed(label) not in self:
            raise KeyError(label)
        return self[unstressed(label)]


@dataclass(frozen=True, eq=False)
class TiedStates:
    """Each phone is a chain of three HMM states, and `tree` gives each a unit by its context."""

    phones: tuple[str, ...]  # Phone 0 is silence, and these follow it.
    tree: Tree
    state_shift: float = 0.01  # The least time in a state. Coarser scores are interpolated.

    @property
    def num_units(self) -> int:
        return self.tree.num_units

    @cached_property
    def numbers(self) -> Mapping[str, int]:
        return PhoneNumbers(self.phones)

    @property
    def silent_units(self) -> np.ndarray:
        return np.arange(self.tree.first_units[SILENCE + 1])

    def shortest_phone(self, frame_shift: float) -> float:
        return STATES_PER_PHONE * self.state_shift

    def by_phone(self, probabilities: np.ndarray) -> np.ndarray:
        """Probabilities [..., units] summed into a column for each of `numbers`."""
        return np.add.reduceat(probabilities, self.tree.first_units[:-1], axis=-1)


@dataclass(frozen=True)
class Ctc:
    """Each column is a token that may repeat over frames, or the blank that lies between tokens.

    Words are parted by the `delimiter`, or begin with a token that begins with `▁`. With neither,
    only a lexicon or a language model can group tokens into words. Make one with `of`.
    """

    tokens: tuple[str, ...]
    blank: int
    delimiter: int | None = None

    @classmethod
    def of(
        cls,
        tokens: Sequence[str] | Mapping[str, int],
        blank: int | str | None = None,
        delimiter: int | str | None = None,
    ) -> "Ctc":
        """From the tokens in order, or a vocabulary that numbers them.

        The blank and the delimiter are found by their usual names, unless they are given.

        >>> Ctc.of({"a": 2, "|": 1, "<pad>": 0})
        Ctc(tokens=('<pad>', '|', 'a'), blank=0, delimiter=1)
        """
        if isinstance(tokens, Mapping):
            if sorted(tokens.values()) != list(range(len(tokens))):
                raise InputError("a vocabulary must number its tokens from 0, with no gaps")
            tokens = sorted(tokens, key=tokens.__getitem__)
        listed = tuple(tokens)
        if len(listed) < 2 or not all(isinstance(token, str) for token in listed):
            raise InputError("tokens must be two or more strings, one for each column")

        def column(role: str, given: int | str | None, usual: Sequence[str]) -> int | None:
            if given is None:
                names = [token.lower() for token in listed]
                return next((names.index(name) for name in usual if name in names), None)
            if isinstance(given, str) and given in listed:
                return listed.index(given)
            if not isinstance(given, str) and -len(listed) <= given < len(listed):
                return int(given) % len(listed)
            raise InputError(f"the {role} {given!r} is not among the {len(listed)} tokens")

        at_an_end = [name for name in _BLANKS_AT_AN_END if name in (listed[0], listed[-1])]
        found = column("blank", blank, [*_BLANKS, *at_an_end])
        if found is None:
            raise InputError("no token has a usual name for the blank: use Ctc.of(tokens, blank)")
        rewritten = with_word_marks(listed)
        listed = (*rewritten[:found], listed[found], *rewritten[found + 1 :])
        marked = any(token.startswith(WORD_MARK) for token in listed)
        between = column("delimiter", delimiter, () if marked else _DELIMITERS)
        return cls(listed, found, None if between == found else between)

    @property
    def num_units(self) -> int:
        return len(self.tokens)

    @cached_property
    def marks_words(self) -> bool:
        return self.delimiter is not None or any(one.startswith(WORD_MARK) for one in self.tokens)

    @cached_property
    def phones(self) -> tuple[str, ...]:
        """The tokens that words are spelt with."""
        silent = self.silent_units.tolist()
        return tuple(
            token for unit, token in enumerate(self.tokens) if token and unit not in silent
        )

    @cached_property
    def numbers(self) -> Mapping[str, int]:
        pause = self.blank if self.delimiter is None else self.delimiter
        return {token: unit for unit, token in enumerate(self.tokens)} | {
            PAUSE: pause,
            FILLER: pause,
        }

    @property
    def silent_units(self) -> np.ndarray:
        return np.array([self.blank] + [self.delimiter] * (self.delimiter is not None))

    def shortest_phone(self, frame_shift: float) -> float:
        return frame_shift

    def by_phone(self, probabilities: np.ndarray) -> np.ndarray:
        """Probabilities [..., units], with all that is silent summed into the pause's column."""
        summed = probabilities.copy()
        summed[..., self.numbers[PAUSE]] = probabilities[..., self.silent_units].sum(axis=-1)
        return summed


Topology = TiedStates | Ctc
