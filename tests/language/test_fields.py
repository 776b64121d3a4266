"""The compiled paths for large inputs give what plain Python gives for small ones."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxnn.language import fields, trie
from jaxnn.language.fields import Fields

pytestmark = pytest.mark.usefixtures("threshold")


@pytest.fixture(scope="module", params=[0, 10**9], ids=["compiled", "plain"])
def threshold(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fields, "WORTH_COMPILING", request.param)
        patch.setattr(trie, "WORTH_COMPILING", request.param)
        yield


@given(st.lists(st.sampled_from([b" ", b"\n", b"\r\t", b"a", b"\0", b"\xff", b"seven77", b"\x1f"])))
@settings(max_examples=100)
def test_splits_as_python_does(pieces):
    text = b"".join(pieces)
    cut = Fields(text)
    spellings, which = cut.distinct(np.arange(len(cut)))
    assert spellings == list(dict.fromkeys(text.split()))
    assert [spellings[index] for index in which] == text.split()
    lines = filter(None, map(bytes.split, text.split(b"\n")))
    assert cut.spellings(cut.line_firsts()) == [line[0] for line in lines]


def test_long_words_with_the_same_key_stay_apart():
    # A Thue-Morse word and its complement collide under any polynomial hash modulo 2 ** 64.
    words = [bytes(97 + (i.bit_count() + flip) % 2 for i in range(2048)) for flip in (0, 1)]
    assert Fields(b" ".join(words)).distinct(np.arange(2))[0] == words


@given(st.lists(st.from_regex(r"-?[0-9]{0,10}\.?[0-9]{0,10}(e-2|\.|-)?", fullmatch=True)))
def test_numbers_are_exactly_those_of_float(texts):
    cut = Fields(" ".join(texts).encode())
    for text, value in zip(filter(None, texts), cut.numbers(np.arange(len(cut))), strict=True):
        if np.isnan(value):
            with pytest.raises(ValueError, match="could not convert"):
                float(text)
        else:
            assert value == float(text)


@given(st.sets(st.tuples(st.integers(0, 5), st.integers(0, 5))))
def test_a_table_finds_its_rows(grams):
    rows = {gram: row for row, gram in enumerate(sorted(grams))}
    table = trie.Table(trie.pack(*np.array(list(rows), int).reshape(-1, 2).T), None, None)
    wanted = np.mgrid[-1:7, -1:7].reshape(2, -1)
    assert table.find(*wanted).tolist() == [rows.get(tuple(gram), -1) for gram in wanted.T]
