import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxnn import hmm
from jaxnn.errors import InputError

GOOD = {
    "units": [0, -1, -1],
    "sources": [0, 1, 2],
    "targets": [1, 2, 0],
    "weights": [0, 0, 0],
    "initial": [0, 0, 0],
    "final": [0, 0, 0],
}


def test_a_graph_gives_back_its_arrays_in_numpy():
    graph = hmm.from_arcs(**GOOD)
    assert [array.tolist() for array in graph.arrays] == list(GOOD.values())
    assert {type(leaf) for leaf in jax.tree.leaves(graph)} == {np.ndarray}
    assert graph.structure.depth == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"targets": [1, 2, 1]}, "null states form a cycle"),
        ({"targets": [1, 1, 0]}, "null states form a cycle"),
        ({"targets": [1, 2, 3]}, r"targets\[2\] is 3, but must be from 0 to 2"),
        ({"sources": [0, -1, 2]}, r"sources\[1\] is -1"),
        ({"units": [0, -2, -1]}, r"units\[1\] is -2"),
        ({"units": [0.5, 1, 1]}, "units must be integers"),
        ({"weights": [0, np.nan, 0]}, "weights must be logs"),
        ({"final": [0, np.inf, 0]}, "final must be logs"),
        ({"final": [False, False, True]}, "final must be logs"),
        ({"weights": [0, 0]}, r"weights has shape \(2,\) and sources has shape \(3,\)"),
        ({"initial": 0}, r"initial must be \[states\]"),
        (dict.fromkeys(GOOD, ()), "at least one state"),
    ],
)
def test_a_bad_graph_is_named(change, message):
    with pytest.raises(InputError, match=message):
        hmm.from_arcs(**GOOD | change)


def test_a_corpus_of_sizes_makes_few_shapes():
    stacks = [hmm.stack([hmm.chain(np.arange(size))]) for size in range(50, 1000, 7)]
    assert len({(graph.units.shape, graph.weights.shape) for graph in stacks}) == 5


def test_padding_changes_nothing(random_graph):
    rng = np.random.default_rng(1)
    graph, scores = random_graph(rng, 20, 70), rng.normal(size=(1, 9, 3))
    alone = hmm.viterbi(graph, scores)
    assert np.isfinite(alone.score)
    stacked = hmm.stack([graph], states=21, arcs=200)
    assert (stacked.units.shape, stacked.weights.shape) == ((1, 21), (1, 200))
    jax.tree.map(assert_array_equal, hmm.viterbi(stacked, scores), alone)
    jax.tree.map(assert_array_equal, hmm.viterbi(stacked.item(0), scores), alone)


def test_gradients_pass_through_chain_and_stack():
    def total(stay):
        graphs = hmm.stack([hmm.chain(units, stay=stay) for units in ([0], [0, 0])])
        return hmm.log_total(graphs, np.zeros((2, 5, 1))).sum()

    assert_allclose(jax.jit(jax.grad(total))(-1.0), 4 + 3, rtol=1e-6)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: hmm.stack([]), "one or more graphs"),
        (lambda: hmm.stack([hmm.stack([hmm.chain([0])])]), "not stacked already"),
        (lambda: hmm.stack([hmm.chain([0, 1])], states=1), "too few"),
        (lambda: hmm.chain([0]).item(0), "not a batch"),
        (lambda: hmm.chain([0, 1], stay=[0, 0, 0]), "differ in states"),
        (lambda: hmm.chain([0, -1]), r"units\[1\] is -1"),
        (lambda: hmm.from_dense(np.zeros((2, 3))), "differ in states"),
    ],
)
def test_builders_name_what_is_wrong(build, message):
    with pytest.raises(InputError, match=message):
        build()
