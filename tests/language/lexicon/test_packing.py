import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxnn.errors import InputError
from jaxnn.language import Lexicon
from jaxnn.language.lexicon import packing

phones = st.sampled_from(["AH0", "ʃ", "2", *map(str, range(200))])
entries = st.lists(st.tuples(st.text("aAßé İ\t'"), st.lists(phones, min_size=1)))


@given(entries)
def test_what_is_packed_unpacks_equal(entries):
    lexicon = Lexicon.from_entries(entries)
    symbols = sorted(lexicon.symbols)
    blob = packing.pack(lexicon.pronunciations, lexicon.spellings, symbols)
    pronunciations, spellings = packing.unpack(blob, symbols)
    assert (pronunciations, spellings) == (lexicon.pronunciations, lexicon.spellings)
    assert "absent" not in pronunciations and "\uffff" not in spellings


@pytest.mark.parametrize(
    "text",
    [b"a\n\n", b"a\n\n#\n", b"a\n\n\n", b"b\na\n\n\n!\n!\n", b"\xff\n\n!\n", b"\n" * 3000],
    ids=["short", "odd phone", "no phones", "unsorted", "not UTF-8", "only lines"],
)
def test_entries_that_make_no_sense_are_refused(text):
    with pytest.raises(InputError, match="damaged"):
        packing.unpack(zlib.compress(text), ["p"])


def test_a_blob_unpacks_only_up_to_the_limit(monkeypatch):
    monkeypatch.setattr(packing, "MOST_BYTES", 1000)
    with pytest.raises(InputError, match="limit of 1,000 bytes"):
        packing.unpack(zlib.compress(b"a\n\n" + b"!" * 10**6 + b"\n"), ["p"])


def test_keys_that_older_releases_wrote_are_still_found():
    written = ["İyi", "iyi", "Işık", "so\u200cn", "Straße"]
    entries = {word.lower(): ((str(at),),) for at, word in enumerate(written)}
    blob = packing.pack(entries, {word.lower(): word for word in written}, "01234")
    lexicon = Lexicon(*packing.unpack(blob, "01234"), frozenset("01234"))
    for at, word in enumerate(written):
        assert (str(at),) in lexicon.pronounce(word)
        assert (str(at),) in lexicon.pronounce(word.lower())
