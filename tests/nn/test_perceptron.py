import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxnn import nn
from jaxnn.errors import InputError

CORNERS = [[0, 0], [0, 1], [1, 0], [1, 1]]


def plain_loop(inputs, targets, rate, threshold, max_epochs, weights):
    errors = []
    while len(errors) < max_epochs and not (errors and errors[-1] <= threshold):
        mistakes = 0
        for features, target in zip(inputs, targets, strict=True):
            pairs = list(zip(weights, [1, *features], strict=True))
            error = target - (sum(w * x for w, x in pairs) > 0)
            weights = [w + rate * error * x for w, x in pairs]
            mistakes += abs(error)
        errors.append(mistakes / len(inputs))
    return weights, errors


@given(st.integers(0, 1000), st.sampled_from([0, 0.1, 0.3]), st.sampled_from([0.25, 1.0]))
def test_it_makes_the_updates_of_a_plain_loop(seed, threshold, rate):
    rng = np.random.default_rng(seed)
    inputs, start = rng.integers(-8, 9, (10, 3)) / 4, rng.integers(-2, 3, 4)  # Exact in float32.
    targets = (inputs @ rng.standard_normal(3) + rng.standard_normal(10) > 0).astype(int)
    weights, errors = plain_loop(inputs.tolist(), targets.tolist(), rate, threshold, 8, start)
    result = nn.train_perceptron(
        inputs, targets, learning_rate=rate, error_threshold=threshold, max_epochs=8, weights=start
    )
    assert (result.weights.tolist(), result.errors.tolist()) == (weights, errors)
    assert result.converged == (errors[-1] <= threshold)


def test_it_separates_what_a_line_can_and_fails_on_xor():
    with jax.enable_x64():
        nand = nn.train_perceptron(CORNERS, [True, True, True, False])
        assert nand.converged and nand.predict(CORNERS).tolist() == [1, 1, 1, 0]
    xor = nn.train_perceptron(CORNERS, [0, 1, 1, 0], max_epochs=50)
    assert not xor.converged and len(xor.errors) == 50


@pytest.mark.parametrize(
    ("targets", "options", "message"),
    [
        ([-1, 1, 1, 1], {}, "0 or 1"),
        ([0, 1], {}, r"\[4, 2\] and \[2\]"),
        ([0, 1, 1, 1], {"weights": [0, 0]}, "bias first"),
        ([0, 1, 1, 1], {"max_epochs": 0}, "positive"),
    ],
)
def test_bad_arguments_are_named(targets, options, message):
    with pytest.raises(InputError, match=message):
        nn.train_perceptron(CORNERS, targets, **options)
