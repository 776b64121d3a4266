"""Both engines against enumeration on tiny graphs, and against each other on larger ones."""

import functools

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


@functools.cache
def compiled(engine):
    return jax.jit(engine.answer, static_argnums=0)


def ask(engine, query, graphs, scores):
    """Always in one shape, so that each query compiles once. The padding is NaN."""
    padded = np.full((len(scores), FRAMES, UNITS), np.nan, np.float32)
    for item, rows in enumerate(scores):
        padded[item, : len(rows)] = rows
    batch = hmm.stack(graphs, states=STATES, arcs=ARCS)._replace(structure=Structure(depth=3))
    lengths = np.array([len(rows) for rows in scores], np.int32)
    return jax.tree.map(np.asarray, compiled(engine)(query, batch, padded, lengths))


def random_scores(rng, longest, scale=1.0):
    scores = scale * rng.normal(size=(rng.integers(longest + 1), UNITS))
    return np.where(rng.random(scores.shape) < 0.1, -np.inf, scores).astype(np.float32)


def tiny_cases(random_graph, seed):
    rng = np.random.default_rng(seed)
    graphs = [random_graph(rng, rng.integers(1, 7), rng.integers(12)) for _ in range(4)]
    return graphs, [random_scores(rng, 4, scale) for scale in (1, 1, 1, 30)]


@engines
@given(seed=seeds)
def test_the_best_path_is_the_best_of_all_paths(engine, random_graph, all_paths, seed):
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
def test_totals_and_counts_are_sums_over_all_paths(engine, random_graph, all_paths, seed):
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
def test_the_engines_agree_on_graphs_of_many_blocks(random_graph, seed):
    rng = np.random.default_rng(seed)
    graphs = [random_graph(rng, STATES, rng.integers(ARCS // 2, ARCS)) for _ in range(4)]
    scores = [random_scores(rng, FRAMES) for _ in graphs]
    for query in QUERIES:
        ours, theirs = ask(cpu, query, graphs, scores), ask(recursion, query, graphs, scores)
        ours, theirs = ours._replace(path=None), theirs._replace(path=None)  # Paths can tie.
        jax.tree.map(functools.partial(assert_allclose, atol=1e-4), ours, theirs)


@pytest.mark.parametrize("states", [1, 5, 8, 9, 24])
@pytest.mark.parametrize("query", [Query.BEST_PATH, Query.SCORE_GRADIENT])
def test_the_engines_agree_on_dense_models(query, states):
    """Small calls run no Python, unless the transitions are too far apart for matrix products."""
    rng = np.random.default_rng(states)
    scores = 3 * rng.normal(size=(11, FRAMES, states + 2)).astype(np.float32)
    scores[rng.random(scores.shape) < 0.01], scores[3, 1] = -np.inf, -np.inf
    lengths = np.array([5, 0, 1, FRAMES, FRAMES, *rng.integers(FRAMES, size=6)], np.int32)
    scores[np.arange(FRAMES) >= lengths[:, None]], scores[..., states:] = np.nan, np.nan
    for scale in 2, 50:
        initial, final, *matrix = scale * rng.normal(size=(states + 2, states))
        inputs = query, hmm.from_dense(matrix, initial=initial, final=final), scores, lengths
        expected = compiled(recursion)(*inputs)
        for found in compiled(cpu)(*inputs), cpu.answer_now(*inputs):
            jax.tree.map(functools.partial(assert_allclose, rtol=1e-5, atol=1e-4), found, expected)


@engines
def test_a_tie_gives_one_whole_path(engine):
    graphs, scores = [hmm.chain([0, 1, 2])] * 4, [np.zeros((9, UNITS))] * 4
    for path in ask(engine, Query.BEST_PATH, graphs, scores).path[:, :9]:
        assert (path[0], path[-1]) == (0, 2)
        assert set(np.diff(path)) == {0, 1}


@engines
@pytest.mark.parametrize("query", QUERIES)
def test_nan_or_a_missing_unit_spoils_only_its_own_item(engine, query):
    graph, scores = hmm.chain([0, 1]), np.zeros((4, 3, UNITS))
    scores[1, 2, 1] = np.nan
    scores[3, 1, 2] = np.nan  # No state reads this one.
    answer = ask(engine, query, [graph, graph, hmm.chain([0, UNITS]), graph], scores)
    assert_array_equal(np.isnan(answer.total), [False, True, True, False])
    jax.tree.map(lambda array: assert_array_equal(array[0], array[3]), answer)


@pytest.mark.parametrize("query", QUERIES)
def test_checkpoints_and_threads_change_nothing(query, random_graph, monkeypatch):
    rng = np.random.default_rng(0)
    graphs = [random_graph(rng, STATES, ARCS) for _ in range(4)]
    scores = [rng.normal(size=(length, UNITS)) for length in (FRAMES, 24, 15, 1)]
    plain = ask(cpu, query, graphs, scores)
    assert np.isfinite(plain.total).all()
    monkeypatch.setattr(cpu, "_ROW_BUDGET", 0)
    monkeypatch.setattr(cpu, "_WORK_FOR_A_THREAD", 1)
    jax.tree.map(assert_array_equal, ask(cpu, query, graphs, scores), plain)


def test_the_recursion_keeps_far_less_than_frames_by_states():
    states, frames = 30_000, 70_000
    graph = hmm.chain(np.arange(states) % UNITS)
    scores = jax.ShapeDtypeStruct((1, frames, UNITS), np.float32)
    lowered = compiled(recursion).lower(Query.SCORE_GRADIENT, graph, scores, np.array([frames]))
    assert lowered.compile().memory_analysis().temp_size_in_bytes < 4 * states * frames / 50
