from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxnn.language import Lexicon
from jaxnn.language.text.numerals import DIGITS

ENTRIES = {word: word.upper() for word in (*DIGITS, "twelve", "third", "and", "minus", "point")}
ENTRIES |= {"cat": "K AE1 T", "dog": "D AO1 G", "horse": "HH AO1 R S", "is": "IH0 Z"}
ENTRIES |= {"a": "AH0", "a.": "EY1", "b": "B IY1", "c": "S IY1", "snow": "S N OW1"}
ENTRIES |= {"ball": "B AO1 L", "cafe": "K AE0 F EY1", "soren": "S AO1 R AH0 N"}
ENGLISH = Lexicon.from_entries(ENTRIES.items())


class Echo:
    """Stands in for the network, and says a word as one phone."""

    def __init__(self, alphabet="abcdefghijklmnopqrstuvwxyz'"):
        self.alphabet, self.calls = alphabet, []

    def __call__(self, words):
        self.calls.append(words)
        return {word: ((f"<{word}>",),) for word in words}


def said(lexicon, token):
    return [" ".join(way) for way in lexicon.guesses([token]).get(token, ())]


@pytest.mark.parametrize(
    ("token", "first"),
    [
        ("“Zork!”", "<zork>"),
        ("cat-zork", "K AE1 T <zork>"),
        ("ZorkDog", "<zork> D AO1 G"),
        ("cat’s", "K AE1 T S"),
        ("DOG'S", "D AO1 G Z"),
        ("horse's", "HH AO1 R S IH0 Z"),
        ("ABC", "EY1 B IY1 S IY1"),
        ("ABCs", "EY1 B IY1 S IY1 Z"),
        ("bbc", "B IY1 B IY1 S IY1"),
        ("Cafe\N{COMBINING ACUTE ACCENT}", "K AE0 F EY1"),
        ("Søren", "S AO1 R AH0 N"),
        ("Straße", "<strasse>"),
        ("zo\N{SOFT HYPHEN}rk", "<zork>"),
        ("B12", "B IY1 TWELVE"),
        ("(3rd),", "THIRD"),
        ("-.5", "MINUS POINT FIVE"),
        ("&", "AND"),
        ("40", "<forty>"),
    ],
)
def test_the_lexicon_is_asked_before_the_network(token, first):
    assert said(replace(ENGLISH, g2p=Echo()), token)[0] == first


def test_a_compound_written_as_one_word_is_also_said_in_parts():
    ways = said(replace(ENGLISH, g2p=Echo()), "snowball")
    assert ways == ["<snowball>", "S N OW1 B AO1 L"]


def test_only_what_is_unknown_and_can_be_guessed_is_listed_after_one_batch():
    echo = Echo()
    tokens = ["Cat,", "[noise]", "?", "", "кошка", "cat-кошка", "♪", "z" * 500, "zork", "blick"]
    assert list(replace(ENGLISH, g2p=echo).guesses(tokens)) == ["zork", "blick"]
    assert len(echo.calls) == 1


def test_another_language_keeps_its_accents_and_gets_no_english_numerals():
    french = Lexicon.from_entries([("cote", "k o t"), ("été", "e t e")])
    french = replace(french, g2p=Echo("cote\N{COMBINING ACUTE ACCENT}"))
    assert [said(french, token) for token in ("coté", "côte", "12", "cote2")] == [
        ["<coté>"],
        ["k o t"],
        [],
        [],
    ]


def test_with_letters_as_phones_an_unseen_letter_is_made_plain_or_passed_over():
    lexicon = Lexicon.from_letters(["año", "mesa"]).with_guesser()
    found = [said(lexicon, token) for token in ("maña", "méso", "mexa", "xxa", "a1")]
    assert found == [[], ["m e s o"], ["m e a"], [], []]


@settings(max_examples=300)
@given(st.text("aB'-.,:/$%½019sthXVé٣²ſİK _[\u0301\u200d", max_size=12) | st.text(max_size=5))
def test_any_token_gets_a_few_distinct_ways_or_is_absent(token):
    for lexicon in ENGLISH, replace(ENGLISH, g2p=Echo()), Lexicon.from_letters(ENTRIES):
        for ways in lexicon.guesses([token]).values():
            assert 0 < len(set(ways)) == len(ways) <= 32 and all(ways)


@pytest.mark.parametrize(
    ("token", "reading"),
    [
        ("e.g.,", "for example"),
        ("e.g.", "e g"),
        ("kg", "kilograms"),
        ("(kg)", "kilo"),
        ("No.", "number"),
        ("No.", "no"),
        ("Jan", "january"),
        ("w/", "with"),
        ("°F", "degrees fahrenheit"),
        ("3/4/2021", "the third of april two thousand and twenty one"),
        ("-5°C", "negative five degrees centigrade"),
    ],
)
def test_every_likely_reading_is_a_pronunciation(token, reading):
    words = [*DIGITS, *reading.split(), "e", "g", "k", "w", "f", "no", "jan"]
    lexicon = replace(Lexicon.from_entries((word, [f"<{word}>"]) for word in words), g2p=Echo())
    found = lexicon.pronounce(token) or lexicon.guesses([token])[token]
    assert tuple(f"<{word}>" for word in reading.split()) in found


def test_a_word_or_a_letter_is_an_abbreviation_only_where_it_can_be():
    lexicon = Lexicon.from_entries((w, [w]) for w in (*DIGITS, "no", "number", "m", "meters"))
    assert (lexicon.pronounce("no"), lexicon.pronounce("m")) == ((("no",),), (("m",),))
    assert lexicon.pronounce("m", after_number=True) == (("m",), ("meters",))


def test_a_word_that_is_cut_off_starts_as_longer_words_do():
    lexicon = ENGLISH.updated(Lexicon.from_entries([("asleep", "AH0 S L IY1 P"), ("s", "EH1 S")]))
    assert said(lexicon, "asl-") == said(lexicon, "“Asl—”") == ["AH0 S L", "AH0 S"]
    assert ("S",) in lexicon.pronounce("s-") and lexicon.pronounce("s") == (("EH1", "S"),)
    assert lexicon.pronounce("asleep—") == lexicon.pronounce("asleep")
