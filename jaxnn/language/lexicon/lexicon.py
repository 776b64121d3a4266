"""How words are pronounced: a dictionary, and guesses for the words that it lacks."""

from collections import ChainMap
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from jaxnn.errors import InputError
from jaxnn.language.lexicon.dictionary import Dictionary
from jaxnn.language.lexicon.oov import guess, other_readings
from jaxnn.language.lexicon.phones import Pronunciations
from jaxnn.language.lexicon.probabilities import ANY_WORD, Probabilities

if TYPE_CHECKING:  # G2P needs JAX, and reading a lexicon does not.
    from jaxnn.language.lexicon.g2p import G2P


@dataclass(frozen=True)
class Lexicon(Dictionary):
    """Pronunciations by folded word. Make one with `from_entries` or `from_letters`.

    >>> lexicon = Lexicon.from_entries([("Ice", ["AY", "S"]), ("age", ["EY", "JH"])])
    >>> lexicon.pronounce("“ICE-age”,")
    (('AY', 'S', 'EY', 'JH'),)
    """

    g2p: "G2P | None" = field(default=None, compare=False)
    probabilities: Probabilities = field(default=Probabilities(), compare=False)

    def pronounce(self, token: str, after_number: bool = False) -> Pronunciations:
        """Every pronunciation of a token as it is written; none if it is unknown.

        To those of its entries are added those of an abbreviation said in full, and of a word that
        is cut off. `after_number` says that a numeral comes before it, so `m` may be "meters".
        """
        known = self.look_up(token)
        if known and (others := other_readings(self, token, after_number)):
            return tuple(dict.fromkeys(known + others))
        return known

    def entry_of(self, token: str) -> str:
        """The word under which a token has its `probabilities`, or `ANY_WORD` for none."""
        words = [token] if token in self.pronunciations else self.headwords(token)
        return words[0] if len(words) == 1 and words[0] in self.pronunciations else ANY_WORD

    def updated(self, other: "Lexicon") -> "Lexicon":
        """With the words of `other` added. For a word in both, `other` decides."""
        return Lexicon(
            ChainMap(other.pronunciations, self.pronunciations),  # type: ignore[arg-type]
            ChainMap(other.spellings, self.spellings),  # type: ignore[arg-type]
            self.symbols | other.symbols,
            self.letters,
            self.g2p or other.g2p,
            self.probabilities.updated(other.probabilities),
        )

    def with_guesser(
        self,
        seed: int = 0,
        effort: float = 1.0,
        on_progress: Callable[[str, int, int], None] = lambda stage, done, total: None,
    ) -> "Lexicon":
        """With a grapheme-to-phoneme (G2P) network, trained on these entries, for `guesses`.

        The time taken grows with `effort`, and the network with it. `on_progress` gets the stage's
        name, the steps done and the steps in all. Letters as phones need no network.
        """
        if not 0 < effort < float("inf"):
            raise InputError(f"the effort must be above 0, not {effort}")
        if self.letters:
            return self
        from jaxnn.language.lexicon.g2p import G2P
        from jaxnn.language.lexicon.g2p_network import Plan

        plan, report = (
            partial(Plan.suiting, effort=effort),
            partial(on_progress, "Learning letter-to-sound"),
        )
        return replace(self, g2p=G2P.train(self.pronunciations, seed, plan, report))

    def guesses(self, tokens: Iterable[str]) -> dict[str, Pronunciations]:
        """Pronunciations, likeliest first, of those tokens that `pronounce` does not know.

        English numerals are spoken out, the known parts of a word come from the lexicon, acronyms
        are spelled, and the rest is left to the network of `with_guesser`. Tags, punctuation and
        tokens that cannot be guessed, such as those in another alphabet, are absent.

        >>> lexicon = Lexicon.from_entries([("cafe", "K AE F EY"), ("u", "Y UW"), ("k", "K EY")])
        >>> lexicon.guesses(["cafe", "Café!", "UK", "кафе"])
        {'Café!': (('K', 'AE', 'F', 'EY'),), 'UK': (('Y', 'UW', 'K', 'EY'),)}
        """
        return guess(self, tokens, self.g2p)
