import itertools

import numpy as np
import pytest

from jaxnn.errors import InputError
from jaxnn.language import Lexicon

SYLLABLES = {"ca": "K AA1", "ce": "S EH0", "xa": "K S AA1", "she": "SH EH0", "sa": "S AA1"}
SYLLABLES |= {"te": "T EH0", "té": "T EY1"}
WORDS = {
    "".join(parts): tuple(" ".join(SYLLABLES[part] for part in parts).split())
    for parts in itertools.product(SYLLABLES, repeat=3)
}
UNSEEN = list(WORDS)[::10]
SEEN = Lexicon.from_entries(item for item in WORDS.items() if item[0] not in UNSEEN)


@pytest.fixture(scope="module")
def lexicon():
    return SEEN.with_guesser()


def test_it_learns_a_spelling_system_with_its_stress(lexicon):
    guesses = lexicon.guesses(UNSEEN)
    assert {word: ways[0] for word, ways in guesses.items()} == {w: WORDS[w] for w in UNSEEN}


def test_a_guess_does_not_depend_on_the_other_words(lexicon):
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("acehstx"), size)) for size in range(1, 40)]
    alone = {word: ways for one in words for word, ways in lexicon.g2p([one]).items()}
    assert lexicon.g2p(words) == alone and len(alone) == len(words)


def test_words_beyond_its_alphabet_or_its_length_are_absent(lexicon):
    assert lexicon.g2p(["zz", "", "ca" * 40]) == {}


def test_added_words_keep_the_guesser(lexicon):
    more = lexicon.updated(Lexicon.from_entries([("z", "S")]))
    assert more.guesses(UNSEEN) == lexicon.guesses(UNSEEN)


def test_spellings_that_say_nothing_still_give_phones_and_the_same_seed_the_same_ones():
    codes = Lexicon.from_entries([("x01", "p a"), ("x02", "t i k"), ("x10", "a")])
    first, second = (codes.with_guesser(seed=3) for _ in range(2))
    assert all(map(np.array_equal, first.g2p.weights, second.g2p.weights))
    assert set(first.guesses(["x21"])["x21"][0]) <= codes.symbols


def test_a_lexicon_with_nothing_to_learn_from_has_no_guesser():
    assert Lexicon.from_entries([("[noise]", "n"), ("a", "x " * 30)]).with_guesser().g2p is None
    with pytest.raises(InputError, match="effort"):
        SEEN.with_guesser(effort=0)
