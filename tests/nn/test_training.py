import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from jaxnn import nn
from jaxnn.errors import InputError
from jaxnn.nn import loop

RNG = np.random.default_rng(0)
INPUTS = RNG.standard_normal((50, 4), np.float32)
CLASSES = (INPUTS @ RNG.standard_normal((4, 3))).argmax(axis=1)
DATA = INPUTS, CLASSES
PLAIN, NOISY = nn.mlp([4, 8, 3]), nn.mlp([4, 8, 3], dropout=0.2)
SGD, ADAM = optax.sgd(0.1), optax.adam(optax.cosine_decay_schedule(0.05, 60))


@pytest.fixture(scope="module")
def params():
    return PLAIN.init(jax.random.key(0))


def flat(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def losses(result, name="loss"):
    return [record[name] for record in result.history]


def noisy_run(start, **options):
    return nn.train(NOISY, start, DATA, optimizer=ADAM, batch_size=8, **options)


def test_it_learns_and_records_metrics(params):
    metrics = {"accuracy": nn.accuracy}
    result = noisy_run(params, epochs=10, metrics=metrics, validation=DATA)
    last = result.history[-1]
    assert list(last) == ["epoch", "loss", "accuracy", "validation_loss", "validation_accuracy"]
    assert last["epoch"] == 10 and result.state.step == 70
    scores = nn.posteriors(NOISY, result.params, INPUTS, log=True)
    assert last["validation_accuracy"] == pytest.approx(np.mean(scores.argmax(1) == CLASSES))
    assert last["validation_loss"] == pytest.approx(-scores[np.arange(50), CLASSES].mean())
    assert last["validation_accuracy"] > 0.9


def test_the_seed_alone_sets_the_result(params, monkeypatch):
    first = noisy_run(params, epochs=3, seed=1)
    assert not np.allclose(flat(first.params), flat(noisy_run(params, epochs=3, seed=2).params))
    monkeypatch.setattr(loop, "_CALL_SECONDS", 0)  # As on a slow machine: one step to a call.
    progress = []
    second = noisy_run(params, epochs=3, seed=1, on_progress=lambda *pair: progress.append(pair))
    assert np.array_equal(flat(first.state), flat(second.state))
    assert first.history == second.history
    assert progress == [(step, 21) for step in range(16, 22)]


def test_going_on_equals_never_stopping(params):
    whole, begun = noisy_run(params, epochs=5), noisy_run(params, epochs=2)
    for start in begun, begun.state:
        rest = noisy_run(start, epochs=3)
        assert np.array_equal(flat(rest.state), flat(whole.state))
        assert begun.history + rest.history == whole.history


def test_later_calls_compile_nothing(params, caplog):
    options = {"validation": DATA, "metrics": {"accuracy": nn.accuracy}}
    result = noisy_run(params, **options)
    with jax.log_compiles():
        noisy_run(result, epochs=4, seed=9, **options)
        noisy_run(jax.device_get(result.params), epochs=2, shuffle=False, **options)
    assert not [record for record in caplog.records if "Compiling" in record.getMessage()]


def test_early_stopping_returns_the_best_parameters(params):
    seen, others = [], (INPUTS, np.where(np.arange(50) % 3, CLASSES, 0))
    result = noisy_run(
        params,
        epochs=50,
        validation=others,
        patience=2,
        metrics={"accuracy": nn.accuracy},
        on_epoch=lambda so_far: seen.append(so_far.state.params),
    )
    best = np.argmin(losses(result, "validation_loss"))
    assert len(result.history) == best + 3 < 50
    assert np.array_equal(flat(result.params), flat(seen[best]))
    assert np.array_equal(flat(result.state.params), flat(seen[-1]))


def in_batches(sizes):
    edges = itertools.pairwise(np.cumsum([0, *sizes]))
    return [(INPUTS[a:b], CLASSES[a:b]) for a, b in edges]


class Loader:
    """It hands out the same buffers again and again, as some loaders do."""

    def __iter__(self):
        buffers = np.empty((8, 4), np.float32), np.empty(8, int)
        for inputs, classes in in_batches([8] * 7):
            buffers[0][: len(inputs)], buffers[1][: len(inputs)] = inputs, classes
            yield [buffer[: len(inputs)] for buffer in buffers]


@pytest.mark.parametrize(
    "batches",
    [
        in_batches([8] * 7),
        list(map(list, in_batches([8] * 7))),
        Loader(),
        lambda epoch: iter(Loader()),
    ],
)
def test_batches_train_like_the_same_arrays(params, batches):
    expected = noisy_run(params, epochs=2, shuffle=False)
    result = nn.train(NOISY, params, batches, optimizer=ADAM, epochs=2)
    assert_allclose(flat(result.state), flat(expected.state), atol=1e-6)
    assert_allclose(losses(result), losses(expected), atol=1e-6)


def test_a_long_iterator_of_unequal_batches_is_taken_step_by_step(params):
    batches = in_batches([2, 1, 8, 3, 8, 8]) * 20
    result = nn.train(PLAIN, params, iter(batches), optimizer=SGD)
    expected = jax.device_get(params)
    for batch in batches:
        expected, _ = nn.manual.train(expected, ["relu", "linear"], *batch, learning_rate=0.1)
    assert_allclose(flat(result.params), flat(expected), atol=1e-4)


def test_padding_changes_nothing_whatever_it_holds(params):
    inputs, classes = INPUTS.reshape(5, 10, 4).copy(), CLASSES.reshape(5, 10).copy()
    mask = np.arange(10) < np.array([10, 3, 0, 7, 1])[:, None]
    inputs[~mask], classes[~mask] = np.nan, -1
    padded = nn.train(PLAIN, params, (inputs, classes, mask), optimizer=SGD, epochs=3)
    layers, history = nn.manual.train(
        params, ["relu", "linear"], inputs[mask], classes[mask], learning_rate=0.1, epochs=3
    )
    assert_allclose(flat(padded.params), flat(layers), atol=1e-6)
    assert_allclose(losses(padded), history, atol=1e-6)


def test_prepare_gathers_from_shared_arrays_with_a_new_key_each_step(params):
    keys = []

    def prepare(shared, rows, key):
        if key is not None:
            jax.debug.callback(lambda bits: keys.append(int(bits)), jax.random.bits(key))
        return shared["inputs"][rows], shared["classes"][rows], None

    result = nn.train(
        NOISY,
        params,
        np.arange(50),
        optimizer=ADAM,
        batch_size=8,
        epochs=2,
        validation=np.arange(9),
        prepare=prepare,
        shared={"inputs": INPUTS, "classes": CLASSES},
    )
    assert_allclose(flat(result.params), flat(noisy_run(params, epochs=2).params), atol=1e-6)
    assert len(set(keys)) == 14


def test_a_line_search_fits_the_users_own_network_and_loss():
    line = nn.Network(lambda key: jnp.zeros(4), lambda weights, inputs: inputs @ weights)
    data = INPUTS, INPUTS @ np.arange(4.0)
    result = nn.train(
        line,
        line.init(None),
        data,
        optimizer=optax.lbfgs(),
        loss=optax.l2_loss,
        batch_size=50,
        epochs=12,
    )
    assert_allclose(result.params, np.arange(4), atol=1e-3)


def test_accumulated_steps_equal_one_large_step(params):
    halves = nn.train(PLAIN, params, DATA, optimizer=optax.MultiSteps(SGD, 2), batch_size=25)
    whole, _ = nn.manual.train(params, ["relu", "linear"], *DATA, learning_rate=0.1, batch_size=50)
    assert_allclose(flat(halves.params), flat(whole), atol=1e-6)


def test_a_single_unit_learns_a_conjunction():
    network, data = nn.unit(2), ([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1])
    params = network.init(jax.random.key(0))
    result = nn.train(
        network, params, data, optimizer=optax.sgd(5.0), loss=nn.squared_error, epochs=300
    )
    assert_allclose(network.apply(result.params, np.array(data[0]))[:, 0], data[1], atol=0.2)


@pytest.mark.parametrize(
    ("epochs", "message"), [(9, "loss became NaN at step 2"), (1, "by step 1")]
)
def test_divergence_stops_training(params, epochs, message):
    with pytest.raises(FloatingPointError, match=message):
        nn.train(PLAIN, params, DATA, optimizer=optax.sgd(np.nan), batch_size=50, epochs=epochs)


def test_each_model_of_a_sweep_is_what_train_gives():
    rates, seeds = [0.1, np.inf, 0.03], [4, 5, 6]
    options = {"batch_size": 8, "epochs": 2, "seed": 1, "validation": DATA}
    results = nn.sweep(
        NOISY, DATA, optimizer=optax.adam, learning_rates=rates, seeds=seeds, **options
    )
    assert np.isnan(losses(results[1])).all()
    assert losses(results[0]) != losses(results[2])
    optimizer = optax.adam(0.03)
    alone = nn.train(NOISY, NOISY.init(jax.random.key(6)), DATA, optimizer=optimizer, **options)
    assert_allclose(flat(results[2].state), flat(alone.state), atol=1e-5)
    assert_allclose(flat(results[2].history), flat(alone.history), atol=1e-5)
    assert nn.train(NOISY, results[2], DATA, optimizer=optimizer, **options).state.epoch == 4


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ((INPUTS, CLASSES[:49]), {}, r"same number of examples.*\[\[50, 4\], \[49\]\]"),
        ((INPUTS[:0], CLASSES[:0]), {}, "one or more"),
        (INPUTS, {}, r"must be \(inputs, targets\)"),
        (iter([DATA]), {"epochs": 2}, "iterator lasts for one epoch"),
        ([], {}, "no batches for epoch 1"),
        ((INPUTS, CLASSES + 1), {}, "class 3, but the classes are 0 to 2"),
        ((np.where(INPUTS > 2, np.nan, INPUTS), CLASSES), {}, "inputs hold NaN"),
        (DATA, {"loss": lambda *pair: nn.cross_entropy(*pair).mean()}, "no mean of them"),
        (DATA, {"patience": 2}, "needs validation data"),
        (DATA, {"patience": 1, "validation": (*DATA, np.zeros(50))}, "never finite"),
        (DATA, {"batch_size": 0}, "at least 1"),
        (DATA, {"seed": -1}, "seed"),
        (DATA, {"optimizer": optax.adam}, "like optax.adam"),
        (DATA, {"metrics": {"loss": nn.accuracy}}, "cannot be named 'loss'"),
    ],
)
def test_bad_arguments_are_named(params, data, options, message):
    with pytest.raises(InputError, match=message):
        nn.train(PLAIN, params, data, **{"optimizer": SGD, **options})


def test_a_state_needs_its_own_kind_of_optimiser(params):
    with pytest.raises(InputError, match="another kind of optimiser"):
        nn.train(NOISY, noisy_run(params), DATA, optimizer=SGD)


def test_a_wide_network_takes_the_steps_of_manual_backprop():
    network, inputs = nn.mlp([400, 200, 3]), np.tile(INPUTS, (4, 100))
    params, data = network.init(jax.random.key(0)), (inputs, np.tile(CLASSES, 4))
    result = nn.train(network, params, data, optimizer=optax.sgd(0.01), batch_size=90)
    expected, _ = nn.manual.train(
        params, ["relu", "linear"], *data, learning_rate=0.01, batch_size=90
    )
    assert_allclose(flat(result.params), flat(expected), atol=1e-5)
