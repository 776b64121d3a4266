"""Each query of a lattice, against an enumeration of its paths."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein

from jaxnn.hmm import Lattice

WORDS = "a", "b", "C"
seeds = pytest.mark.parametrize("seed", range(12))


def random_lattice(seed, nodes=7):
    random = np.random.default_rng(seed)
    sources = np.append(np.arange(nodes - 1), random.integers(nodes - 1, size=10))
    steps = np.append(np.ones(nodes - 1, int), random.integers(1, 4, 10))
    labels, scores = random.integers(-1, 3, len(sources)), random.normal(size=(2, len(sources)))
    times = random.uniform(0.1, 0.3, nodes).cumsum().round(3)
    return Lattice.of(
        times, sources, np.minimum(sources + steps, nodes - 1), labels, *scores, WORDS
    )


def paths(lattice):
    """Each path's words, as a word, a start and an end, and its probability. The best is first."""

    def onward(node):
        if node == len(lattice.times) - 1:
            yield [], 0.0
        for arc in np.flatnonzero(lattice.sources == node):
            label, target = lattice.labels[arc], lattice.targets[arc]
            said = [(lattice.words[label], *lattice.times[[node, target]])] if label >= 0 else []
            for words, score in onward(target):
                yield said + words, score + lattice.acoustic[arc] + lattice.language[arc]

    found = sorted(onward(0), key=lambda path: -path[1])
    total = np.logaddexp.reduce([score for _, score in found])
    return [(words, np.exp(score - total)) for words, score in found]


def text(words):
    return " ".join(word[0] for word in words)


@seeds
def test_best_words_and_sentences(seed):
    lattice = random_lattice(seed)
    every = paths(lattice)
    distinct = list(dict.fromkeys(text(words) for words, _ in every))
    assert [one.text for one in lattice.sentences(6)] == distinct[:6]
    assert [one[:3] for one in lattice.best_words()] == every[0][0]
    for one in lattice.best_words():
        agreeing = [
            chance
            for words, chance in every
            if any(word == one.word and start <= one.middle < end for word, start, end in words)
        ]
        assert one.posterior == pytest.approx(sum(agreeing))


@seeds
@pytest.mark.parametrize("phrase", ["a", "c b", "A a b"])
def test_hits_sum_to_the_expected_count(seed, phrase):
    lattice, wanted = random_lattice(seed), phrase.lower().split()
    expected, places = 0.0, set()
    for words, chance in paths(lattice):
        for at in range(len(words)):
            if text(run := words[at : at + len(wanted)]).lower().split() == wanted:
                expected += chance
                places.add((phrase, run[0][1], run[-1][2]))
    hits = lattice.find(phrase, "never said")
    assert {hit[:3] for hit in hits} <= places
    if all(hit.posterior < 1 for hit in hits):
        assert sum(hit.posterior for hit in hits) == pytest.approx(expected)
    if phrase == "a":
        assert [one[:3] for one in lattice.word_posteriors() if one.word == "a"] == [
            hit[:3] for hit in hits
        ]


@seeds
def test_a_confusion_network_keeps_every_path_and_every_count(seed):
    lattice = random_lattice(seed)
    slots, expected, counted = lattice.confusion_network(), Counter(), Counter()
    for words, chance in paths(lattice):
        ahead = iter(slots)
        for word, *_ in words:
            assert any(word in slot.posteriors for slot in ahead)
            expected[word] += chance
    for slot in slots:
        assert sum(slot.posteriors.values()) == pytest.approx(1)
        assert slot.posteriors[slot.best] == max(slot.posteriors.values())
        counted.update(slot.posteriors)
    assert {word: counted[word] for word in expected} == pytest.approx(expected)


def test_rival_words_share_a_slot_though_their_times_differ():
    arcs = [0, 0, 1, 2], [1, 2, 3, 3], [0, 1, 2, 2], np.log([0.7, 0.3, 1, 1]), [0] * 4
    first, second = Lattice.of([0, 0.4, 0.45, 1], *arcs, WORDS).confusion_network()
    assert first.posteriors == pytest.approx({"a": 0.7, "b": 0.3})
    assert second == (0.4, 1, pytest.approx({"C": 1}))


@seeds
def test_oracle_errors(seed):
    lattice = random_lattice(seed)
    for reference in "", "a", "b x c a", "c c a b a b b a x":
        errors = [
            Levenshtein.distance(text(words).lower().split(), reference.split())
            for words, _ in paths(lattice)
        ]
        assert lattice.oracle_errors(reference) == min(errors)


@seeds
def test_thinning_keeps_the_best_path_through_each_word(seed):
    lattice = random_lattice(seed, nodes=10)
    every, left = paths(lattice), paths(lattice.thinned(seconds=99))
    kept = [words for words, _ in left]
    assert kept[0] == every[0][0] and all(one in [words for words, _ in every] for one in kept)
    for word in WORDS:
        assert next((words for words, _ in every if word in text(words)), kept[0]) in kept


def test_thinning_drops_a_second_timing_of_the_same_words():
    arcs = [0, 0, 1, 2], [1, 2, 3, 3], [0, 0, 1, 1], [-1, 0, 0, 0], [0] * 4
    assert Lattice.of([0, 0.5, 0.51, 1], *arcs, WORDS).thinned().times.tolist() == [0, 0.51, 1]


def test_joined_lattices_say_one_after_the_other():
    first, second = random_lattice(1), random_lattice(2)
    second = replace(second, times=second.times + 5, words=("C", "x", "a"))
    whole = Lattice.joined([first, second])
    for one, other in zip(
        whole.best_words(), first.best_words() + second.best_words(), strict=True
    ):
        assert one == pytest.approx(other)
    nothing = Lattice.joined([])
    assert nothing.best_words() == nothing.confusion_network() == nothing.find("a") == []
    assert nothing.sentences(3) == [("", 0.0)] and nothing.oracle_errors("a b") == 2


def test_a_drawing_leaves_out_the_unlikely_and_keeps_words_as_text():
    arcs = [0, 0], [1, 1], [0, 1], [0, -9], [0, 0]
    drawing = Lattice.of([0, 0.5], *arcs, ('"\\N&lt;', "rare")).to_graphviz()
    assert '"0.00" -> "0.50" [label="\\"\\\\N&amp;lt; 1.00"' in drawing and "rare" not in drawing
