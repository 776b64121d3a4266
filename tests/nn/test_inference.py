import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from jaxnn import nn
from jaxnn.errors import InputError

NETWORK = nn.mlp([4, 8, 3], activation="tanh")
INPUTS = np.random.default_rng(0).standard_normal((40, 4), np.float32)


@given(st.integers(1, 40))
def test_posteriors_do_not_depend_on_the_batches(count):
    params = jax.device_get(NETWORK.init(jax.random.key(0)))
    expected = nn.manual.posteriors(params, ["tanh", "linear"], INPUTS[:count])
    assert_allclose(
        nn.posteriors(NETWORK, params, INPUTS[:count], batch_size=6), expected, atol=1e-6
    )


def test_posteriors_compile_once_for_each_power_of_two():
    traced = []
    echo = nn.Network(lambda key: (), lambda params, inputs: traced.append(len(inputs)) or inputs)
    for count in range(5, 41):
        nn.posteriors(echo, (), INPUTS[:count])
    assert traced == [8, 16, 32, 64]


def test_one_example_is_not_mistaken_for_many():
    with pytest.raises(InputError, match="first axis of examples"):
        nn.posteriors(NETWORK, NETWORK.init(jax.random.key(0)), INPUTS[0])


def test_a_single_output_has_no_posteriors():
    unit = nn.unit(3)
    with pytest.raises(InputError, match="two or more classes"):
        nn.posteriors(unit, unit.init(jax.random.key(0)), np.zeros((2, 3)))


def test_evaluate_weights_every_position_alike():
    echo = nn.Network(lambda key: (), lambda params, inputs: inputs)
    weights = np.arange(40.0)
    result = nn.evaluate(
        echo, (), (INPUTS, 0 * INPUTS, weights), loss=nn.squared_error, batch_size=7
    )
    assert_allclose(result["loss"], np.average((INPUTS**2).sum(1) / 2, weights=weights), rtol=1e-6)


def test_every_batch_runs_under_the_callers_settings():
    echo, inputs = nn.Network(lambda key: (), lambda params, inputs: inputs), INPUTS / np.float64(3)
    with jax.enable_x64():
        result = nn.posteriors(echo, (), inputs, batch_size=16)
    assert_allclose(result, np.exp(inputs) / np.exp(inputs).sum(1, keepdims=True), rtol=1e-12)
