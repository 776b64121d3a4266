"""Both engines against enumeration on tiny graphs, and against each other on larger ones."""

import functools
from unittest import mock

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from jaxnn import hmm
from jaxnn.hmm import cpu, recursion
from jaxnn.hmm.graph import Structure
from jaxnn.hmm.query import Query

STATES, ARCS, FRAMES, UNITS = 40, 160, 30, 3
QUERIES = [Query.BEST_PATH, Query.POSTERIORS, Query.WHOLE_GRADIENT]
seeds = st.integers(0, 2**32)
engines = pytest.mark.parametrize("engine", [cpu, recursion], ids=["cpu", "recursion"])


def in_one_shape(graphs, scores):
    """So that each query compiles once. The padding is NaN."""
    padded = np.full((len(scores), FRAMES, UNITS), np.nan, np.float32)
    for item, rows in enumerate(scores):
        padded[item, : len(rows)] = rows
    batch = hmm.stack(graphs, states=STATES, arcs=ARCS)._replace(structure=Structure(3, 16))
    return batch, padded, np.array([len(rows) for rows in scores], np.int32)


@pytest.fixture(scope="session")
def ask(compiled):
    return lambda engine, query, *case: compiled(engine.answer, query)(*in_one_shape(*case))


def random_scores(rng, longest, scale=1.0):
    scores = scale * rng.normal(size=(rng.integers(longest + 1), UNITS))
    return np.where(rng.random(scores.shape) < 0.1, -np.inf, scores).astype(np.float32)


def tiny_cases(random_graph, seed):
    rng = np.random.default_rng(seed)
    graphs = [random_graph(rng, rng.integers(1, 7), rng.integers(12)) for _ in range(4)]
    return graphs, [random_scores(rng, 4, scale) for scale in (1, 1, 1, 30)]


@engines
@given(seed=seeds)
def test_the_best_path_is_the_best_of_all_paths(ask, engine, random_graph, all_paths, seed):
    graphs, scores = tiny_cases(random_graph, seed)
    answer = ask(engine, Query.BEST_PATH, graphs, scores)
    for graph, rows, total, path in zip(graphs, scores, answer.total, answer.path, strict=True):
        paths = list(all_paths(graph, rows))
        best = max((score for score, _, _ in paths), default=-np.inf)
        assert_allclose(total, best, atol=1e-4)
        winners = [
            [state for state in states if graph.units[state] >= 0]
            for score, states, _ in paths
            if score > best - 1e-4
        ]
        assert any(list(path) == won + [-1] * (FRAMES - len(won)) for won in winners or [[]])


@engines
@given(seed=seeds)
def test_totals_and_counts_are_sums_over_all_paths(ask, engine, random_graph, all_paths, seed):
    graphs, scores = tiny_cases(random_graph, seed)
    answer = ask(engine, Query.WHOLE_GRADIENT, graphs, scores)
    answer = answer._replace(states=ask(engine, Query.POSTERIORS, graphs, scores).states)
    for item, (graph, rows) in enumerate(zip(graphs, scores, strict=True)):
        found = jax.tree.map(lambda array, item=item: array[item], answer)
        paths = list(all_paths(graph, rows))
        total = np.logaddexp.reduce([score for score, _, _ in paths])
        expected = jax.tree.map(np.zeros_like, found)._replace(total=total)
        for score, states, arcs in paths:
            share = np.exp(score - total)
            emitting = [state for state in states if graph.units[state] >= 0]
            expected.states[range(len(rows)), emitting] += share
            expected.units[range(len(rows)), graph.units[emitting]] += share
            np.add.at(expected.weights, arcs, share)
            expected.initial[states[0]] += share
            expected.final[states[-1]] += share
        jax.tree.map(functools.partial(assert_allclose, atol=1e-4), found, expected)


@given(seed=seeds)
def test_the_engines_agree_on_graphs_of_many_blocks(ask, random_graph, seed):
    rng = np.random.default_rng(seed)
    graphs = [random_graph(rng, STATES, rng.integers(ARCS // 2, ARCS)) for _ in range(4)]
    scores = [random_scores(rng, FRAMES) for _ in graphs]
    for query in QUERIES:
        ours, theirs = ask(cpu, query, graphs, scores), ask(recursion, query, graphs, scores)
        ours, theirs = ours._replace(path=None), theirs._replace(path=None)  # Paths can tie.
        jax.tree.map(functools.partial(assert_allclose, atol=1e-4), ours, theirs)


@pytest.mark.parametrize("states", [1, 9, 24])
@pytest.mark.parametrize("query", [Query.BEST_PATH, Query.SCORE_GRADIENT])
def test_the_engines_agree_on_dense_models(compiled, query, states):
    rng = np.random.default_rng(states)
    scores = 3 * rng.normal(size=(11, FRAMES, states + 2)).astype(np.float32)
    scores[rng.random(scores.shape) < 0.01], scores[3, 1] = -np.inf, -np.inf
    lengths = np.array([5, 0, 1, FRAMES, FRAMES, *rng.integers(FRAMES, size=6)], np.int32)
    scores[np.arange(FRAMES) >= lengths[:, None]], scores[..., states:] = np.nan, np.nan
    for scale in 2, 50:
        initial, final, *matrix = scale * rng.normal(size=(states + 2, states))
        inputs = hmm.from_dense(matrix, initial=initial, final=final), scores, lengths
        expected = compiled(recursion.answer, query)(*inputs)
        direct = [cpu.best_paths(*inputs)] if query is Query.BEST_PATH else []
        for found in compiled(cpu.answer, query)(*inputs), *direct:
            jax.tree.map(functools.partial(assert_allclose, rtol=1e-5, atol=1e-4), found, expected)


@engines
def test_a_tie_gives_one_whole_path(ask, engine):
    graphs, scores = [hmm.chain([0, 1, 2])] * 4, [np.zeros((9, UNITS))] * 4
    for path in ask(engine, Query.BEST_PATH, graphs, scores).path[:, :9]:
        assert (path[0], path[-1]) == (0, 2)
        assert set(np.diff(path)) == {0, 1}


@engines
@pytest.mark.parametrize("query", QUERIES)
def test_nan_or_a_missing_unit_spoils_only_its_own_item(ask, engine, query):
    graph, scores = hmm.chain([0, 1]), np.zeros((4, 3, UNITS))
    scores[1, 2, 1] = np.nan
    scores[3, 1, 2] = np.nan  # No state reads this one.
    answer = ask(engine, query, [graph, graph, hmm.chain([0, UNITS]), graph], scores)
    assert_array_equal(np.isnan(answer.total), [False, True, True, False])
    jax.tree.map(lambda array: assert_array_equal(array[0], array[3]), answer)


@pytest.mark.parametrize("query", QUERIES)
def test_checkpoints_and_threads_change_nothing(ask, query, random_graph, monkeypatch):
    rng = np.random.default_rng(0)
    graphs = [random_graph(rng, STATES, ARCS) for _ in range(4)]
    scores = [rng.normal(size=(length, UNITS)) for length in (FRAMES, 24, 15, 1)]
    plain = ask(cpu, query, graphs, scores)
    assert np.isfinite(plain.total).all()
    monkeypatch.setattr(cpu, "_ROW_BUDGET", 0)
    monkeypatch.setattr(cpu, "_WORK_FOR_A_THREAD", 1)
    jax.tree.map(assert_array_equal, ask(cpu, query, graphs, scores), plain)


@pytest.mark.parametrize("query", [Query.BEST_PATH, Query.SCORE_GRADIENT])
def test_the_engines_agree_over_checkpoints_and_a_hub(compiled, query, monkeypatch):
    """A state with 100 arcs takes several tables, and 300 peaked frames take many spans."""
    monkeypatch.setattr(recursion, "_ROW_BUDGET", 0)
    rng, states, hub = np.random.default_rng(0), np.arange(100), np.zeros(100, int)
    arcs = np.r_[states, hub, states], np.r_[hub, states, np.roll(states, 1)], rng.normal(size=300)
    graph = hmm.from_arcs(states, *arcs, initial=rng.normal(size=100), final=rng.normal(size=100))
    scores = 30 * rng.normal(size=(4, 300, 100)).astype(np.float32) - 1000
    inputs = graph, scores, np.array([300, 161, 8, 0], np.int32)
    ours, theirs = (compiled(engine.answer, query)(*inputs) for engine in (cpu, recursion))
    jax.tree.map(functools.partial(assert_allclose, rtol=1e-6, atol=2e-4), ours, theirs)


def test_more_arcs_than_the_structure_allows_give_nan(compiled):
    graph = hmm.from_dense(np.zeros((5, 5)))._replace(structure=Structure(fan=4))
    inputs = graph, np.zeros((1, 2, 5), np.float32), np.array([2], np.int32)
    assert np.isnan(compiled(recursion.answer, Query.TOTAL)(*inputs).total).all()


@given(seed=seeds, ties=st.booleans())
def test_numpy_and_numba_find_the_same_path_bit_for_bit(random_graph, seed, ties):
    rng = np.random.default_rng(seed)
    graphs = [random_graph(rng, STATES, rng.integers(ARCS)) for _ in range(4)]
    graphs, scores, lengths = in_one_shape(graphs, [random_scores(rng, FRAMES) for _ in graphs])
    scores[0, 3, 0], graphs.weights[1, 0] = rng.choice([0, 0, np.nan, np.inf], 2)
    if ties:
        rounded = {name: getattr(graphs, name).round() for name in ("weights", "initial", "final")}
        graphs, scores = graphs._replace(**rounded), scores.round()
    answers = []
    for most in np.inf, 0:
        with mock.patch.multiple(cpu, _SHORT_WORK=most, _KERNELS=""):
            answers.append(cpu.best_paths(graphs, scores, lengths))
    jax.tree.map(assert_array_equal, *answers)


def test_the_recursion_keeps_far_less_than_frames_by_states():
    states, frames = 30_000, 70_000
    graph = hmm.chain(np.arange(states) % UNITS)
    scores = jax.ShapeDtypeStruct((1, frames, UNITS), np.float32)
    solve = jax.jit(functools.partial(recursion.answer, Query.SCORE_GRADIENT))
    lowered = solve.lower(graph, scores, np.array([frames]))
    assert lowered.compile().memory_analysis().temp_size_in_bytes < 4 * states * frames / 50
