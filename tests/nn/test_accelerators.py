"""What can be checked of the GPU and TPU paths on any machine."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from jaxnn import features, hmm, nn
from jaxnn.nn import indexing, inference, steps
from jaxnn.nn.devices import Devices, on_accelerator
from jaxnn.pretrained import wav2vec2, whisper

RNG = np.random.default_rng(0)
DATA = RNG.standard_normal((150, 4), np.float32), RNG.integers(3, size=150)
SMALL, SGD = nn.mlp([4, 8, 3], dropout=0.1), optax.sgd(0.1)
WIDE = nn.tdnn([16, 256, 3], dilations=[1, 1, 1], dropout=0.1)  # A CPU would use Winograd's method.


def lowered(platform, function, *arguments):
    with jax.default_matmul_precision("BF16_BF16_F32"):
        return jax.export.export(jax.jit(function), platforms=[platform])(*arguments).mlir_module()


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize(
    ("network", "inputs", "targets"), [(SMALL, (4,), ()), (WIDE, (54, 16), (48,))]
)
def test_training_and_posteriors_lower_for_accelerators(platform, network, inputs, targets):
    optimizer, like = optax.adamw(1e-3), jax.ShapeDtypeStruct
    job = steps.Job(network, (("loss", nn.cross_entropy),), None, Devices(platform), optimizer)
    state = jax.eval_shape(lambda: nn.initial_state(network.init(jax.random.key(0)), optimizer))
    data = like((99, *inputs), np.float32), like((99, *targets), np.int32)
    plan = like((64, 8), np.int32), np.uint32(0), np.int32(20)
    training = lowered(platform, functools.partial(steps.run_steps, job), state, data, None, *plan)
    run = functools.partial(inference._run, network.apply, True)
    posteriors = lowered(platform, run, state.params, like((2, 8, *inputs), np.float32))
    for module in training, posteriors:
        products = [line for line in module.splitlines() if "stablehlo.dot_general" in line]
        assert products and all("lhs_precision_type = bf16" in line for line in products)
        assert "callback" not in module
    if network is WIDE:  # Forward, and two gradients for each layer but the first.
        assert training.count("stablehlo.dot_general") == 3 * len(state.params) - 1
        assert "optimization_barrier" not in training


@pytest.mark.parametrize(
    ("network", "shape"),
    [
        (nn.lstm([4, 8, 3], layers=1, dropout=0.1), (2, 9, 4)),
        (nn.conformer([4, 8, 3], layers=1, kernel=3, dropout=0.1), (2, 9, 4)),
        (wav2vec2.network(wav2vec2.Config(layers=1, tokens=3)), (2, 800)),
    ],
)
def test_the_gradients_of_networks_with_lengths_lower_for_accelerators(network, shape):
    key, like = jax.random.key(0), jax.ShapeDtypeStruct

    def loss(params, inputs):
        if network.apply_training:
            return network.apply_training(params, inputs, key)[0].sum()
        return network.apply(params, inputs).sum()

    inputs = nn.Padded(like(shape, np.float32), like(shape[:1], np.int32))
    export = jax.export.export(jax.jit(jax.grad(loss)), platforms=["cuda", "tpu"])
    module = export(jax.eval_shape(network.init, key), inputs).mlir_module()
    assert "stablehlo.dot_general" in module and "callback" not in module


def test_whisper_and_its_gradient_lower_for_accelerators():
    network, like = whisper.network(whisper.Config(6, 16, 24, 2, 1, 1, 11)), jax.ShapeDtypeStruct
    inputs = nn.Padded(like((2, 20, 6), np.float32), like((2,), np.int32)), like((2, 5), np.int32)
    gradient = jax.jit(jax.grad(lambda params, inputs: network.apply(params, inputs).sum()))
    export = jax.export.export(gradient, platforms=["cuda", "tpu"])
    module = export(jax.eval_shape(network.init, jax.random.key(0)), inputs).mlir_module()
    assert "stablehlo.dot_general" in module and "callback" not in module


@pytest.mark.parametrize("classes", [5, 99])
def test_the_gradient_of_ctc_scatters_no_floats_on_an_accelerator(classes):
    gradient = jax.grad(lambda logits: hmm.ctc_loss(logits, [9], [[1, 2, 1]], [3]).sum())
    module = lowered("cuda", gradient, np.zeros((1, 9, classes), np.float32))
    results = re.findall(r'"stablehlo.scatter".*?\}\) : .*?-> (\S+)', module, re.DOTALL)
    assert results and all("xi32" in result for result in results)  # They count a graph's arcs.


def test_sums_by_index_are_numpys_in_both_ways(request):
    rows, places = RNG.standard_normal((2, 9), np.float32), RNG.integers(4, size=9)
    expected = np.ones((2, 4))
    np.add.at(expected.T, places[1:], rows.T[1:])
    for _ in range(2):
        sums = indexing.add_at(jnp.ones((2, 4)), np.append(-1, places[1:]), rows, axis=1)
        assert_allclose(sums, expected, atol=1e-6)
        slopes = jax.grad(lambda x: indexing.take_columns(x, places).sum())(rows)
        assert slopes[0].tolist() == np.bincount(places, minlength=9).tolist()
        request.getfixturevalue("as_accelerator")


def test_an_accelerators_larger_calls_give_the_same_results(request):
    samples, params = RNG.standard_normal(400_000, np.float32), SMALL.init(jax.random.key(0))

    def results():
        return *features.extract([samples]), nn.posteriors(SMALL, params, DATA[0], batch_size=8)

    plain = results()
    request.getfixturevalue("as_accelerator")
    with jax.default_matmul_precision("float32"):  # A new setting, so that all is traced again.
        for ours, expected in zip(results(), plain, strict=True):
            assert_allclose(ours, expected, atol=1e-4)


def test_the_unrolled_loop_takes_the_same_steps(monkeypatch):
    def train_as_on(platform):
        monkeypatch.setattr(Devices, "visible", lambda local=False: Devices(platform))
        params = SMALL.init(jax.random.key(0))
        result = nn.train(SMALL, params, DATA, optimizer=SGD, batch_size=4)
        return jax.tree.leaves((result.state, result.history))

    for unrolled, plain in zip(train_as_on("gpu"), train_as_on("cpu"), strict=True):
        assert_allclose(unrolled, plain, atol=1e-5)


def test_training_makes_no_implicit_transfer_and_spares_the_callers_arrays():
    params = SMALL.init(jax.random.key(0))
    with jax.transfer_guard("disallow"):
        first = nn.train(SMALL, params, DATA, optimizer=SGD, validation=DATA)
        again = nn.train(SMALL, jax.device_get(first.state), [DATA], optimizer=SGD)
        swept = nn.sweep(SMALL, DATA, optimizer=optax.sgd, learning_rates=0.1, seeds=[0, 1])
    assert again.state.step == first.state.step + 1
    assert_allclose(swept[0].params[0]["weights"], first.params[0]["weights"], atol=1e-5)
    assert not any(leaf.is_deleted() for leaf in jax.tree.leaves((params, first.state)))


def test_fast_products_round_on_an_accelerator_alone():
    params = SMALL.init(jax.random.key(0))
    exact = nn.posteriors(SMALL, params, DATA[0], batch_size=64)
    with nn.fast_products():
        fast = nn.posteriors(SMALL, params, DATA[0], batch_size=64)
        trained = nn.train(SMALL, params, DATA, optimizer=SGD)
    assert_allclose(fast, exact, atol=0.02)
    assert np.array_equal(fast, exact) or on_accelerator()
    assert {leaf.dtype for leaf in jax.tree.leaves(trained.params)} == {np.dtype(np.float32)}
