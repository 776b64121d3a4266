import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from jaxnn import hmm
from jaxnn.errors import InputError


@given(seed=st.integers(0, 2**32))
def test_a_round_trip_keeps_every_path(random_graph, all_paths, seed):
    rng = np.random.default_rng(seed)
    graph, scores = random_graph(rng, 5, 10), rng.normal(size=(3, 3))
    again = hmm.from_openfst(hmm.to_openfst(graph))
    before, after = (sorted(path[0] for path in all_paths(g, scores)) for g in (graph, again))
    assert_allclose(after, before, atol=1e-6)


def test_openfst_finds_the_same_best_path(random_graph):
    kaldifst = pytest.importorskip("kaldifst")
    rng = np.random.default_rng(1)
    graph, scores = random_graph(rng, 12, 50), rng.normal(size=(6, 3))
    sausage = [f"{t} {t + 1} {u + 1} {u + 1} {-scores[t, u]}" for t, u in np.ndindex(6, 3)]
    fst = kaldifst.compile(hmm.to_openfst(graph))
    kaldifst.arcsort(fst, sort_type="ilabel")
    best = kaldifst.shortest_path(
        kaldifst.compose(kaldifst.compile("\n".join([*sausage, "6"])), fst)
    )
    _, labels, _, cost = kaldifst.get_linear_symbol_sequence(best)
    for ours in graph, hmm.from_openfst(str(fst)):
        path = hmm.viterbi(ours, scores[None])
        assert_allclose(path.score, -cost.value, atol=1e-4)
        assert list(ours.units[np.asarray(path.states)[0]] + 1) == labels


def test_a_state_that_many_labels_enter_does_not_multiply_its_arcs(all_paths):
    text = "".join(f"7\t7\t{label}\t{label / 10}\r\n" for label in range(1, 21)) + "\n7 0.5\n"
    graph = hmm.from_openfst(text, acceptor=True)
    assert len(graph.weights) < 50
    expected = [-(a + b) / 10 - 0.5 for a in range(1, 21) for b in range(1, 21)]
    found = [score for score, _, _ in all_paths(graph, np.zeros((2, 20)))]
    assert_allclose(sorted(found), sorted(expected), atol=1e-6)


@pytest.mark.parametrize("line", ["0 1 a a", "0 1 2", "0 -1 2 2", "0 1 2 2 nan", "0 1 2 2 0 0"])
def test_a_bad_line_is_named(line):
    with pytest.raises(InputError, match=f"line 2 is '{line}'"):
        hmm.from_openfst(f"0 1 1 1 Infinity\n{line}\n1")


def test_a_drawing_leaves_out_padding_and_escapes_names():
    graphs = hmm.stack([hmm.chain([1, 0], advance=-2)])
    drawing = hmm.to_graphviz(graphs.item(0), ['"', "r\\"])
    assert drawing.splitlines()[2:-1] == [
        r'  0 [label="0: r\\" style="bold" peripheries=1]',
        r'  1 [label="1: \"\nend -2" style="solid" peripheries=2]',
        "  0 -> 0",
        "  1 -> 1",
        '  0 -> 1 [label="-2"]',
    ]
    with pytest.raises(InputError, match="a batch of graphs"):
        hmm.to_graphviz(graphs)
    with pytest.raises(InputError, match="1 names"):
        hmm.to_graphviz(graphs.item(0), ["a"])
