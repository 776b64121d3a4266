from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxnn.errors import InputError
from jaxnn.language import LanguageModel, NGram, train_ngram, word_loop
from jaxnn.language.ngram import trie

TEXT = [["call", "home"], ["call", "work"], ["go", "home"], ["go", "go", "home"]]
SENTENCES = [words for length in range(6) for words in product("ab", repeat=length)]
TOKENS = {"<s>": trie.START, "</s>": trie.END, "a": 2, "b": 3}


@st.composite
def listings(draw):
    """Any n-grams with any numbers, whether or not their prefixes and suffixes are listed."""
    numbers = st.tuples(st.floats(-4, 0), st.just(0.0) | st.floats(-2, 1))
    listing = [{(word,): draw(numbers) for word in TOKENS}]
    for size in range(2, draw(st.integers(1, 4)) + 1):
        words = st.sampled_from([*TOKENS, "a", "b"])
        listing.append(draw(st.dictionaries(st.tuples(*[words] * size), numbers)))
    return listing


def by_definition(listing, sentence):
    def score(gram):
        if gram in listing[len(gram) - 1]:
            return listing[len(gram) - 1][gram][0]
        return listing[len(gram) - 2].get(gram[:-1], (0, 0))[1] + score(gram[1:])

    line = ("<s>", *sentence, "</s>")
    return sum(score(line[max(0, end - len(listing)) : end]) for end in range(2, len(line) + 1))


@given(listings())
def test_tables_and_automaton_follow_the_definition_of_back_off(listing):
    orders = [
        trie.Entries(
            np.array([[TOKENS[word] for word in gram] for gram in grams], int).reshape(-1, size),
            *np.float32(list(grams.values())).reshape(-1, 2).T,
        )
        for size, grams in enumerate(listing, 1)
    ]
    model = NGram("ab", trie.build(orders))
    expected = [by_definition(listing, sentence) for sentence in SENTENCES]
    np.testing.assert_allclose(model.score(SENTENCES), expected, atol=1e-4)
    walked = LanguageModel(model.words, model.automaton).score(SENTENCES)
    np.testing.assert_allclose(walked, expected, atol=1e-4)


def test_the_automaton_is_sorted_and_has_a_state_only_for_each_extended_history():
    automaton = train_ngram(TEXT, 2).automaton
    assert automaton.num_states == len(["", "<s>", "call", "go", "home", "work"])
    for labels in np.split(automaton.labels, automaton.offsets[1:-1]):
        assert (np.diff(labels) > 0).all()
    assert train_ngram(TEXT, 1).automaton.num_states == 1


def test_words_are_found_however_they_are_written():
    model = train_ngram([["Don’t", "CAFÉ"]])
    known, written, unknown = model.score([["don't", "café"], ["DON’T", "Cafe\u0301"], ["x", "y"]])
    assert known == written > unknown == model.score([["<unk>", "<unk>"]])[0]


def test_added_words_follow_any_history_and_leave_the_rest_alone():
    model = train_ngram(TEXT)
    larger = model.with_words(["Zoë", "home"], probability=0.01)
    assert larger.words == (*model.words, "zoë")
    np.testing.assert_array_equal(larger.score(TEXT), model.score(TEXT))
    sentences = [["call", "zoë"], ["zoë", "go", "home"]]
    likelier = model.with_words(["zoë"], probability=0.1)
    np.testing.assert_allclose(
        LanguageModel(likelier.words, likelier.automaton).score(sentences),
        larger.score(sentences) + np.log(10),
        rtol=1e-5,
    )
    with pytest.raises(InputError, match="probability"):
        model.with_words(["zoë"], probability=0)


def test_no_sentences_have_no_scores():
    assert train_ngram(TEXT).score([]).shape == (0,)


def test_a_word_loop_needs_words():
    with pytest.raises(InputError, match="at least one word"):
        word_loop([])
    with pytest.raises(InputError, match="cannot be a word"):
        word_loop(["new york"])
    with pytest.raises(InputError, match="not one string"):
        word_loop("yes")


def test_arrays_give_the_model_back():
    model = train_ngram(TEXT)
    again = NGram.from_arrays(model.to_arrays())
    assert again.words == model.words
    np.testing.assert_array_equal(again.score(TEXT), model.score(TEXT))


@pytest.mark.parametrize("order", [1, 2, 4])
def test_packing_keeps_every_ngram_and_nearly_its_probability(order):
    sentences = np.random.default_rng(0).zipf(1.3, (300, 8)).astype(str).tolist()
    model = train_ngram(sentences, order)
    again = NGram.from_arrays(model.to_arrays(packed=True))
    assert again.words == model.words
    for found, given_ in zip(again.tables, model.tables, strict=True):
        np.testing.assert_array_equal(found.keys, given_.keys)
        np.testing.assert_allclose(found[1:], given_[1:], atol=1 / 32)


def test_packed_ngrams_are_not_read_until_they_are_needed():
    arrays = train_ngram(TEXT).to_arrays(packed=True)
    for blob in arrays["2.packed"][::-1], arrays["3.packed"]:
        model = NGram.from_arrays(arrays | {"2.packed": blob, "3.packed": arrays["2.packed"][:9]})
        assert len(model.unigrams.keys) == trie.FIRST_WORD + len(model.words)
        with pytest.raises(InputError, match="damaged"):
            model.score(TEXT)


@pytest.mark.parametrize("name", train_ngram(TEXT).to_arrays())
def test_damaged_arrays_are_refused(name):
    arrays = train_ngram(TEXT).to_arrays()
    array = arrays.pop(name)
    for damaged in ({}, {name: array[:2]}, {name: array.astype(np.float64)}):
        with pytest.raises(InputError, match="damaged"):
            NGram.from_arrays(arrays | damaged)


def test_scores_do_not_depend_on_how_sentences_fall_into_blocks(monkeypatch):
    model = train_ngram(["a b c", "b c a", "c"])
    sentences = ["a b", "", "c\nb x", ["B", "c"], "a"] * 3
    whole = model.score(sentences)
    monkeypatch.setattr("jaxnn.language.ngram.model._BLOCK", 2)
    np.testing.assert_array_equal(model.score(iter(sentences)), whole)
    assert whole[2] == model.score(["c b x"])[0] and model.score([]).shape == (0,)
