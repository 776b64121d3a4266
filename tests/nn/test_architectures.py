import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxnn import nn
from jaxnn.errors import InputError
from jaxnn.nn.layers import drop

KEY = jax.random.key(0)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def tdnn_by_definition(params, dilations, sequence):
    def finish(layer, inputs):
        values = np.maximum(inputs @ layer["weights"] + layer["bias"], 0)
        return values / np.sqrt(np.mean(values**2) + 1e-6)

    steps = [finish(params[0], step) for step in sequence]
    for layer, d in zip(params[1:], dilations, strict=False):
        centres = range(d, len(steps) - d)
        new = [finish(layer, np.r_[steps[t - d], steps[t], steps[t + d]]) for t in centres]
        steps = np.array(new) + (steps[d:-d] if len(new[0]) == len(steps[0]) else 0)
    for layer in params[1 + len(dilations) :]:
        steps = steps @ layer["weights"] + layer["bias"]
    return steps


def test_tdnn_follows_its_definition_for_any_leading_axes():
    network = nn.tdnn([5, 8, 8, 6, 6, 4], dilations=[1, 3, 2], bottleneck=3)
    params = jax.tree.map(lambda leaf: np.asarray(leaf) + 0.1, network.init(KEY))
    inputs = noise(2, 3, 17, 5)
    expected = [[tdnn_by_definition(params, [1, 3, 2], one) for one in row] for row in inputs]
    assert_allclose(network.apply(params, inputs), expected, atol=1e-4)
    assert_allclose(network.apply(params, inputs[1, 2]), expected[1][2], atol=1e-4)
    shapes = [layer.shape for layer in network.hidden(params, inputs[0])]
    assert shapes == [(3, 17, 8), (3, 15, 8), (3, 9, 6), (3, 5, 6), (3, 5, 3)]


def test_a_large_tdnn_trains_the_function_that_it_applies():
    network = nn.tdnn([4, 128, 3], dilations=[2])
    params, inputs = network.init(KEY), noise(8, 41, 4)
    trained, _ = jax.jit(network.apply_training)(params, inputs, KEY)
    assert_allclose(trained, network.apply(params, inputs), atol=1e-4)


def test_the_bottleneck_is_linear_and_feeds_the_output():
    network = nn.mlp([5, 8, 4], bottleneck=3)
    params, inputs = jax.device_get(network.init(KEY)), noise(2, 7, 5)
    wide, narrow = map(np.asarray, network.hidden(params, inputs))
    assert_allclose(wide, np.maximum(inputs @ params[0]["weights"], 0), atol=1e-5)
    assert_allclose(narrow, wide @ params[1]["weights"], atol=1e-5)
    assert_allclose(network.apply(params, inputs), narrow @ params[2]["weights"], atol=1e-5)


@pytest.mark.parametrize("activation", ["relu", "tanh", lambda z: 5 * jnp.sin(z)])
def test_initial_weights_keep_the_scale_through_depth(activation):
    network = nn.mlp([128] * 9, activation=activation)
    assert 0.5 < np.std(network.apply(network.init(KEY), noise(64, 128))) < 2


def test_a_deep_tdnn_starts_with_moderate_logits():
    network = nn.tdnn([16, 64, 50], dilations=[1] * 6)
    assert 0.5 < np.std(network.apply(network.init(KEY), noise(4, 20, 16))) < 2


@pytest.mark.parametrize(
    "network", [nn.mlp([5, 16, 4], dropout=0.5), nn.tdnn([5, 16, 4], dilations=[1], dropout=0.5)]
)
def test_dropout_follows_the_key_and_only_in_training(network):
    params, inputs = network.init(KEY), noise(2, 6, 5)
    train = jax.jit(lambda seed: network.apply_training(params, inputs, jax.random.key(seed))[0])
    assert np.array_equal(train(1), train(1))
    assert not np.allclose(train(1), train(2))
    assert not np.allclose(train(1), network.apply(params, inputs))


def test_dropout_is_unbiased_and_independent():
    @jax.jit
    def draws(seed):
        return [drop(jnp.ones((400, 256)), 0.3, jax.random.key(seed), layer) for layer in (0, 1)]

    first, next_layer, next_key, _ = map(np.asarray, draws(0) + draws(1))
    assert_allclose([np.mean(first == 0), first.mean()], [0.3, 1], atol=0.01)
    neighbours = [np.roll(first, shift) for shift in (1, 2, 16, 256)]
    for other in next_layer, next_key, *neighbours:
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.015


def test_equal_arguments_give_the_same_network():
    assert nn.mlp([3, 4, 2]) == nn.mlp(
        np.array([3, 4, 2]), activation=nn.ACTIVATIONS["relu"], dropout=0
    )
    assert nn.tdnn([3, 4, 2], dilations=[1]) == nn.tdnn((3, 4, 4, 2), dilations=(1,))
    assert nn.mlp([3, 4, 2]) != nn.mlp([3, 4, 2], activation="tanh")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.mlp([3]), "at least the features and the classes"),
        (lambda: nn.mlp([3, 4, 2]).apply([{}], noise(3)), "2 layers, but its parameters 1"),
        (lambda: nn.mlp([3, 0, 2]), "positive integers"),
        (lambda: nn.mlp([3, 2], activation="rellu"), "unknown activation 'rellu'.*relu"),
        (lambda: nn.mlp([3, 2], dropout=1), "less than 1"),
        (lambda: nn.tdnn([3, 4, 4, 2], dilations=[1, 1]), "5 numbers"),
        (lambda: nn.tdnn([3, 4, 2], dilations=[0]), "dilations must be positive"),
        (lambda: nn.mlp([3, 2]).apply([{}], noise(3, 4)), r"\[..., 3\], not \[3, 4\]"),
        (
            lambda: nn.tdnn([3, 4, 2], dilations=[2]).apply([{}] * 3, noise(1, 4, 3)),
            "5 steps or more",
        ),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_importing_loads_neither_flax_nor_other_layers():
    code = "import sys, jaxnn.nn; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "flax" not in modules
    loaded = {name.split(".")[1] for name in modules if name.startswith("jaxnn.")}
    assert loaded == {"nn", "errors", "machine"}
