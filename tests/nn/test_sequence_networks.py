import functools

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from jaxnn import nn
from jaxnn.errors import InputError

RNG, KEY = np.random.default_rng(0), jax.random.key(0)
CASES = [
    ("lstm", {"bidirectional": True}, {"strides": [2]}),
    ("lstm", {"bidirectional": False, "bottleneck": 2}, {"strides": [1, 3]}),
    ("conformer", {"kernel": 3}, {"strides": [1], "heads": 2}),
]


def random_params(network):
    shapes = jax.eval_shape(network.init, KEY)
    return jax.tree.map(lambda leaf: 0.5 * RNG.standard_normal(leaf.shape, np.float32), shapes)


@pytest.mark.parametrize(("name", "own", "shared"), CASES)
def test_a_padded_batch_has_pytorchs_values_and_gradients_for_each_sequence(name, own, shared):
    torch = pytest.importorskip("torch")
    from benchmarks import sequence_peers

    network = getattr(nn, name)([3, 8, 4], layers=1, **own, **shared)
    params, lengths = random_params(network), np.array([11, 4, 1])
    values = RNG.standard_normal((3, 13, 3), np.float32)
    values[~np.asarray(nn.Padded(values, lengths).mask())] = np.nan

    tensors = jax.tree.map(lambda leaf: torch.tensor(leaf, requires_grad=True), params)
    peer = functools.partial(getattr(sequence_peers, name), tensors, **shared)
    theirs = [
        peer(torch.tensor(row[None, :length]), torch.tensor([length]))[0]
        for row, length in zip(values, lengths, strict=True)
    ]
    sum(logits.sin().sum() for logits in theirs).backward()

    def loss(params):
        logits = network.apply(params, nn.Padded(values, lengths))
        real = nn.Padded(jax.numpy.sin(logits), np.array([len(each) for each in theirs]))
        return real.zeroed().sum(), logits

    gradient, ours = jax.device_get(jax.jit(jax.grad(loss, has_aux=True))(params))
    for mine, expected in zip(ours, theirs, strict=True):
        assert_allclose(mine[: len(expected)], expected.detach(), atol=1e-4)
    for mine, expected in zip(jax.tree.leaves(gradient), jax.tree.leaves(tensors), strict=True):
        assert_allclose(mine, expected.grad, atol=1e-4, rtol=1e-4)


def test_an_lstm_learns_to_carry_the_last_real_step_back_to_every_step():
    network, lengths = nn.lstm([1, 16, 2], layers=1, dropout=0.1), RNG.integers(2, 9, 128)
    values = RNG.choice([-1.0, 1.0], (128, 8, 1))
    classes = np.repeat(values[np.arange(128), lengths - 1] > 0, 8, axis=1).astype(int)
    data = nn.Padded(values, lengths), classes
    trained = nn.train(network, network.init(KEY), data, optimizer=optax.adam(0.02), epochs=30)
    assert trained.history[-1]["loss"] < 0.05


def test_mistakes_are_named():
    with pytest.raises(InputError, match="a width that 4 divides"):
        nn.conformer([3, 6, 2])
    with pytest.raises(InputError, match="layers and strides must be positive"):
        nn.lstm([3, 6, 2], strides=[0])
    network = nn.lstm([3, 6, 2], layers=1, strides=[2])
    params, values = random_params(network), np.zeros((2, 8, 3))
    with pytest.raises(InputError, match="takes lengths"):
        nn.posteriors(network, params, values)
    with pytest.raises(InputError, match="turns 8 steps into 4"):
        nn.evaluate(network, params, (nn.Padded(values, [8, 3]), np.zeros((2, 4), int)))
