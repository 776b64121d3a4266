import jax
import numpy as np
import optax
import pytest
from flax import linen
from numpy.testing import assert_allclose

from jaxnn import nn
from jaxnn.errors import InputError

KEY = jax.random.key(0)
INPUTS = 5 + 2 * np.random.default_rng(0).standard_normal((60, 4), np.float32)
CLASSES = (INPUTS[:, 0] > INPUTS[:, 1]).astype(int)


class Flagged(linen.Module):
    @linen.compact
    def __call__(self, inputs, train):
        inputs = linen.BatchNorm(use_running_average=not train, momentum=0.9)(inputs)
        return linen.Dense(2)(linen.Dropout(0.2, deterministic=not train)(inputs))


def import_nnx():
    # Some releases of Flax and JAX are at odds, and the error is then not always an ImportError.
    try:
        from flax import nnx
    except (ImportError, AttributeError, TypeError) as error:
        pytest.skip(f"flax.nnx does not import with this JAX: {error}")
    return nnx


def build_nnx(rngs):
    nnx = import_nnx()
    return nnx.Sequential(
        nnx.BatchNorm(4, momentum=0.9, rngs=rngs),
        nnx.Dropout(0.2, rngs=rngs),
        nnx.Linear(4, 2, rngs=rngs),
    )


def nnx_network(as_module):
    nnx = import_nnx()
    return nn.from_nnx(build_nnx(nnx.Rngs(0)) if as_module else build_nnx)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.from_linen(Flagged(), INPUTS[:1]),
        lambda: nnx_network(as_module=True),
        lambda: nnx_network(as_module=False),
    ],
    ids=["linen", "nnx module", "nnx function"],
)
def test_a_module_with_dropout_and_batch_statistics_trains(make):
    network, optimizer = make(), optax.adamw(0.05, weight_decay=0.5)
    result = nn.train(network, network.init(KEY), (INPUTS, CLASSES), optimizer=optimizer, epochs=40)
    assert np.mean(nn.posteriors(network, result.params, INPUTS).argmax(1) == CLASSES) > 0.9
    # Weight decay would have shrunk the statistics, had the optimiser seen them.
    mean, variance = jax.tree.leaves(result.params.statistics)
    assert_allclose([mean, variance], [INPUTS.mean(0), INPUTS.var(0)], rtol=0.1)
    alone = network.apply(result.params, INPUTS[:1])
    assert_allclose(alone, network.apply(result.params, INPUTS)[:1], atol=1e-5)
    noisy = jax.jit(lambda i: network.apply_training(result.params, INPUTS, jax.random.key(i))[0])
    assert np.array_equal(noisy(1), noisy(1)) and not np.allclose(noisy(1), noisy(2))


def test_a_flag_may_be_a_field_and_a_module_need_not_be_hashable():
    class Fielded(linen.Module):
        rates: list
        deterministic: bool = False

        @linen.compact
        def __call__(self, inputs):
            return linen.Dropout(self.rates[0], deterministic=self.deterministic)(inputs)

    network = nn.from_linen(Fielded([0.5]), INPUTS)
    assert np.array_equal(network.apply(network.init(KEY), INPUTS), INPUTS)
    assert not np.all(network.apply_training(network.init(KEY), INPUTS, KEY)[0])


def test_equal_modules_give_the_same_network():
    assert nn.from_linen(Flagged(), INPUTS) == nn.from_linen(Flagged(), INPUTS + 1)


def test_parameters_go_back_into_an_nnx_module():
    nnx = import_nnx()
    network, module = nn.from_nnx(build_nnx), build_nnx(nnx.Rngs(5))
    params = jax.tree.map(lambda leaf: leaf + 1, network.init(KEY))
    nnx.update(module, *params)
    module.eval()
    assert_allclose(module(INPUTS), network.apply(params, INPUTS), atol=1e-4)


class Centred(linen.Module):
    @linen.compact
    def __call__(self, inputs, lengths):
        mean = inputs.sum(axis=1, keepdims=True) / lengths[:, None, None]
        return linen.Dense(2)(inputs - mean)


def centred_nnx():
    nnx = import_nnx()

    class Module(nnx.Module):
        def __init__(self, rngs):
            self.output = nnx.Linear(4, 2, rngs=rngs)

        def __call__(self, inputs, *, seq_lengths):
            mean = inputs.sum(axis=1, keepdims=True) / seq_lengths[:, None, None]
            return self.output(inputs - mean)

    return nn.from_nnx(lambda rngs: Module(rngs))


@pytest.mark.parametrize("make", [lambda: nn.from_linen(Centred(), INPUTS[None]), centred_nnx])
def test_more_padding_changes_nothing_for_a_module_that_takes_lengths(make):
    network, lengths, optimizer = make(), np.array([3, 1, 4, 2, 4, 3]), optax.sgd(0.1)
    values, classes = INPUTS.reshape(6, 10, 4), CLASSES.reshape(6, 10)
    assert network.takes_lengths
    results = []
    for steps in 4, 10:
        data = nn.Padded(values[:, :steps], lengths), classes[:, :steps]
        params = nn.train(network, network.init(KEY), data, optimizer=optimizer).params
        posteriors = nn.posteriors(network, params, data[0])[np.asarray(data[0].mask())]
        results.append([*posteriors.ravel(), nn.evaluate(network, params, data)["loss"]])
    assert_allclose(*results, atol=1e-5)
    with pytest.raises(InputError, match="takes lengths"):
        network.apply(params, values)
