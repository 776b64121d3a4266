from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from jaxnn import hmm
from jaxnn.acoustic import grow_tree
from jaxnn.asr.model import PhoneNumbers
from jaxnn.asr.phone_graphs import Word, transcript_graph
from jaxnn.asr.searches import ExactSearch, PrunedSearch
from jaxnn.asr.state_graphs import expand
from jaxnn.language import jsgf_grammar, phrase_grammar, train_ngram, word_loop

# With words of one phone, homophones, and words that begin others.
LEXICON = {"a": ["a", "b"], "two": ["ca"], "too": ["ca"], "tool": ["cab", "cbb"], "at": ["ac"]}
TEXT = ["a tool at two", "two a tool", "too at a tool", "a a two", "at two too", "a tool at a"]
LANGUAGE_MODELS = {
    "trigram": train_ngram(TEXT),
    "pruned 4-gram": train_ngram(TEXT + TEXT[:3], 4, min_count=2),
    "loop": word_loop(["a", "two", "tool", "at"]),
    "phrases": phrase_grammar(["a tool", "a two at", "too", "at a a"]),
    "jsgf": jsgf_grammar("public <s> = [a] (/2/ two | /1/ too | /4/ tool at*) a*;"),
}


@pytest.fixture(scope="module")
def model():
    """All that a search reads of a model, with cross-word triphones from noise."""
    rng = np.random.default_rng(0)
    contexts = rng.integers([4, 4, 4, 4, 3], size=(3000, 5))
    return SimpleNamespace(
        tree=grow_tree(contexts, rng.normal(size=(3000, 2)), 4, max_units=80, min_frames=5),
        phone_numbers=PhoneNumbers("abc"),
        acoustic_scale=0.7,
        word_weight=0.5,
    )


def words_of(language_model):
    return [Word(word, [*map(tuple, LEXICON.get(word, []))]) for word in language_model.words]


def noise(model, lengths):
    rng = np.random.default_rng(1)
    return [
        3 * rng.standard_normal((length, model.tree.num_units), np.float32) for length in lengths
    ]


def pruned(model, language_model, beam=np.inf, max_tokens=100_000, count=1):
    parts = model, language_model.automaton, words_of(language_model)
    search = PrunedSearch.build(*parts, beam, max_tokens, count)
    return lambda scores: list(map(search.sentences, scores))


def aligned(model, language_model, sentences, scores):
    """Each sentence's score, from its own graph and the language model's own scoring."""
    words = words_of(language_model)
    graphs = [
        expand(transcript_graph([words[n] for n in labels]), model.tree, model.phone_numbers).graph
        for labels in sentences
    ]
    rows = model.acoustic_scale * scores
    heard = hmm.viterbi(hmm.stack(graphs), np.tile(rows, (len(graphs), 1, 1))).score
    expected = language_model.score([[words[n].label for n in labels] for labels in sentences])
    return np.asarray(heard) + expected + [model.word_weight * len(one) for one in sentences]


@pytest.mark.parametrize("name", LANGUAGE_MODELS)
def test_a_wide_beam_equals_the_exact_search(model, name):
    language_model, lengths = LANGUAGE_MODELS[name], [2, 6, 15, 30, 41, 64, 99, 200]
    scores = noise(model, lengths)
    exact = ExactSearch.if_small(model, language_model.automaton, words_of(language_model))
    expected, found = exact.solve_batch(scores), pruned(model, language_model)(scores)
    assert [len(one) for one in expected] == [0] + [1] * 7
    assert [[s.words for s in one] for one in found] == [[s.words for s in one] for one in expected]


@pytest.mark.parametrize("name", ["trigram", "jsgf"])
def test_the_list_equals_an_enumeration_of_sentences(model, name):
    language_model, length = LANGUAGE_MODELS[name], 14  # Room for four phones.
    [scores] = noise(model, [length])
    scores /= 6  # Many sentences are close.
    labels = [n for n, word in enumerate(words_of(language_model)) if word.pronunciations]
    sentences = [one for size in range(5) for one in product(labels, repeat=size)]
    truth = aligned(model, language_model, sentences, scores)
    best = np.argsort(-truth)[:8]
    [found] = pruned(model, language_model, count=8)([scores])
    assert [sentence.words for sentence in found] == [sentences[index] for index in best]
    assert [sentence.score for sentence in found] == pytest.approx(truth[best], abs=1e-4)


@pytest.mark.parametrize(("beam", "max_tokens"), [(2, 1000), (6, 1000), (100, 5), (4, 10)])
def test_tight_limits_give_sentences_of_the_grammar(model, beam, max_tokens):
    language_model, lengths = LANGUAGE_MODELS["jsgf"], [40] * 4
    scores = noise(model, lengths)
    lists = pruned(model, language_model, beam, max_tokens, count=3)(scores)
    assert all(lists)
    for rows, found in zip(scores, lists, strict=True):
        truth = aligned(model, language_model, [one.words for one in found], rows)
        assert (np.array([one.score for one in found]) <= truth + 1e-3).all()


def test_a_large_vocabulary_or_n_gram_is_not_searched_exactly(model):
    spellings = list(product("abc", repeat=7))
    loop = word_loop(map("".join, spellings))
    assert ExactSearch.if_small(model, loop.automaton, [Word("", [p]) for p in spellings]) is None
    rng = np.random.default_rng(0)
    trigram = train_ngram(rng.choice(loop.words[:50], size=(200, 10)).tolist())
    words = [Word("", [phones]) for phones in spellings[: len(trigram.words)]]
    assert ExactSearch.if_small(model, trigram.automaton, words) is None
