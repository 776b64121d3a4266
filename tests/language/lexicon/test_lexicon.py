import pytest

from jaxnn.language.lexicon import Lexicon

LEXICON = Lexicon.from_entries(
    (word, [word.upper()]) for word in ["a", "a:", "ice", "age", "dogs'", "j'", "ose", "café", "m."]
)


@pytest.mark.parametrize(
    ("token", "phones"),
    [
        ("ICE", ("ICE",)),
        ("(ice),", ("ICE",)),
        ("a:", ("A:",)),
        ("a,", ("A",)),
        ("“dogs’”", ("DOGS'",)),
        ("ice-age", ("ICE", "AGE")),
        ("J’ose", ("J'", "OSE")),
        ("cafe\N{COMBINING ACUTE ACCENT}", ("CAFÉ",)),
        ("M.", ("M.",)),
    ],
)
def test_a_token_is_tried_as_written_then_stripped_then_split(token, phones):
    assert LEXICON.pronounce(token) == (phones,)


@pytest.mark.parametrize("token", ["fire", "ice-fire", "?", "", "%"])
def test_an_unknown_token_has_no_pronunciation(token):
    assert LEXICON.pronounce(token) == ()


def test_letters_spell_any_word_of_their_alphabet():
    lexicon = Lexicon.from_letters(["Olá,", "d'água", "-"])
    assert lexicon.pronounce("Lado") == (("l", "a", "d", "o"),)
    assert lexicon.pronounce("zé") == ()
    assert lexicon.spelling("olá") == "Olá"


def test_a_digit_or_a_sign_among_letters_lasts_as_long_as_a_word():
    lexicon = Lexicon.from_letters(["ma1", "12", "#"])
    assert [len(lexicon.pronounce(token)[0]) for token in ("am1", "1", "21,", "#")] == [3, 4, 8, 4]
    assert lexicon.pronounce("3") == ()
    assert lexicon.pronounce("a2") == (("a", "2.1", "2.2", "2.3", "2.4"),)
    assert Lexicon.from_letters(["a2", "m5"]).pronounce("25") == (("2", "5"),)


def test_stress_is_kept_in_words_and_left_out_of_phones():
    lexicon = Lexicon.from_entries([("a", "AH0"), ("a", "AH1"), ("ma", "m a1")])
    assert lexicon.pronounce("a") == (("AH0",), ("AH1",))
    assert lexicon.phones == ["AH", "a1", "m"]


def test_letter_case_and_invisible_characters_find_the_same_entry():
    entries = {"iyi": "1", "ılık": "2", "ilik": "3", "straße": "4", "FUSS": "5", "so\u200cn": "6"}
    lexicon = Lexicon.from_entries(entries.items())
    tokens = [
        "İyi",
        "İYİ",
        "Ilık",
        "ILIK",
        "İLİK",
        "ilik",
        "STRASSE",
        "Straße",
        "fuß",
        "son",
        "s\xadon",
    ]
    assert "".join(lexicon.pronounce(token)[0][0] for token in tokens) == "11223344566"


def test_a_turkish_lexicon_in_capitals_keeps_its_two_letters_apart():
    lexicon = Lexicon.from_entries([("ILIK", "ɯ"), ("İLİK", "i")])
    assert lexicon.pronunciations == {"ılık": (("ɯ",),), "ilik": (("i",),)}
    letters = Lexicon.from_letters(["İyi", "Işık", "k\u200bış"])
    assert letters.phones == sorted("iyışk")
    assert letters.pronounce("KIYI") == (tuple("kıyı"),)


def test_the_entry_as_written_comes_first():
    lexicon = Lexicon.from_entries([("oF", "1"), ("of", "2"), ("Polish", "3"), ("polish", "4")])
    found = {
        token: "".join(phones[0] for phones in lexicon.pronounce(token))
        for token in ("oF", "(oF),", "of", "OF", "Polish", "polish")
    }
    assert found == {
        "oF": "1",
        "(oF),": "1",
        "of": "21",
        "OF": "21",
        "Polish": "34",
        "polish": "43",
    }
