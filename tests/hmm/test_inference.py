import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxnn import hmm
from jaxnn.errors import InputError

LENGTHS = np.array([6, 4, 1])


def run_on_the_cpu(program):
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, env=environment)
    assert done.returncode == 0, done.stderr.decode()
    assert b"Traceback" not in done.stderr


@pytest.fixture
def scores():
    return np.random.default_rng(0).normal(size=(3, 6, 2)).astype(np.float32)


@pytest.mark.parametrize("hard_zeros", [0, 0.5])
def test_agrees_with_hmmlearn(hard_zeros):
    hmmlearn = pytest.importorskip("hmmlearn.hmm")
    rng = np.random.default_rng(0)
    model = hmmlearn.CategoricalHMM(19)
    counts = rng.random((19, 19)) * (rng.random((19, 19)) >= hard_zeros)
    model.transmat_ = counts / counts.sum(1, keepdims=True)
    model.startprob_, model.emissionprob_ = rng.dirichlet([1] * 19), rng.dirichlet([1] * 7, 19)
    with np.errstate(divide="ignore"):
        graph = hmm.from_dense(np.log(model.transmat_), initial=np.log(model.startprob_))
    symbols, lengths = rng.integers(7, size=(11, 50)), rng.integers(1, 51, size=11)
    scores = np.log(model.emissionprob_.T[symbols])
    path, found = hmm.viterbi(graph, scores, lengths), hmm.posteriors(graph, scores, lengths)
    path, found = jax.device_get((path, found))
    for item, length in enumerate(lengths):
        total, posteriors = model.score_samples(symbols[item, :length, None])
        score, states = model.decode(symbols[item, :length, None])
        assert_allclose([found.log_total[item], path.score[item]], [total, score], rtol=1e-6)
        assert_allclose(found.states[item, :length], posteriors, atol=1e-5)
        assert_array_equal(path.states[item, :length], states)
        assert not found.states[item, length:].any()


@pytest.mark.parametrize("spread", [1, 300, np.inf])
def test_peaked_scores_stay_right_over_thousands_of_frames(spread, forward_backward):
    rng = np.random.default_rng(0)
    ring = np.eye(10) + np.roll(np.eye(10), 1, axis=1)
    transitions = np.where(ring, 0, -spread)
    initial, final = np.where(np.arange(10) == 3, 0, -np.inf), 200 * rng.normal(size=10)
    scores = (60 * rng.normal(size=(3000, 10)) - 1000).astype(np.float32)
    scores[rng.random(scores.shape) < 0.002] = -np.inf
    found = hmm.posteriors(hmm.from_dense(transitions, initial=initial, final=final), scores[None])
    posteriors, total = forward_backward(transitions, initial, final, scores.astype(float))
    assert_allclose(found.log_total, total, rtol=1e-6)
    assert_allclose(found.states[0], posteriors, atol=3e-4)
    assert_allclose(np.sum(np.asarray(found.states), axis=2), 1, atol=1e-5)


def test_odd_items_are_kept_apart(forward_backward):
    graph = hmm.from_dense(np.log([[0.9, 0.1], [0.4, 0.6]]))
    scores = np.random.default_rng(0).normal(size=(5, 4, 2)).astype(np.float32)
    scores[1, 2], scores[2, 1, 0], scores[4, 3] = -np.inf, np.nan, np.nan
    states, totals = jax.device_get(hmm.posteriors(graph, scores, [4, 4, 4, 0, 3]))
    assert_array_equal(totals[1:4], [-np.inf, np.nan, -np.inf])
    assert not states[1:4].any()
    path = jax.device_get(hmm.viterbi(graph, scores, [4, 4, 4, 0, 3]))
    assert_array_equal(path.score[1:4], totals[1:4])
    assert_array_equal(path.states[1:4], -1)
    for item, length in (0, 4), (4, 3):
        expected, total = forward_backward(graph.weights.reshape(2, 2), 0, 0, scores[item, :length])
        assert_allclose(states[item, :length], expected, atol=1e-6)
        assert_allclose(totals[item], total, atol=1e-6)


def test_an_hour_long_input_takes_little_memory():
    """70,000 frames by 32,000 states is more than 2³¹ values, and 9 GB as floats."""
    program = """
import re, jax, numpy as np
from jaxnn import hmm
truth = np.arange(70_000) * 32_000 // 70_000
scores = np.where(np.arange(5) == truth[:, None] % 5, -100, -130).astype(np.float32)[None]
graph = hmm.chain(np.arange(32_000) % 5)
path = hmm.viterbi(graph, scores)
assert (path.states[0] == truth).all() and path.score[0] == -7e6
peak = int(re.search(r"VmHWM:\\s*(\\d+) kB", open("/proc/self/status").read())[1])
assert peak < 2**21, peak
"""
    if sys.platform != "linux":  # `getrusage` would count the memory of the parent process too.
        pytest.skip("only Linux gives the peak memory of one program")
    run_on_the_cpu(program)


def test_a_state_can_have_thousands_of_incoming_arcs():
    size = 5000
    spokes, hub = np.arange(size), np.full(size, size)
    only_hub = np.where(np.arange(size + 1) == size, 0, -np.inf)
    weights = np.concatenate([np.zeros(size), np.full(size, -np.log(size))])
    arcs = np.concatenate([spokes, hub]), np.concatenate([hub, spokes]), weights
    graph = hmm.from_arcs([*spokes, -1], *arcs, initial=only_hub, final=only_hub)
    scores = np.random.default_rng(0).normal(size=(1, 5, size)).astype(np.float32)
    assert_array_equal(hmm.viterbi(graph, scores).states, scores.argmax(2))
    expected = np.exp(scores - np.logaddexp.reduce(scores.astype(float), 2, keepdims=True))
    assert_allclose(np.asarray(hmm.posteriors(graph, scores).states)[..., :size], expected, 1e-4)


def test_transitions_can_be_learnt_under_jit():
    rng = np.random.default_rng(0)
    states = np.cumsum(rng.random((8, 500)) < 0.1, axis=1) % 2
    scores = 8.0 * np.eye(2)[states]

    @jax.jit
    def step(logits):
        def total(logits):
            return hmm.log_total(hmm.from_dense(jax.nn.log_softmax(logits)), scores).mean()

        return logits + 0.01 * jax.grad(total)(logits)

    logits = np.zeros((2, 2), np.float32)
    for _ in range(50):
        logits = step(logits)
    assert_allclose(jax.nn.softmax(logits), [[0.9, 0.1], [0.1, 0.9]], atol=0.02)


def test_derivatives_match_finite_differences(scores):
    graph = hmm.chain([0, 1, 0], stay=-0.3, advance=-1.0)
    moves = np.random.default_rng(1).normal(size=scores.shape).astype(np.float32)

    @jax.jit
    def measure(amount):
        own = graph._replace(
            weights=graph.weights + amount * np.arange(5),
            initial=graph.initial + amount,
            final=graph.final - 3 * amount,
        )
        inputs = own, scores + amount * moves, np.array([6, 4, 3])
        return hmm.log_total(*inputs), hmm.viterbi(*inputs).score, hmm.posteriors(*inputs).states

    slopes = jax.jit(jax.jacfwd(measure))(0.0)
    for slope, high, low in zip(slopes, measure(2e-3), measure(-2e-3), strict=True):
        assert_allclose(slope, (np.asarray(high) - np.asarray(low)) / 4e-3, atol=3e-3)


def test_an_impossible_item_has_no_gradient_even_when_its_total_is_squared(scores):
    scores[1, 4:] = np.nan
    graph = hmm.chain([0, 1])
    gradient = jax.jit(jax.grad(lambda s: (hmm.log_total(graph, s, LENGTHS) ** 2).sum()))(scores)
    assert_array_equal(np.abs(gradient).sum(2) > 0, np.arange(6) < np.array([[6], [4], [0]]))


def test_vmap_over_scores_and_over_graphs(scores):
    graphs = [hmm.chain([0, 1]), hmm.chain([1, 0, 1])]
    both = np.stack([scores, -scores])
    mapped = jax.vmap(hmm.viterbi, (0, 0, None))(hmm.stack(graphs), both, LENGTHS)
    for graph, own, states in zip(graphs, both, mapped.states, strict=True):
        assert_array_equal(states, hmm.viterbi(graph, own, LENGTHS).states)

    gradient = jax.grad(lambda scores: hmm.log_total(graphs[0], scores, LENGTHS).sum())
    expected = hmm.posteriors(graphs[0], -scores, LENGTHS).states
    assert_allclose(jax.jit(jax.vmap(gradient))(both)[1], expected, atol=1e-6)


@pytest.mark.parametrize("repeats", [1, 1000], ids=["numpy", "numba"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_numpy_arrays_give_the_same_path_without_the_device(scores, repeats, dtype):
    graphs = hmm.stack([hmm.chain(units) for units in ([0, 1], [1, 0, 1], [0, 1])])
    scores, lengths = np.tile(scores, (1, repeats, 1)).astype(dtype)[::-1], repeats * LENGTHS
    with jax.transfer_guard("disallow_explicit"):
        path = hmm.viterbi(graphs, scores, lengths)
    assert all(isinstance(array, np.ndarray) for array in path)
    assert scores.flags.writeable
    on_device = hmm.viterbi(graphs, jnp.asarray(scores), lengths)
    assert_array_equal(path.states, on_device.states)
    assert_array_equal(path.score, on_device.score)


def test_short_searches_never_load_numba_and_long_ones_compile_each_kernel_once():
    program = """
import sys, numpy as np
from jaxnn import hmm
graph, scores = hmm.chain(np.arange(300) % 2), np.zeros((3, 5000, 2), np.float32)
for _ in range(60):
    assert hmm.viterbi(graph, scores[:1, :500]).score[0] == 0
assert "numba" not in sys.modules
hmm.viterbi(graph, scores)
hmm.viterbi(hmm.stack([graph] * 3), scores, [5000, 1, 0])
from jaxnn.hmm.cpu import sparse
assert len(sparse._forward.signatures) == 1 and not sparse.sum_items.signatures
"""
    run_on_the_cpu(program)


def test_narrow_floats_are_widened_and_float64_is_kept(scores, forward_backward):
    graph = hmm.from_dense([[-0.5, -1.0], [-2.0, -0.25]])
    assert hmm.log_total(graph, scores.astype(jnp.bfloat16)).dtype == np.float32
    wide = scores.astype(np.float64)
    with jax.enable_x64():
        assert hmm.log_total(graph, scores).dtype == np.float32
        total = np.asarray(hmm.log_total(graph, wide))[0]
    assert_allclose(total, forward_backward(graph.weights.reshape(2, 2), 0, 0, wide[0])[1], 1e-13)


def test_empty_batches_and_no_frames():
    graph = hmm.from_dense(np.zeros((2, 2)))
    assert hmm.posteriors(graph, np.zeros((0, 4, 2))).states.shape == (0, 4, 2)
    assert_array_equal(hmm.viterbi(graph, np.zeros((1, 0, 2))).score, [-np.inf])


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_accelerators_get_no_callback(platform, scores):
    def everything(graph, scores):
        gradient = jax.grad(lambda scores: hmm.log_total(graph, scores).sum())(scores)
        return hmm.viterbi(graph, scores).states, hmm.posteriors(graph, scores).states, gradient

    exported = jax.export.export(jax.jit(everything), platforms=[platform])
    for graph in hmm.from_dense(np.eye(2)), hmm.stack([hmm.chain([0, 1])] * 3):
        assert "custom_call" not in exported(graph, scores).mlir_module()


def test_nothing_is_transferred_when_the_inputs_are_on_the_device(scores):
    inputs = jax.device_put((hmm.chain([0, 1]), scores, LENGTHS))
    with jax.transfer_guard("disallow"):
        path = jax.block_until_ready(hmm.viterbi(*inputs))
    assert_array_equal(np.isfinite(path.score), [True, True, False])


@pytest.mark.parametrize(
    ("graph", "shape", "lengths", "message"),
    [
        (hmm.chain([0]), (4, 2), None, r"scores must be \[batch, frames, units\].*\(4, 2\)"),
        (hmm.chain([0]), (2, 4, 2), [4], r"lengths has shape \(1,\) and scores .* \(2, 4, 2\)"),
        (hmm.chain([0]), (2, 4, 2), [4, 5], r"lengths\[1\] is 5, but must be from 0 to 4"),
        (hmm.chain([0]), (1, 4, 2), [0.5], "lengths must be integers"),
        (hmm.chain([0, 2]), (1, 4, 2), None, r"graph.units\[1\] is 2"),
        (hmm.stack([hmm.chain([0])]), (2, 4, 2), None, "differ in batch"),
        (hmm.chain([0])._replace(weights=np.zeros(3)), (1, 4, 2), None, "differ in arcs"),
    ],
)
def test_bad_input_is_named(graph, shape, lengths, message):
    with pytest.raises(InputError, match=message):
        hmm.viterbi(graph, np.zeros(shape), lengths)


def test_under_jit_bad_values_give_nan(scores):
    graph, total = hmm.from_dense(np.zeros((2, 2))), jax.jit(hmm.log_total)
    assert_array_equal(np.isnan(total(graph, scores, np.array([6, 7, -1]))), [False, True, True])
    assert np.isnan(total(graph._replace(weights=graph.weights + np.nan), scores, LENGTHS)).all()
    stray = hmm.chain([0, 1])._replace(targets=np.array([0, 1, 10**9], np.int32))
    assert np.isnan(total(stray, scores, LENGTHS)).all()


def test_a_batch_can_be_split_over_devices():
    program = """
import jax, numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
from jaxnn import hmm
from jaxnn.hmm import recursion
from jaxnn.hmm.bigram import by_products
from jaxnn.hmm.query import Query
jax.config.update("jax_num_cpu_devices", 2)
mesh = jax.make_mesh((2,), ("batch",), axis_types=(AxisType.Auto,))
graph, scores = hmm.chain([0, 1]), np.random.default_rng(0).normal(size=(4, 5, 2))
dense = hmm.from_dense(np.eye(2))
total = lambda weights, scores: hmm.mmi_loss(graph._replace(weights=weights), dense, scores).sum()
gradient = jax.jit(jax.grad(total, (0, 1)))
specs = P(), P("batch")
by_hand = jax.jit(jax.shard_map(gradient, mesh=mesh, in_specs=specs, out_specs=specs))
split = jax.device_put(scores, NamedSharding(mesh, P("batch")))
for found in gradient(graph.weights, split), by_hand(graph.weights, split):
    for ours, expected in zip(found, gradient(graph.weights, scores)):
        np.testing.assert_allclose(ours, expected, atol=1e-5)

bigram = hmm.Bigram.fit([0, 1], [1, 1], np.log([0.5, 0.5]))
for solve in (
    lambda scores: hmm.viterbi(graph, scores).states,
    lambda scores: hmm.posteriors(hmm.stack([graph] * 4), scores).states,
    jax.grad(lambda scores: bigram.log_total(scores).sum()),
    lambda scores: recursion.answer(Query.BEST_PATH, graph, scores, np.full(4, 5)).path,
    lambda scores: recursion.answer(Query.SCORE_GRADIENT, graph, scores, np.full(4, 5)).units,
    lambda scores: by_products(bigram, scores)[1],
):
    compiled = jax.jit(solve).lower(split).compile()
    assert "all-gather" not in compiled.as_text() and len(compiled(split).addressable_data(0)) == 2
    np.testing.assert_allclose(compiled(split), jax.jit(solve)(scores), atol=1e-5)
"""
    run_on_the_cpu(program)


def test_python_exits_cleanly_with_work_still_queued():
    program = """
import jax, numpy as np
from jaxnn import hmm
for _ in range(30):
    hmm.viterbi(hmm.chain(np.arange(1000) % 2), jax.numpy.zeros((8, 4000, 2)))
"""
    run_on_the_cpu(program)
