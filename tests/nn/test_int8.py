import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxnn import nn
from jaxnn.nn import attention, int8

pytestmark = pytest.mark.skipif(not int8.AVAILABLE, reason="needs AVX2")
RNG = np.random.default_rng(0)


def layer(inputs, outputs):
    weights = RNG.standard_normal((inputs, outputs), np.float32) / inputs**0.5
    return {"weights": weights, "bias": RNG.standard_normal(outputs, np.float32)}


@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 5, 3), (97, 130, 65), (200, 64, 128)])
def test_a_dense_layer_of_any_shape_is_near_the_exact_product(shape):
    dense, rows = layer(*shape[1:]), RNG.standard_normal(shape[:2], np.float32)
    exact, quantized = rows @ dense["weights"] + dense["bias"], int8.quantize(dense)
    outputs = attention.project(quantized, rows)
    assert_allclose(outputs, exact, atol=0.07)
    assert_array_equal(attention.project(quantized, rows[-1:]), outputs[-1:])
    fused = attention.project(quantized, rows, attention.gelu)
    assert_allclose(fused, attention.gelu(outputs), atol=1e-4)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_a_tdnn_is_near_that_in_floats_and_the_same_in_any_chunks(activation):
    network = nn.tdnn([20, 70, 9], dilations=[1, 2], bottleneck=16, activation=activation)
    params, rows = network.init(jax.random.key(0)), RNG.standard_normal((40, 20), np.float32)
    quantized = int8.quantize(params)
    whole, _ = network.advance(quantized, rows, None, 1)
    assert_allclose(whole[6:], network.apply(params, rows), atol=0.1)
    first, past = network.advance(quantized, rows[:13], None, 1)
    assert_array_equal(np.vstack([first, network.advance(quantized, rows[13:], past, 1)[0]]), whole)
    assert_allclose(int8.log_softmax(50 * whole), jax.nn.log_softmax(50 * whole), atol=1e-4)


def test_the_largest_sums_do_not_overflow():
    rows = np.ones((1, 5120), np.float32)
    rows[0, 0] = 0
    outputs = attention.project(int8.quantize({"weights": np.ones((5120, 1))}), rows)
    assert_allclose(outputs, [[5119]], rtol=1e-5)
    same = dict.fromkeys(("query", "key", "value", "output"), {"weights": np.eye(64)})  # noqa: RUF024
    ones = np.ones((1500, 64), np.float32)
    assert_allclose(attention.self_attention(int8.quantize(same), ones, 1), ones, rtol=2e-3)


@pytest.mark.parametrize("kind", ["lengths", "causal", "added"])
def test_a_block_is_near_that_in_floats_under_each_kind_of_mask(kind):
    norm = {"scale": np.full(18, 1.5, np.float32), "bias": np.full(18, 0.1, np.float32)}
    block = {
        "attention": {name: layer(18, 18) for name in ("query", "key", "value", "output")},
        "attention_norm": norm,
        "feed_forward_norm": norm,
        "expand": layer(18, 70),
        "contract": layer(70, 18),
    }
    rows = RNG.standard_normal((2, 67, 18), np.float32)
    mask = {
        "lengths": np.arange(67) < np.array([67, 5])[:, None, None],
        "causal": np.tri(67, dtype=bool),
        "added": np.where(np.arange(67) < 60, 2 * RNG.standard_normal((2, 1, 67)), -np.inf),
    }[kind]
    exact = jax.jit(attention.transformer_block, static_argnums=2)(block, rows, 2, mask)
    errors = attention.transformer_block(int8.quantize(block), rows, 2, mask) - np.asarray(exact)
    assert errors.std() < 0.04 and np.abs(errors).max() < 0.3


@pytest.mark.skipif(not os.environ.get("JAXNN_DOWNLOADS"), reason="slow: it compiles afresh")
def test_the_kernels_for_a_processor_with_avx2_alone():
    older = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not avx2"]
    done = subprocess.run(command, env=os.environ | older, capture_output=True, text=True)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout
