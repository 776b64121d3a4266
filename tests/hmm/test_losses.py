import functools
import itertools

import jax
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from jaxnn import hmm
from jaxnn.errors import InputError

NUM_FRAMES, NUM_LABELS = np.array([30, 17, 9, 1]), np.array([6, 4, 0, 1])
vocabularies = pytest.mark.parametrize(("classes", "blank"), [(4, 0), (40, 39)])


def with_gradient(loss):
    def both(logits, *rest, **options):
        values, pull_back = jax.vjp(lambda logits: loss(logits, *rest, **options), logits)
        return values, pull_back(np.ones(len(logits), np.float32))[0]

    return both


ctc = jax.jit(with_gradient(hmm.ctc_loss), static_argnames="blank")
# A GPU adds up the shares of a class in no fixed order.
assert_same = functools.partial(
    assert_allclose, rtol=0, atol=1e-6 * (jax.default_backend() != "cpu")
)


def batch(classes=4, blank=0, seed=0):
    rng = np.random.default_rng(seed)
    logits = 2 * rng.normal(size=(4, 30, classes)).astype(np.float32)
    return logits, (blank + rng.integers(1, 4, size=(4, 6))) % classes


def padding(lengths, size):
    return np.arange(size) >= lengths[:, None]


@vocabularies
def test_ctc_agrees_with_optax(classes, blank):
    logits, labels = batch(classes, blank)
    peer = jax.jit(with_gradient(optax.ctc_loss), static_argnames="blank_id")
    masks = 1.0 * padding(NUM_FRAMES, 30), 1.0 * padding(NUM_LABELS, 6)
    expected = peer(logits, masks[0], labels, masks[1], blank_id=blank)
    found = ctc(logits, NUM_FRAMES, labels, NUM_LABELS, blank=blank)
    assert_allclose(found[0], expected[0], rtol=1e-5)
    assert_allclose(found[1], expected[1], atol=1e-4)


def torch_ctc(logits, num_frames, labels, num_labels, blank=0):
    torch = pytest.importorskip("torch")
    logits = torch.tensor(logits, dtype=torch.float64, requires_grad=True)
    integers = map(torch.tensor, (labels, num_frames, num_labels))
    losses = torch.nn.functional.ctc_loss(
        logits.log_softmax(2).transpose(0, 1), *integers, blank=blank, reduction="none"
    )
    losses.sum().backward()
    return losses.detach().numpy(), logits.grad.numpy()


@vocabularies
def test_ctc_agrees_with_pytorch(classes, blank):
    logits, labels = batch(classes, blank, seed=1)
    expected = torch_ctc(logits, NUM_FRAMES, labels, NUM_LABELS, blank)
    found = ctc(logits, NUM_FRAMES, labels, NUM_LABELS, blank=blank)
    assert_allclose(found[0], expected[0], rtol=1e-6)
    assert_allclose(found[1], expected[1], atol=1e-5)


def test_ctc_stays_right_on_peaked_logits_over_thousands_of_frames():
    rng = np.random.default_rng(0)
    logits = 40 * rng.normal(size=(1, 4000, 20)).astype(np.float32)
    inputs = logits, np.array([4000]), rng.integers(1, 20, size=(1, 300)), np.array([300])
    found, expected = ctc(*inputs), torch_ctc(*inputs)
    assert_allclose(found[0], expected[0], rtol=1e-6)
    assert_allclose(found[1], expected[1], atol=5e-3)


@vocabularies
def test_padding_changes_nothing(classes, blank):
    logits, labels = batch(classes, blank)
    expected = ctc(logits, NUM_FRAMES, labels, NUM_LABELS, blank=blank)
    logits[padding(NUM_FRAMES, 30)], labels[padding(NUM_LABELS, 6)] = np.nan, -100
    found = ctc(logits, NUM_FRAMES, labels, NUM_LABELS, blank=blank)
    jax.tree.map(assert_same, found, expected)


def test_impossible_items_cost_infinity_and_touch_nothing_else():
    logits, labels = batch()
    expected = jax.device_get(ctc(logits, NUM_FRAMES, labels, NUM_LABELS, blank=0))
    labels[3, :2], logits[1, 5] = 1, -np.inf
    losses, gradient = jax.device_get(
        ctc(logits, np.array([30, 17, 9, 2]), labels, np.array([6, 4, 0, 2]), blank=0)
    )
    assert_array_equal(losses[1::2], np.inf)
    assert not gradient[1::2].any()
    assert_array_equal(losses[::2], expected[0][::2])
    assert_same(gradient[::2], expected[1][::2])


@given(seed=st.integers(0, 2**32), floor=st.sampled_from([-16.0, -20.0, -1e30, -np.inf]))
def test_a_certain_answer_costs_nothing_and_never_less(seed, floor):
    rng = np.random.default_rng(seed)
    logits, labels = np.full((4, 30, 4), floor, np.float32), np.ones((4, 6), int)
    logits[:, :, 0] = logits[:, 1:, 1] = rng.normal(size=(4, 1))
    logits[:, 0, 0], logits[:, 0, 1], logits[:, 2:, 1] = floor, 0, floor
    losses, gradient = jax.device_get(ctc(logits, NUM_FRAMES, labels, np.ones(4, int), blank=0))
    assert ((losses >= 0) & (losses < 1e-3)).all()
    assert np.abs(gradient).max() < 1e-3


@pytest.mark.parametrize("classes", [3, 9])
def test_ctc_alignment_is_the_best_way_to_say_the_labels(classes):
    logits = np.random.default_rng(0).normal(size=(4, 5, classes)).astype(np.float32)
    said, lengths = [[1, 1], [2, 1], [2], [1, 1]], [5, 4, 5, 2]
    found = jax.device_get(
        hmm.ctc_align(logits, lengths, [[1, 1], [2, 1], [2, 0], [1, 1]], [2, 2, 1, 2])
    )
    for item in range(3):
        scores = logits[item] - np.logaddexp.reduce(logits[item], axis=1, keepdims=True)
        length = lengths[item]
        score, best = max(
            (scores[range(length), path].sum(), path)
            for path in itertools.product(range(3), repeat=length)
            if [label for label, _ in itertools.groupby(path) if label] == said[item]
        )
        assert_allclose(found.score[item], score, rtol=1e-5)
        rebuilt = np.where(np.arange(5) < length, 0, -1)
        for label, start, end in zip(
            said[item], found.starts[item], found.ends[item], strict=False
        ):
            rebuilt[start:end] = label
        assert list(found.classes[item]) == list(rebuilt) == [*best] + [-1] * (5 - length)
    assert found.starts[2, 1] == found.ends[2, 1] == -1
    assert found.score[3] == -np.inf
    assert {*found.classes[3], *found.starts[3], *found.ends[3]} == {-1}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": [[1, 4]]}, r"labels\[0, 1\] is 4, but must be from 0 to 3"),
        ({"labels": [[0, 1]]}, r"labels\[0, 0\] is 0.* not the blank"),
        ({"labels": [[1, 2]] * 2}, r"labels has shape \(2, 2\) and logits has shape \(1, 5, 4\)"),
        ({"num_labels": [3]}, r"num_labels\[0\] is 3"),
        ({"num_frames": [6]}, r"num_frames\[0\] is 6"),
        ({"blank": -1}, "blank is -1"),
    ],
)
def test_bad_ctc_input_is_named(change, message):
    good = {"num_frames": [5], "labels": [[1, 2]], "num_labels": [2]}
    with pytest.raises(InputError, match=message):
        hmm.ctc_loss(np.zeros((1, 5, 4)), **good | change)


@vocabularies
def test_under_jit_bad_labels_give_nan(classes, blank):
    logits, labels = batch(classes, blank)
    labels[0, 0], labels[1, 0] = blank, classes
    losses, _ = ctc(logits, NUM_FRAMES, labels, np.array([6, 4, 7, 1]), blank=blank)
    assert_array_equal(np.isnan(losses), [True, True, True, False])


def test_mmi_is_ctc_when_the_denominator_allows_anything():
    logits, labels = batch()
    num_frames = np.array([30, 17, 9, 0])  # The last item is impossible in both graphs.
    graphs = hmm.ctc_graph(labels, NUM_LABELS), hmm.from_dense(np.zeros((4, 4)))
    found = jax.jit(with_gradient(lambda scores: hmm.mmi_loss(*graphs, scores, num_frames)))(logits)
    expected = ctc(logits, num_frames, labels, NUM_LABELS, blank=0)
    assert_allclose(found[0], expected[0], rtol=1e-5)
    assert_allclose(found[1], expected[1], atol=1e-5)


def test_mmi_is_the_share_of_the_right_paths(all_paths):
    scores = np.random.default_rng(0).normal(size=(2, 4, 3)).astype(np.float32)
    denominator = hmm.from_dense(np.where(np.eye(3, k=2), -np.inf, -1.0), final=[-1] * 3)
    numerators = [hmm.chain(units, stay=-1, advance=-1) for units in ([2, 0], [0, 1, 2])]
    losses = hmm.mmi_loss(hmm.stack(numerators), denominator, scores)
    for loss, numerator, rows in zip(np.asarray(losses), numerators, scores, strict=True):
        part, whole = (
            sum(np.exp(score) for score, _, _ in all_paths(graph, rows))
            for graph in (numerator, denominator)
        )
        assert_allclose(loss, -np.log(part / whole), rtol=1e-5)
