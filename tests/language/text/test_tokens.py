import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxnn.language.text import fold, is_turkish, tokens_of, words_of


@pytest.mark.parametrize(
    ("line", "tokens"),
    [
        ("<UNSURE>so it</UNSURE>, yes", "so it, yes"),
        ("and<unsure> so it </UNSURE>was", "and so it was"),
        ("[unclear]so\nit[/unclear] [laughs]", "so it [laughs]"),
        ('<font color="red"><i>un</i>real</font> <i>so', "unreal so"),
        ("<s> so <cough> <laugh/> <b> it </s>", "so <cough> <laugh/> <b> it"),
        ("asleep—but so--then well...no yes,but", "asleep— but so-- then well... no yes, but"),
        ("“no”—“yes” in 1990—and", "“no”— “yes” in 1990— and"),
        ("10–12 1,000 ice-age —so (…so) asl-", "10–12 1,000 ice-age —so (…so) asl-"),
        ("[door—slams] so—it", "[door—slams] so— it"),
    ],
)
def test_markup_goes_and_a_dash_ends_a_word(line, tokens):
    assert tokens_of(line) == tokens.split()


@given(st.text("ab1 —–-….,;“\n", max_size=20))
def test_without_markup_no_character_is_lost(line):
    assert "".join(tokens_of(line)) == "".join(line.split())


@pytest.mark.parametrize("mark", "\u00ad\u200b\u200c\u200d\u200e\u2060\ufeff\ufe0f\u034f")
def test_invisible_characters_make_no_difference(mark):
    assert words_of(f"{mark}As{mark}leep {mark} cafe{mark}\u0301.{mark}") == ["asleep", "café"]


@given(st.text("aIİıißẞΣ’e\u0301\u0307\u200d", max_size=6))
def test_folding_twice_changes_nothing_more(text):
    assert fold(fold(text)) == fold(text)


def test_a_turkish_name_does_not_make_a_text_turkish():
    assert is_turkish("Işık iyi değil, kapı açık") and is_turkish("İYİ IŞIK")
    assert not is_turkish("I think it is in İstanbul")
