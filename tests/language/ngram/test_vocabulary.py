"""The kernels give what plain Python gives."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxnn.language.ngram import trie
from jaxnn.language.ngram.vocabulary import Vocabulary

PIECES = [b" ", b"\n", b"\r\t", b"a", b"\0", b"\xff", b"seven77", b"\x1f"]
texts = st.lists(st.sampled_from(PIECES)).map(b"".join)


@given(texts, texts)
@settings(max_examples=100)
def test_splits_and_looks_up_as_python_does(known, text):
    tokens = {word: token for token, word in enumerate(set(known.split()), trie.FIRST_WORD)}
    expected = []
    for line in (known + text).split(b"\n"):
        expected += [trie.START, *(tokens.get(word, -1) for word in line.split()), trie.END]
    vocabulary = Vocabulary(tokens)
    for threshold in 0, 10**9:
        with mock.patch("jaxnn.language.ngram.vocabulary._SMALL_TEXT", threshold):
            assert vocabulary.encode(known + text + b"\n", -1).tolist() == expected


def test_long_words_with_the_same_key_stay_apart():
    # A Thue-Morse word and its complement collide under any polynomial hash modulo 2 ** 64.
    words = [bytes(97 + (i.bit_count() + flip) % 2 for i in range(2048)) for flip in (0, 1)]
    vocabulary = Vocabulary({words[0]: 5, words[1]: 6})
    assert vocabulary.encode(b" ".join(words * 20), -1)[1:3].tolist() == [5, 6]


@given(st.from_regex(r"-?0{0,18}[0-9]{0,4}\.?[0-9]{0,20}(e-2|\.|-)?", fullmatch=True))
@settings(max_examples=200)
def test_a_number_is_that_of_float_or_is_left_to_the_caller(number):
    entries, _ = Vocabulary({b"a": 2}).entries(f"-1.5 a\n-1 a {number}".encode(), 1)
    assert entries.weights[0] == pytest.approx(-1.5 * np.log(10))
    if not np.isnan(entries.weights[1]):
        assert entries.backoffs[1] == pytest.approx(float(number or 0) * np.log(10), abs=1e-3)


@given(st.sets(st.tuples(st.integers(0, 5), st.integers(0, 5))))
def test_a_table_finds_its_rows_with_or_without_an_index(grams):
    rows = {gram: row for row, gram in enumerate(sorted(grams))}
    table = trie.Table(trie.pack(*np.array(list(rows), int).reshape(-1, 2).T), None, None)
    wanted = np.mgrid[-1:7, -1:7].reshape(2, -1)
    for threshold in 0, 10**9:
        with mock.patch.object(trie, "_WORTH_INDEXING", threshold):
            assert table.find(*wanted).tolist() == [rows.get(tuple(g), -1) for g in wanted.T]
