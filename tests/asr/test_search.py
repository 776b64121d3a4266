from itertools import pairwise, product

import numpy as np
import pytest

from jaxnn import asr, hmm
from jaxnn.acoustic import TiedStates, grow_tree
from jaxnn.asr.graphs.expansion import expand
from jaxnn.asr.graphs.phone_graphs import transcript_graph
from jaxnn.asr.graphs.words import Word
from jaxnn.language import Lexicon, jsgf_grammar, phrase_grammar, train_ngram, word_loop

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
SCALE, WORD_WEIGHT = 0.7, 0.5


@pytest.fixture(scope="module")
def topology():
    """Cross-word triphones, from noise."""
    rng = np.random.default_rng(0)
    contexts = rng.integers([4, 4, 4, 4, 3], size=(3000, 5))
    tree = grow_tree(contexts, rng.normal(size=(3000, 2)), 4, max_units=80, min_frames=5)
    return TiedStates(tuple("abc"), tree)


def noise(topology, length, spread=3.0):
    scores = spread * np.random.default_rng(length).standard_normal(
        (length, topology.num_units), "f"
    )
    return asr.Emissions(scores, np.zeros(topology.num_units), 0.01, topology, SCALE, length / 100)


def decoder(topology, language_model, beam=np.inf, max_tokens=100_000):
    lexicon = Lexicon.from_entries((w, list(one)) for w, own in LEXICON.items() for one in own)
    return asr.Decoder(
        topology, language_model, lexicon, word_weight=WORD_WEIGHT, beam=beam, max_tokens=max_tokens
    )


def sentences_of(lattice, count):
    return {
        tuple(lattice.words[n] for n in labels): total for labels, total in lattice.n_best(count)
    }


def aligned(emissions, language_model, sentences):
    """Each sentence's acoustic score from its own graph, and its language score."""
    words = {word: Word(word, [*map(tuple, own)]) for word, own in LEXICON.items()}
    graphs = [
        expand(transcript_graph([words[word] for word in one]), emissions.topology).graph
        for one in sentences
    ]
    rows = np.tile(SCALE * emissions.scores, (len(graphs), 1, 1))
    language = language_model.score(sentences) + WORD_WEIGHT * np.array([*map(len, sentences)])
    return np.asarray(hmm.viterbi(hmm.stack(graphs), rows).score), language


@pytest.mark.parametrize("name", LANGUAGE_MODELS)
def test_the_lattice_holds_the_best_of_an_enumeration_of_sentences(topology, name):
    language_model, emissions = LANGUAGE_MODELS[name], noise(topology, 14, 0.5)  # Four phones.
    known = [word for word in language_model.words if word in LEXICON]
    sentences = [one for size in range(5) for one in product(known, repeat=size)]
    truth = np.add(*aligned(emissions, language_model, sentences))
    near = {
        one: total for one, total in zip(sentences, truth, strict=True) if total > max(truth) - 4
    }
    found = sentences_of(decoder(topology, language_model).lattice(emissions), len(near))
    assert found == pytest.approx(near, abs=1e-4) and len(near) > 1
    assert (np.diff([*found.values()]) < 1e-6).all()


@pytest.mark.parametrize("name", LANGUAGE_MODELS)
def test_the_best_path_has_the_times_and_both_scores_of_its_words(topology, name):
    language_model, emissions = LANGUAGE_MODELS[name], noise(topology, 99)
    lattice = decoder(topology, language_model).lattice(emissions)
    path = lattice.best_path()
    said = path[lattice.labels[path] >= 0]
    words = [lattice.words[label] for label in lattice.labels[said]]
    found = lattice.acoustic[path].sum(), lattice.language[path].sum()
    assert found == pytest.approx(np.ravel(aligned(emissions, language_model, [words])), abs=1e-3)

    spoken = [Word(word, [*map(tuple, LEXICON[word])]) for word in words]
    states = expand(transcript_graph(spoken), topology)
    best = hmm.viterbi(states.graph, SCALE * emissions.scores[None]).states[0]
    owners = np.array([states.sounds[state].word for state in np.asarray(best)])
    spans = [np.add(np.flatnonzero(owners == at)[[0, -1]], [0, 1]) for at in range(len(words))]
    times = lattice.times[[lattice.sources[said], lattice.targets[said]]].T
    np.testing.assert_allclose(100 * times, spans)


@pytest.mark.parametrize(("beam", "max_tokens"), [(2, 1000), (6, 1000), (100, 5), (4, 10)])
def test_tight_limits_give_sentences_of_the_grammar(topology, beam, max_tokens):
    grammar, emissions = LANGUAGE_MODELS["jsgf"], noise(topology, 40)
    found = sentences_of(decoder(topology, grammar, beam, max_tokens).lattice(emissions), 3)
    assert ([*found.values()] <= np.add(*aligned(emissions, grammar, [*found])) + 1e-3).all()


@pytest.mark.parametrize("size", [1, 7, 100])
def test_chunks_change_nothing(topology, size):
    pruned, emissions = decoder(topology, LANGUAGE_MODELS["trigram"], 8, 50), noise(topology, 301)
    search = pruned.start(SCALE)
    for first, last in pairwise([*range(0, 301, size), 301]):
        search.advance(emissions.scores[first:last])
        assert last - search.frame <= pruned.pruning.look_ahead[1]
    chunked, whole = pruned.finish(search, 0.01), pruned.lattice(emissions)
    for name in "times", "sources", "labels", "acoustic", "language":
        np.testing.assert_array_equal(getattr(chunked, name), getattr(whole, name))


def test_posteriors_of_the_arcs_that_cover_a_frame_sum_to_one(topology):
    lattice = decoder(topology, LANGUAGE_MODELS["trigram"]).lattice(noise(topology, 80, 1.0))
    shares, starts, ends = lattice.posteriors(), *lattice.times[[lattice.sources, lattice.targets]]
    sums = [shares[(starts < time) & (time < ends)].sum() for time in np.arange(80) / 100 + 0.005]
    assert sums == pytest.approx([1] * 80) and shares.min() < 0.01


@pytest.mark.parametrize("name", ["phrases", "jsgf"])
def test_the_exact_search_of_a_small_grammar_equals_a_wide_beam(topology, name):
    wide = decoder(topology, LANGUAGE_MODELS[name])
    batch = [noise(topology, length) for length in (2, 15, 41, 99, 200)]
    short, *found = wide.alignments(batch)
    expected = [next(iter(sentences_of(wide.lattice(one), 1))) for one in batch[1:]]
    assert short.problem and [tuple(word.label for word in one.words) for one in found] == expected
