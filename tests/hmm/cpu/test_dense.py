"""Fully connected models, which have a kernel of their own."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from jaxnn import hmm
from jaxnn.hmm import cpu
from jaxnn.hmm.cpu import dense
from jaxnn.hmm.query import Query

FRAMES, UNITS = 20, 11


def random_case(rng, states, scale):
    """Arcs as far apart as is allowed, ends that are impossible or nearly so, and shared units."""
    initial, final = np.where(
        rng.random((2, states)) < 0.3, -np.inf, scale * rng.normal(size=(2, states))
    )
    transitions = rng.choice([3.0, -14.9], (states, states), p=[0.1, 0.9])
    graph = hmm.from_dense(transitions, initial=initial, final=final)
    scores = scale * rng.normal(size=(4, FRAMES, UNITS)).astype(np.float32)
    scores[rng.random(scores.shape) < 0.1] = -np.inf
    return graph._replace(units=rng.integers(UNITS, size=states, dtype=np.int32)), scores


@given(st.integers(0, 2**32), st.sampled_from([12, 40]), st.sampled_from([1, 20, 300]))
def test_agrees_with_logs_in_float64(compiled, forward_backward, seed, states, scale):
    graph, scores = random_case(np.random.default_rng(seed), states, scale)
    lengths = np.array([FRAMES, 7, 2, 1], np.int32)
    with mock.patch.object(dense, "solve_items", wraps=dense.solve_items) as kernel:
        by_state, by_unit, alone = (
            compiled(cpu.answer, query)(graph, scores, lengths)
            for query in (Query.POSTERIORS, Query.SCORE_GRADIENT, Query.TOTAL)
        )
    assert kernel.call_count == 3
    model = graph.weights.reshape(states, states).astype(float), graph.initial, graph.final
    for item, length in enumerate(lengths):
        with np.errstate(invalid="ignore"):
            shares, total = forward_backward(
                *model, scores[item, :length, graph.units].T.astype(float)
            )
        shares = np.pad(np.nan_to_num(shares), [(0, FRAMES - length), (0, 0)])
        assert_allclose([by_state.total[item], alone.total[item]], total, rtol=1e-5, atol=1e-4)
        assert_allclose(by_state.states[item], shares, atol=2e-4)
        assert_allclose(by_unit.units[item], shares @ np.eye(UNITS)[graph.units], atol=2e-4)


def test_odd_items_are_kept_apart(compiled):
    graph, scores = random_case(np.random.default_rng(0), 12, 1)
    solve = compiled(cpu.answer, Query.POSTERIORS)
    scores[0, 5], scores[1, 7, graph.units[0]], scores[2, 9:] = -np.inf, np.nan, np.nan
    found = solve(graph, scores, np.array([20, 20, 9, 0], np.int32))
    assert_array_equal(found.total[[0, 1, 3]], [-np.inf, np.nan, -np.inf])
    assert not found.states[[0, 1, 3]].any()
    assert_allclose(found.states[2].sum(), 9, rtol=1e-5)
    assert np.isnan(solve(graph, scores, np.array([-1, 21, 9, 9], np.int32)).total[:2]).all()


@pytest.mark.parametrize(
    ("field", "value"),
    [("weights", -np.inf), ("weights", -16), ("targets", 1), ("targets", 99), ("units", -1)],
)
def test_any_other_graph_is_left_to_the_sparse_kernel(field, value):
    graph, _ = random_case(np.random.default_rng(0), 12, 1)
    arrays = tuple(np.array(array) for array in graph.arrays)
    assert len(dense.matrices_of(arrays, UNITS)[0]) == 2
    arrays[graph._fields.index(field)][0] = value
    assert len(dense.matrices_of(arrays, UNITS)[0]) == 0
