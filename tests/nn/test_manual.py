"""Autodiff, the chain rule by hand and finite differences must all agree, in float64."""

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from jaxnn import nn
from jaxnn.nn import manual

RNG = np.random.default_rng(0)
INPUTS, CLASSES = RNG.standard_normal((11, 3)), RNG.integers(3, size=11)
SOFT = RNG.dirichlet(np.ones(3), 11)
LOSSES = [
    (nn.cross_entropy, manual.cross_entropy, CLASSES),
    (nn.cross_entropy, manual.cross_entropy, SOFT),
    (nn.squared_error, manual.squared_error, SOFT),
]


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64():
        yield


def random_layers():
    draw = np.random.default_rng(1).standard_normal
    shapes = [(3, 5), (5, 4), (4, 2), (2, 3)]
    return [{"weights": 0.7 * draw(shape), "bias": draw(shape[1])} for shape in shapes]


def flat(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def finite_differences(function, params, step=1e-6):
    slopes = []
    for leaf in jax.tree.leaves(params):
        for index in np.ndindex(leaf.shape):
            original, values = leaf[index], []
            for moved in original + step, original - step:
                leaf[index] = moved
                values.append(function(params))
            leaf[index] = original
            slopes.append((values[0] - values[1]) / (2 * step))
    return slopes


@pytest.mark.parametrize("name", nn.ACTIVATIONS)
def test_three_gradients_agree_for_every_loss(name):
    network = nn.mlp([3, 5, 4, 3], activation=name, output_activation=name, bottleneck=2)
    params, activations = random_layers(), [name, name, "linear", name]

    def mean_loss(params, loss, targets):
        return loss(network.apply(params, INPUTS), targets).mean()

    automatic = jax.jit(lambda p: [jax.value_and_grad(mean_loss)(p, f, y) for f, _, y in LOSSES])
    for (_, loss, targets), expected in zip(LOSSES, automatic(params), strict=True):

        def by_hand(params, loss=loss, targets=targets):
            return manual.value_and_gradient(params, activations, INPUTS, targets, loss)

        assert_allclose(flat(by_hand(params)), flat(expected), atol=1e-12)
        slopes = finite_differences(lambda params: by_hand(params)[0], params)
        assert_allclose(slopes, flat(expected[1]), atol=1e-7)


@pytest.mark.parametrize(
    ("name", "batch_size", "losses"),
    [("sigmoid", 1, LOSSES[0]), ("relu", 4, LOSSES[1]), ("tanh", 11, LOSSES[2])],
)
def test_training_runs_agree_step_for_step(name, batch_size, losses):
    loss, manual_loss, targets = losses
    network = nn.mlp([3, 5, 4, 3], activation=name, bottleneck=2)
    options, seen = {"batch_size": batch_size, "seed": 3}, []
    result = nn.train(
        network,
        random_layers(),
        (INPUTS, targets),
        optimizer=optax.sgd(0.05),
        loss=loss,
        epochs=6,
        on_epoch=lambda so_far: seen.append(so_far.params),
        **options,
    )
    for epochs, params in enumerate(seen, 1):
        layers, history = manual.train(
            random_layers(),
            [name, name, "linear", "linear"],
            INPUTS,
            targets,
            learning_rate=0.05,
            loss=manual_loss,
            epochs=epochs,
            **options,
        )
        assert_allclose(flat(params), flat(layers), atol=1e-11)
    assert_allclose([record["loss"] for record in result.history], history, atol=1e-11)


@pytest.mark.parametrize("name", nn.ACTIVATIONS)
def test_float32_stays_float32(name):
    params = jax.tree.map(np.float32, random_layers())
    trace = manual.forward(params, [name] * 4, INPUTS.astype(np.float32))
    assert {array.dtype for pair in trace for array in pair} == {np.dtype(np.float32)}
