from itertools import product

import jax
import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp

from jaxnn import nn
from jaxnn.acoustic import Framing, Hybrid
from jaxnn.acoustic.hybrid import _principal_axes, build_network
from jaxnn.acoustic.mmi import Denominator

PRIORS = np.log(np.float32([0.1, 0.2, 0.3, 0.4]))


def frames(count):
    return np.random.default_rng(count).normal(size=(count, 5)).astype(np.float32)


@pytest.fixture(scope="module", params=["built in", "a user's"])
def hybrid(request):
    layout = {"kind": "tdnn", "sizes": [15, 8, 4], "dilations": [2]}
    network, known = build_network(layout), layout if request.param == "built in" else None
    return Hybrid(network.init(jax.random.key(0)), PRIORS, network, Framing(1, 3, 2), known)


@pytest.mark.parametrize("takes_lengths", [False, True])
def test_a_network_of_unbounded_reach_sees_one_utterance_at_a_time(takes_lengths):
    def apply(params, inputs):
        """Each output depends on the whole sequence, and on its own position."""
        values = inputs.zeroed() if takes_lengths else inputs
        count = inputs.lengths[:, None, None] if takes_lengths else values.shape[1]
        return (values.cumsum(axis=1) / count + values.sum(axis=1, keepdims=True) / count)[..., :4]

    network = nn.Network(lambda key: (), apply, takes_lengths=takes_lengths)
    hybrid, rows = Hybrid((), PRIORS, network, Framing(0, 1, 0)), frames(50)
    (alone,) = hybrid.scores([rows])
    np.testing.assert_array_equal(list(hybrid.scores([frames(300), rows, frames(9)]))[1], alone)
    np.testing.assert_allclose(hybrid.log_posteriors(rows), alone + PRIORS, atol=1e-5)
    if takes_lengths:
        expected = log_softmax((rows.cumsum(axis=0) / 50 + rows.mean(axis=0))[:, :4], axis=1)
        np.testing.assert_allclose(alone + PRIORS, expected, atol=1e-5)


def test_a_frame_is_scored_from_the_windows_round_it(hybrid):
    rows = frames(800)
    (scores,) = hybrid.scores([rows])
    for frame in 0, 1, 400, 767, 768, 799:
        centres = frame + 3 * np.arange(-2, 3)
        inputs = rows[np.clip(centres[:, None] + [-1, 0, 1], 0, 799)].reshape(1, 5, 15)
        expected = log_softmax(hybrid.network.apply(hybrid.params, inputs)[0, 0]) - PRIORS
        np.testing.assert_allclose(scores[frame], expected, atol=1e-4)


def test_neighbours_vmap_and_the_coarse_rate_agree(hybrid):
    (alone,) = hybrid.scores([frames(50)])
    np.testing.assert_allclose(
        list(hybrid.scores([frames(1), frames(50), frames(9)]))[1], alone, atol=1e-4
    )
    np.testing.assert_allclose(
        next(hybrid.scores([frames(50)], coarse=True)), alone[1::3], atol=1e-4
    )
    batched = jax.jit(jax.vmap(hybrid.log_posteriors))(np.stack([frames(50)] * 2))
    np.testing.assert_allclose(batched[1], alone + PRIORS, atol=1e-4)


@pytest.mark.parametrize("kind", ["tandem", "bottleneck"])
def test_neural_features_are_decorrelated(hybrid, kind):
    (rows,) = hybrid.with_projections([frames(900)]).features([frames(900)], kind)
    np.testing.assert_allclose(np.cov(rows.T), np.eye(rows.shape[1]), atol=0.02)


def test_the_leading_axes_of_many_units_are_the_exact_ones():
    random = np.random.default_rng(0)
    rows = random.normal(size=(2000, 600)) * 0.9 ** np.arange(600)
    variances, axes = _principal_axes(rows)
    exact, directions = np.linalg.eigh(rows.T @ rows / len(rows))
    np.testing.assert_allclose(variances[-40:], exact[-40:], rtol=1e-4)
    np.testing.assert_allclose(abs(np.sum(axes[:, -40:] * directions[:, -40:], 0)), 1, atol=1e-4)


def test_the_mmi_loss_equals_a_sum_over_all_sequences():
    random = np.random.default_rng(0)
    denominator = Denominator.fit([np.array([0, 0, 1, 2, 2, 3, 0, 1, 1])], PRIORS, stride=1)
    sources, targets, shares, back_offs, priors = denominator.bigram
    moves = np.outer(back_offs, priors)
    moves[sources, targets] += shares
    np.testing.assert_allclose(moves.sum(axis=1), 1, atol=1e-5)

    logits = random.normal(size=(1, 3, 4)).astype(np.float32)
    scores = 0.5 * (log_softmax(logits[0], axis=1) - PRIORS)
    paths = [
        PRIORS[a] + np.log(moves[a, b] * moves[b, c]) + scores[range(3), [a, b, c]].sum()
        for a, b, c in product(range(4), repeat=3)
    ]
    expected = logsumexp(paths) - scores[range(3), [0, 3, 1]].sum()
    np.testing.assert_allclose(
        denominator.loss(logits, np.array([[0, 3, 1]])), [expected], atol=1e-4
    )
