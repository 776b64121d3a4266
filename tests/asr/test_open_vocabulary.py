from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from jaxnn import asr
from jaxnn.acoustic import TiedStates, grow_tree
from jaxnn.asr.decode import open_vocabulary
from jaxnn.asr.graphs.expansion import expand
from jaxnn.asr.graphs.phone_graphs import transcript_graph
from jaxnn.asr.graphs.words import Word
from jaxnn.hmm import viterbi
from jaxnn.language import Lexicon, phrase_grammar, train_ngram, word_loop
from jaxnn.language.lexicon.probabilities import Probabilities

TEXT = ["ab ca", "ca bac ab", "ab b"]
NGRAM, LETTERS = train_ngram(TEXT), Lexicon.from_letters(" ".join(TEXT).split())


@pytest.fixture(scope="module")
def topology():
    """Cross-word triphones, from noise."""
    rng = np.random.default_rng(0)
    contexts = rng.integers([4, 4, 4, 4, 3], size=(3000, 5))
    tree = grow_tree(contexts, rng.normal(size=(3000, 2)), 4, max_units=80, min_frames=5)
    return TiedStates(tuple("abc"), tree)


def emissions_of(topology, scores):
    priors = np.full(topology.num_units, -np.log(topology.num_units), "f")
    return asr.Emissions(scores, priors, 0.01, topology, 0.7, len(scores) / 100)


def graph_of(topology, text):
    words = [Word(word, [tuple(word)]) for word in text.split()]
    return expand(transcript_graph(words), topology).graph


def said(topology, text):
    graph, frames = graph_of(topology, text), 3 * len(text.replace(" ", ""))
    path = viterbi(graph, np.zeros((1, frames, topology.num_units), "f"))
    units = np.asarray(graph.units)[np.asarray(path.states)[0]].repeat(2)
    return emissions_of(topology, 9 * np.eye(topology.num_units, dtype="f")[units] - 5)


def test_letters_spell_a_new_word_between_known_ones(topology):
    decoder, emissions = asr.Decoder(topology, NGRAM, LETTERS), said(topology, "ab cbaca ca")
    (result,) = decoder.decode([emissions])
    assert [result.text] == decoder.transcribe([emissions]) == ["ab cbaca ca"]
    assert [(word.start, word.end) for word in result.words][1] == pytest.approx((0.12, 0.42))


def test_a_new_word_is_in_upper_case_if_the_known_ones_are(topology):
    lexicon = Lexicon.from_letters(" ".join(TEXT).upper().split())
    found = asr.Decoder(topology, NGRAM, lexicon).transcribe([said(topology, "ab cbaca")])
    assert found == ["AB CBACA"]


@pytest.mark.parametrize(
    "language_model, lexicon, options",
    [
        (NGRAM, LETTERS, {"open_vocabulary": False}),
        (phrase_grammar(TEXT), LETTERS, {}),
        (NGRAM, Lexicon.from_entries((word, list(word)) for word in LETTERS.spellings), {}),
    ],
)
def test_a_grammar_or_a_lexicon_of_phones_stays_closed(topology, language_model, lexicon, options):
    decoder = asr.Decoder(topology, language_model, lexicon, **options)
    (found,) = decoder.transcribe([said(topology, "ab cbaca ca")])
    assert set((found or "").split()) <= set(LETTERS.spellings)


@pytest.mark.parametrize("seed", range(4))
def test_the_lattice_keeps_the_best_path_with_its_own_triphones(topology, seed, monkeypatch):
    monkeypatch.setattr(open_vocabulary, "_MOST_SPELLINGS", 1)
    scores = 3 * np.random.default_rng(seed).standard_normal((60, topology.num_units), "f")
    decoder, emissions = asr.Decoder(topology, NGRAM, LETTERS), emissions_of(topology, scores)
    lattice, (text,) = decoder.lattice(emissions), decoder.transcribe([emissions])
    assert lattice.sentences(1)[0].text == text
    alone = viterbi(
        graph_of(topology, text), emissions.scale / decoder.lm_weight * scores[None]
    ).score
    assert lattice.acoustic[lattice.best_path()].sum() == pytest.approx(float(alone[0]), abs=1e-2)


def test_the_chance_of_a_new_word_is_the_share_of_words_seen_after_only_one_other(topology):
    def rate(text):
        return open_vocabulary.Speller.of(topology, LETTERS, train_ngram(text)).oov_rate

    every_pair = [" ".join(pair) for pair in product("abc", repeat=2)]  # 15 bigrams, with the ends.
    assert rate(every_pair) == 0.02
    assert rate([*every_pair, "a cab", "b bac"]) == pytest.approx(2 / 19)


def test_the_search_weighs_a_pronunciation_by_its_probability(topology):
    entries = [("x", "ab", 1.0), ("x", "ca", 0.1), ("y", "ca", 1.0)]
    lexicon = Lexicon.from_entries((word, list(phones)) for word, phones, _ in entries)
    given = Probabilities.of((word, phones, [chance]) for word, phones, chance in entries)
    decoder = asr.Decoder(topology, word_loop(["x", "y"]), replace(lexicon, probabilities=given))
    best, second = decoder.lattice(said(topology, "ca")).sentences(2)
    assert (best.text, second.text) == ("y", "x")
    assert second.score - best.score == pytest.approx(np.log(0.1), abs=1e-3)
