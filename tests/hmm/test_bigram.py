import functools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxnn import hmm, nn
from jaxnn.errors import InputError
from jaxnn.hmm import cpu
from jaxnn.hmm.bigram import by_products

UNITS, BATCH, FRAMES = 61, 19, 200
engines = pytest.mark.parametrize(
    "solve", [cpu.solve_bigram, by_products], ids=["kernel", "products"], indirect=True
)


@pytest.fixture
def solve(request, compiled):
    return compiled(request.param)


@functools.cache
def bigram():
    """More kinds of pair than get arcs, a unit that is never seen, and the least priors allowed."""
    rng = np.random.default_rng(0)
    log_priors = np.append(np.log(rng.dirichlet(np.ones(UNITS - 9))), [-25] * 9)
    return hmm.Bigram.fit(*rng.integers(UNITS - 1, size=(2, 4000)), log_priors)


def transitions(bigram):
    matrix = np.outer(bigram.back_offs.astype(float), bigram.priors)
    matrix[bigram.sources, bigram.targets] += bigram.shares
    return matrix


def random_scores(scale):
    rng = np.random.default_rng(1)
    scores = scale * rng.normal(size=(BATCH, FRAMES, UNITS)).astype(np.float32)
    return np.where(rng.random(scores.shape) < 0.1, -np.inf, scores)


def test_each_unit_s_transitions_sum_to_one():
    assert len(bigram().shares) == 24 * UNITS
    assert_allclose(transitions(bigram()).sum(axis=1), 1, atol=1e-5)


@engines
@pytest.mark.parametrize("scale", [1, 20, 1000])
def test_agrees_with_logs_in_float64_however_peaked_the_scores(solve, scale, forward_backward):
    scores = random_scores(scale)
    totals, posteriors = solve(bigram(), scores)
    for item in 0, 9, 18:
        model = np.log(transitions(bigram())), np.log(bigram().priors), 0
        expected, total = forward_backward(*model, scores[item].astype(float))
        assert_allclose(totals[item], total, rtol=2e-6)
        assert_allclose(posteriors[item], expected, atol=2e-5)


@engines
def test_odd_items_are_kept_apart(solve):
    scores = random_scores(1)
    plain = solve(bigram(), scores)
    scores[0, 5], scores[1, 7, 3], scores[2, 0, 0] = -np.inf, np.nan, np.inf
    totals, posteriors = solve(bigram(), scores)
    assert_array_equal(totals, [-np.inf, np.nan, np.nan, *plain[0][3:]])
    assert not posteriors[:3].any()
    assert_array_equal(posteriors[3:], plain[1][3:])


def test_the_gradient_is_the_posteriors_and_zeros_at_the_end_add_nothing(forward_backward):
    scores = random_scores(1)[:2, :6]
    scores[0, 4:] = 0
    total, gradient = jax.value_and_grad(lambda scores: bigram().log_total(scores)[0])(scores)
    model = np.log(transitions(bigram())), np.log(bigram().priors), 0
    expected = forward_backward(*model, scores[0, :4].astype(float))
    assert_allclose(total, expected[1], atol=1e-5)
    assert_allclose(gradient[0, :4], expected[0], atol=1e-5)
    assert not gradient[1].any()


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_accelerators_get_float32_products_whatever_the_default(platform):
    gradient = jax.jit(jax.grad(lambda scores: bigram().log_total(scores).sum()))
    with jax.default_matmul_precision("bfloat16"):
        text = jax.export.export(gradient, platforms=[platform])(random_scores(1)).mlir_module()
    assert "custom_call" not in text
    assert "HIGHEST" in text


@pytest.mark.parametrize("scale", [1, 20])
def test_fast_products_move_the_posteriors_little(as_accelerator, scale):
    scores = random_scores(scale)
    exact = by_products(bigram(), scores)
    with nn.fast_products():
        totals, posteriors = by_products(bigram(), scores)
    assert_allclose(totals, exact[0], atol=0.001 * FRAMES)
    assert 1e-5 < np.abs(posteriors - exact[1]).max() < 0.01


def test_bad_input_is_named():
    with pytest.raises(InputError, match="smooth the counts"):
        hmm.Bigram.fit([0], [1], [0, -np.inf])
    with pytest.raises(InputError, match=r"after\[0\] is 2"):
        hmm.Bigram.fit([0], [2], [-1, -1])
    with pytest.raises(InputError, match="differ in units"):
        bigram().log_total(np.zeros((1, 2, 3)))
    scores = random_scores(1)
    with pytest.raises(InputError, match="no gradient of its own"):
        jax.grad(lambda p: bigram()._replace(priors=p).log_total(scores)[0])(bigram().priors)
