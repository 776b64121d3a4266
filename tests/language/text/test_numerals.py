from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxnn.language.text.numerals import cardinals, spoken


def readings(token):
    return [" ".join(filter(None, parts)) for parts in product(*spoken(token))]


@pytest.mark.parametrize(
    ("token", "expected"),
    [
        ("2266", "two thousand two hundred sixty six|twenty two sixty six|two two six six"),
        ("1905", "nineteen oh five|one thousand nine hundred and five"),
        ("2000", "two thousand"),
        ("1500", "fifteen hundred|one thousand five hundred"),
        ("007", "zero zero seven|oh oh seven"),
        ("$43,000", "forty three thousand dollars|forty three thousand"),
        ("$1", "one dollar"),
        ("$1.50", "one dollar and fifty cents|one fifty"),
        ("$0.01", "one cent"),
        ("£2.5bn", "two point five billion pounds"),
        ("3rd", "third"),
        ("20TH", "twentieth"),
        ("B12", "B twelve|B one two"),
        ("3.5", "three point five"),
        ("0.05", "zero point zero five|point oh five"),
        ("-5°", "minus five degrees"),
        ("50%", "fifty percent"),
        ("1990s", "nineteen nineties"),
        ("10:30", "ten thirty"),
        ("15:00", "fifteen o'clock|three o'clock|fifteen hundred"),
        ("9:05pm", "nine oh five pm"),
        ("3/4", "three quarters"),
        ("1½", "one and one half|one and a half"),
        ("10-12", "ten to twelve|ten twelve"),
        ("5km", "five kilometers|five KM"),
        ("XIV", "fourteen|the fourteenth"),
        ("R&D", "R and D"),
        ("3/14/2021", "march fourteenth twenty twenty one|three fourteen twenty twenty one"),
        ("14.03.99", "march fourteenth ninety nine|the fourteenth of march nineteen ninety nine"),
        ("3/4/05", "march fourth oh five|the third of april two thousand five"),
        ("2021-03-14", "march fourteenth twenty twenty one|march fourteen two thousand twenty one"),
        ("3/14", "three fourteenths|march fourteenth"),
        ("-5°C", "minus five degrees celsius|negative five degrees|minus five celsius"),
        ("90km/h", "ninety kilometers per hour|ninety kilometers an hour"),
        ("$5/hr", "five dollars per hour|five dollars an hour"),
        ("No.9", "number nine|No nine"),
        ("10:45", "ten forty five|quarter to eleven"),
        ("2x4", "two by four|two times four"),
        ("5'10", "five foot ten|five ten"),
        ("30s", "thirties|thirty seconds"),
    ],
)
def test_the_usual_readings_are_there_and_the_likeliest_is_first(token, expected):
    assert readings(token)[0] == expected.split("|")[0]
    assert set(expected.split("|")) <= set(readings(token))


@settings(max_examples=300)
@given(st.one_of(st.integers(0, 2200), st.integers(0, 10**15 - 1)))
def test_inflect_says_the_same(number):
    engine = pytest.importorskip("inflect").engine()

    def plain(words):
        return words.replace(",", "").replace("-", " ")

    theirs = engine.number_to_words(number)
    assert plain(theirs) in cardinals(number)
    assert plain(engine.ordinal(theirs)) in readings(f"{number:,}th")
