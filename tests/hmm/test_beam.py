from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from jaxnn import hmm
from jaxnn.errors import InputError
from jaxnn.hmm.automaton import Automaton
from jaxnn.hmm.beam import IN_PAUSE, IN_WORD, WORD_START, Pruning, Search, SearchGraph

# Label i is spelt with the units SPELLINGS[i], which are sorted. Unit 3 may lie between labels.
SPELLINGS = [(0, 0), (0, 1), (0, 1), (0, 1, 2), (0, 2, 2), (1, 1), (2, 0, 1)]
FILLER = 3
WIDE = {"beam": np.inf, "max_tokens": 10_000}


def random_automaton(rng, states=5):
    """Back-off chains of any depth, some that end early, and weights of either sign or -inf."""

    def weights(size):
        drawn = np.where(rng.random(size) < 0.1, -np.inf, rng.normal(-1, 1, size))
        return drawn.astype(np.float32)

    present = rng.random((states, len(SPELLINGS))) < 0.4
    present[0] |= rng.random(len(SPELLINGS)) < 0.8
    labels = np.nonzero(present)[1].astype(np.int32)
    return Automaton(
        np.append(0, present.sum(axis=1).cumsum()).astype(np.int32),
        labels,
        rng.integers(states, size=len(labels), dtype=np.int32),
        weights(len(labels)),
        np.int32([-1, 0, *(rng.integers(-1, state) for state in range(2, states))]),
        weights(states),
        weights(states),
        start=1,
    )


def tree_search(automaton, spellings=SPELLINGS):
    """A state for each beginning of a spelling, each whole one, and the filler."""
    spans = {"filler": (0, 0)}
    links = set()
    for label, units in enumerate(spellings):
        path = [*(units[:n] for n in range(1, len(units))), label]
        links |= set(zip(["root", *path], path, strict=False))
        for name in path:
            spans[name] = spans.get(name, (label,))[0], label + 1
    ends = ["filler", *range(len(spellings))]
    firsts = ["filler", *(target for source, target in links if source == "root")]
    number = {name: n for n, name in enumerate([*spans, "root"])}
    branches = [(0, 0, 0)]
    arcs = [(name, name, -1) for name in spans]
    for source, target in sorted(links, key=str):
        certain = source != "root" and spans[source][1] - spans[source][0] == 1
        branches.append((number[source], *((0, 0) if certain else spans[target])))
        sources = [*ends, "root"] if source == "root" else [source]
        arcs += [(one, target, len(branches) - 1) for one in sources]
    arcs += [(one, firsts[0], 0) for one in [*ends[1:], "root"]]
    units = [FILLER, *((spellings[n] if isinstance(n, int) else n)[-1] for n in list(spans)[1:])]
    graph = hmm.from_arcs(
        [*units, -1],
        [number[arc[0]] for arc in arcs],
        [number[arc[1]] for arc in arcs],
        np.zeros(len(arcs)),
        initial=[0 if name == "root" else -np.inf for name in number],
        final=[0 if name in ends else -np.inf for name in number],
    )
    roles = [IN_PAUSE, *(WORD_START if name in firsts else IN_WORD for name in list(number)[1:])]
    origins = np.array([arc[2] for arc in arcs])
    laid_out = SearchGraph(graph, np.array(roles), origins, np.array(branches), automaton)

    def search(scores, beam, max_tokens, count=1, lattice_beam=6.0, scale=1.0):
        running = Search(laid_out, Pruning(beam, max_tokens, lattice_beam * (count > 1)), scale)
        running.advance(scores)
        lattice = running.finish()
        return lattice.n_best(count) if lattice else []

    return search


def enumerated(automaton, scores):
    """The best score of every label sequence, by trying every way to cut up the frames."""
    best = {}

    def extend(labels, state, weight, reached):
        """`reached[t]` is the best score of the first t frames."""

        def read(reached, unit):
            after = np.full_like(reached, -np.inf)
            for frame, row in enumerate(scores):
                after[frame + 1] = max(reached[frame], after[frame]) + row[unit]
            return after

        reached = np.maximum(reached, read(reached, FILLER))
        best[labels] = weight + reached[-1] + automaton.final[state]
        for label, (target, price) in automaton.successors(state).items():
            after = reached
            for unit in SPELLINGS[label]:
                after = read(after, unit)
            if after.max() > -np.inf:
                extend((*labels, label), target, weight + price, after)

    extend((), automaton.start, 0.0, np.array([0] + [-np.inf] * len(scores)))
    return {labels: score for labels, score in best.items() if score > -np.inf}


def case(seed, frames=7):
    rng = np.random.default_rng(seed)
    automaton, scores = random_automaton(rng), rng.normal(size=(frames, 4)).astype(np.float32)
    scores[:, :FILLER][rng.random((frames, FILLER)) < 0.1] = -np.inf
    return automaton, scores


@pytest.mark.parametrize("seed", range(25))
def test_a_wide_beam_finds_the_best_sequences_in_order(seed):
    automaton, scores = case(seed)
    search, truth = tree_search(automaton), enumerated(automaton, scores)
    ranked = sorted(truth.values(), reverse=True)
    for count in 1, 40:
        found = search(scores, **WIDE, count=count, lattice_beam=100)
        assert [score for _, score in found] == pytest.approx(ranked[:count], abs=1e-4)
        assert dict(found) == pytest.approx({key: truth[key] for key, _ in found}, abs=1e-4)
        assert len(dict(found)) == len(found)


@pytest.mark.parametrize("seed", range(5))
def test_the_lattice_holds_all_that_is_within_its_beam(seed):
    automaton, scores = case(seed)
    truth = enumerated(automaton, scores)
    near = {key: score for key, score in truth.items() if score > max(truth.values()) - 2}
    found = tree_search(automaton)(scores, **WIDE, count=10_000, lattice_beam=2)
    assert dict(found[: len(near)]) == pytest.approx(near, abs=1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_tight_limits_give_only_real_paths(seed):
    automaton, scores = case(seed)
    search, truth = tree_search(automaton), enumerated(automaton, scores)
    for width, max_tokens in (1e-4, 100), (1, 100), (3, 100), (np.inf, 1), (np.inf, 4), (3, 3):
        for labels, score in search(scores, beam=width, max_tokens=max_tokens, count=5):
            assert score <= truth[labels] + 1e-4


def test_a_narrow_beam_follows_clear_scores():
    automaton = flat_automaton(len(SPELLINGS))
    scores = 20 * np.eye(4, dtype=np.float32)[[3, 2, 2, 0, 1, 3, 0, 1, 2]]
    assert tree_search(automaton)(scores, beam=4, max_tokens=8)[0].labels == (6, 3)


def flat_automaton(labels):
    zeros = np.zeros(labels, np.float32)
    arcs = np.arange(labels, dtype=np.int32), zeros.astype(np.int32), zeros - 1
    return Automaton(np.int32([0, labels]), *arcs, np.int32([-1]), zeros[:1], zeros[:1], 0)


@pytest.mark.parametrize("spread", [0, 1])
def test_more_tokens_than_there_is_room_for_lose_only_the_worst(spread):
    homophones = 5000
    weights = -spread * np.random.default_rng(0).random(homophones, np.float32)
    automaton = flat_automaton(homophones)._replace(weights=weights)
    search = tree_search(automaton, [(0, 1)] * homophones)
    scores = 9 * np.eye(4, dtype=np.float32)[[0, 1]]
    [(labels, score)] = search(scores, beam=np.inf, max_tokens=2)
    assert weights[labels[0]] == weights.max()
    assert score == pytest.approx(18 + weights.max())


@pytest.mark.parametrize("count", [1, 20])
def test_a_full_lattice_is_swept_and_grown_with_no_loss(monkeypatch, count):
    automaton, scores = case(1, frames=400)
    search = tree_search(automaton)
    expected = search(scores, **WIDE, count=count)
    monkeypatch.setattr("jaxnn.hmm.beam.state._FIRST_LINKS", 2)
    assert len(expected) == count
    assert search(scores, **WIDE, count=count) == [(key, pytest.approx(s)) for key, s in expected]


def test_neither_threads_nor_what_is_remembered_change_a_result(monkeypatch):
    automaton = case(1)[0]
    batch = [case(seed, frames=50)[1] for seed in range(12)]
    expected = [tree_search(automaton)(scores, beam=5, max_tokens=20) for scores in batch]
    monkeypatch.setattr("jaxnn.hmm.beam.lookahead._MOST_STEPS", 8)
    monkeypatch.setattr("jaxnn.hmm.beam.lookahead._MOST_ENTRIES", 4)
    search = tree_search(automaton)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda one: search(one, beam=5, max_tokens=20), batch)) == expected
    assert any(expected)


def test_scores_are_scaled_and_their_level_changes_no_choice():
    automaton, scores = case(1, frames=40)
    search, limits = tree_search(automaton), {"beam": 8, "max_tokens": 20}
    [(labels, score)] = search(0.5 * scores, **limits)
    found = search(np.asfortranarray(scores, np.float64) - 100, **limits, scale=0.5)
    assert found == [(labels, pytest.approx(score - 50 * 40, abs=1e-2))]


@pytest.mark.parametrize("fill", [-np.inf, np.nan, np.inf])
def test_a_frame_that_nothing_can_read_gives_no_result(fill):
    automaton, scores = case(1)
    scores[3] = fill
    assert tree_search(automaton)(scores, **WIDE) == []
    assert tree_search(automaton)(scores[:0], **WIDE) == []


@pytest.mark.parametrize(
    "change",
    [{"scale": 0}, {"beam": 0}, {"beam": np.nan}, {"max_tokens": 0}],
)
def test_bad_limits_are_refused(change):
    automaton, scores = case(0)
    with pytest.raises(InputError):
        tree_search(automaton)(scores, **WIDE | change)


def test_bad_scores_and_graphs_are_refused():
    automaton, scores = case(0)
    with pytest.raises(InputError, match="4 units"):
        tree_search(automaton)(scores[:, :3], **WIDE)
    with pytest.raises(InputError, match="null"):
        SearchGraph(
            hmm.chain([0, 1]), np.zeros(2), np.full(3, -1), np.zeros((1, 3), int), automaton
        )


@pytest.mark.parametrize("seed", range(10))
def test_relabelling_copies_and_drops_labels(seed):
    rng = np.random.default_rng(seed)
    automaton, old = random_automaton(rng), rng.integers(len(SPELLINGS), size=9)
    relabelled = automaton.relabelled(old)
    for state in range(automaton.num_states):
        before = automaton.successors(state)
        weighed = automaton.weigh(np.full(len(before), state), np.array(list(before), int))
        assert weighed == pytest.approx([weight for _, weight in before.values()])
        after = {label: before[was] for label, was in enumerate(old) if was in before}
        assert relabelled.successors(state) == after
        own = relabelled.labels[slice(*relabelled.offsets[state : state + 2])]
        assert (np.diff(own) > 0).all()
