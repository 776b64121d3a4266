import jax
import numpy as np
import pytest

from jaxnn import nn
from jaxnn.nn import bfloat16


@pytest.mark.parametrize("network", [nn.mlp([20, 64, 9]), nn.tdnn([20, 64, 9], dilations=[2])])
def test_rounded_layers_give_nearly_the_same_outputs(network):
    params = network.init(jax.random.key(0))
    inputs = np.random.default_rng(0).standard_normal((2, 30, 20), np.float32)
    outputs = network.apply(bfloat16.rounded(params), inputs)
    assert outputs.dtype == np.float32
    assert 0 < np.abs(outputs - network.apply(params, inputs)).max() < 0.03
