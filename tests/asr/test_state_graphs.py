from itertools import combinations, groupby, product

import numpy as np
import pytest

from jaxnn import hmm
from jaxnn.acoustic import Ctc, TiedStates, Tree, grow_tree
from jaxnn.acoustic.topology import FILLER, PAUSE, PhoneNumbers
from jaxnn.acoustic.tree import FIRST, LAST, SILENCE
from jaxnn.asr.graphs.expansion import expand
from jaxnn.asr.graphs.phone_graphs import (
    NO_WORD,
    Entry,
    forgiving_graph,
    prefix_tree,
    transcript_graph,
)
from jaxnn.asr.graphs.words import Word

NUMBERS = PhoneNumbers("abc")
WORDS = [
    Word("one", [("a",), ("b", "a")]),
    Word("two", [("a", "b"), ("c",)]),
    Word("too", [("a", "b")]),
    Word("three", [("a", "b", "c"), ("c", "c", "a")]),
]
PAUSE_WEIGHT = transcript_graph([]).arcs[0][3]


@pytest.fixture(params=[0, 25, 60, 400])
def tree(request):
    """From monophones to a unit for almost every context."""
    if not request.param:
        return Tree.monophones(4)
    contexts = np.array(list(product(range(4), range(4), range(4), range(4), range(3))))
    noise = np.random.default_rng(0).normal(size=(len(contexts), 2))
    return grow_tree(contexts, noise, 4, max_units=request.param, min_frames=2)


def ways_to_say(words, most):
    """Each sequence of at most `most` (phone, place), pauses included, with its weight."""
    if most < 0:
        return
    if not words:
        yield (), 0.0
    starts = [([(SILENCE, 0)], words, PAUSE_WEIGHT)]
    for phones in words[0].pronunciations if words else ():
        places = [FIRST * (n == 0) + LAST * (n == len(phones) - 1) for n in range(len(phones))]
        starts.append((list(zip(map(NUMBERS.get, phones), places, strict=True)), words[1:], 0.0))
    for start, rest, price in starts:
        for onward, weight in ways_to_say(rest, most - len(start)):
            yield (*start, *onward), price + weight


def enumerated(tree, sentences, most):
    """The best weight of each sequence of units, for pairs of words and their weight."""
    best = {}
    for words, price in sentences:
        for said, weight in ways_to_say(words, most):
            phones = [SILENCE, *(phone for phone, _ in said), SILENCE]
            contexts = [
                (phones[n], phones[n + 2], place, phone, position)
                for n, (phone, place) in enumerate(said)
                for position in range(3)
            ]
            if contexts:
                units = tuple(tree.units(np.array(contexts)).tolist())
                best[units] = max(best.get(units, -np.inf), price + weight)
    return best


def walked(graph, most):
    """The same from a graph's paths of at most `most` phones, which never stay in a state."""
    onward = [[] for _ in graph.units]
    for source, target, weight in zip(graph.sources, graph.targets, graph.weights, strict=True):
        if source != target:
            onward[source].append((target, float(weight)))
    best = {}
    pending = [(s, float(w), ()) for s, w in enumerate(graph.initial) if w > -np.inf]
    while pending:
        state, weight, units = pending.pop()
        units += (int(graph.units[state]),) * bool(graph.units[state] >= 0)
        if graph.final[state] > -np.inf:
            best[units] = max(best.get(units, -np.inf), weight + graph.final[state])
        if len(units) < 3 * most:
            pending += [(target, weight + price, units) for target, price in onward[state]]
    return best


def all_sentences(most):
    return [words for length in range(most + 1) for words in product(WORDS, repeat=length)]


@pytest.mark.parametrize("chosen", [[], [0], [1, 0, 0], [3, 2]])
def test_a_transcript_has_the_units_of_its_pronunciations_and_pauses(tree, chosen):
    words = [WORDS[index] for index in chosen]
    graph = expand(transcript_graph(words), TiedStates("abc", tree)).graph
    assert walked(graph, 7) == pytest.approx(enumerated(tree, [(words, 0)], 7), abs=1e-5)


@pytest.mark.parametrize("spelling", ["a", "ab", "aab", "abba"])
def test_a_ctc_word_has_the_paths_that_the_ctc_loss_sums(spelling):
    topology, words = Ctc.of("_|ab"), [Word(spelling, [tuple(spelling)])]
    scores = np.random.default_rng(0).normal(size=(1, 9, 4)).astype(np.float32)
    scores[..., 1] = -np.inf
    ours = expand(transcript_graph(words), topology).graph
    theirs = hmm.ctc_graph([[topology.numbers[letter] for letter in spelling]], [len(spelling)])
    np.testing.assert_allclose(
        hmm.log_total(ours, scores), hmm.log_total(theirs, scores), atol=1e-4
    )


def test_a_prefix_tree_has_the_units_of_any_sequence_of_words(tree):
    phones, _ = prefix_tree(sorted(Entry(p) for word in WORDS for p in word.pronunciations))
    graph = expand(phones, TiedStates("abc", tree), for_search=True).graph
    sentences = [(words, 0) for words in all_sentences(4)]
    assert walked(graph, 4) == pytest.approx(enumerated(tree, sentences, 4), abs=1e-5)
    assert np.flatnonzero(graph.initial > -np.inf).tolist() == [len(graph.units) - 1]


def test_a_prefix_tree_names_each_pronunciation_as_soon_as_it_is_certain():
    phones, table = prefix_tree([*map(Entry, ["a", "ab", "ab", "abc", "cca"])])
    assert table[:, 0].tolist() == [arc[0] for arc in phones.arcs]
    assert [(arc[2].label, *row[1:]) for arc, row in zip(phones.arcs, table, strict=True)] == [
        (PAUSE, 0, 0),
        *[("a", 0, 1), ("a", 1, 4), ("b", 1, 2), ("b", 2, 3), ("b", 3, 4), ("c", 0, 0)],
        *[("c", 4, 5), ("c", 0, 0), ("a", 0, 0)],
    ]


def test_each_state_may_be_stayed_in_at_no_cost(tree):
    graph = expand(transcript_graph(WORDS), TiedStates("abc", tree)).graph
    loops = graph.sources == graph.targets
    assert sorted(graph.sources[loops]) == list(range(len(graph.units)))
    assert not graph.weights[loops].any()


def test_segments_part_a_pause_from_the_next_one():
    states = expand(
        transcript_graph([Word("one", [("a",)])]), TiedStates("abc", Tree.monophones(4))
    )
    first = {}
    for state, key in enumerate(zip(states.sounds, states.positions, strict=True)):
        first.setdefault((key[0].label, key[1]), state)
    steps = [(PAUSE, 0), (PAUSE, 0), (PAUSE, 1), (PAUSE, 2), (PAUSE, 0), (PAUSE, 1), (PAUSE, 2)]
    steps += [("a", 0), ("a", 1), ("a", 1), ("a", 2)]
    sounds, bounds = states.segments(np.array([first[step] for step in steps]))
    assert [sound.word for sound in sounds] == [NO_WORD, NO_WORD, 0]
    assert bounds.tolist() == [0, 4, 7, 11]


def phone_paths(graph, most):
    """The best weight of each sequence of at most `most` sounds through a phone graph."""
    best, pending = {}, [(0, (), 0.0)]
    while pending:
        node, said, weight = pending.pop()
        if node in graph.final:
            best[said] = max(best.get(said, -np.inf), weight)
        if len(said) < most:
            pending += [(b, (*said, s), weight + w) for a, b, s, w in graph.arcs if a == node]
    return best


def test_a_forgiving_graph_adds_only_dearer_paths_that_keep_words_whole_and_in_order():
    plain, forgiving = (
        phone_paths(make(WORDS[:3]), 6) for make in (transcript_graph, forgiving_graph)
    )
    assert {said: weight for said, weight in forgiving.items() if said in plain} == plain
    kept = set()
    for said, weight in forgiving.items():
        assert said in plain or (weight < -10 and any(sound.label == FILLER for sound in said))
        spoken = [sound for sound in said if sound.word != NO_WORD]
        groups = [
            (at, tuple(s.label for s in own)) for at, own in groupby(spoken, lambda s: s.word)
        ]
        assert all(phones in WORDS[at].pronunciations for at, phones in groups)
        kept.add(tuple(at for at, _ in groups))
    assert kept == {some for count in range(4) for some in combinations(range(3), count)}
