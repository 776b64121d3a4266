import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from jaxnn import nn
from jaxnn.errors import InputError


@jax.jit
def ours_and_optax(logits, classes, soft):
    def both(loss, targets):
        return loss(logits, targets), jax.grad(lambda z: loss(z, targets).sum())(logits)

    return [
        (
            both(nn.cross_entropy, classes),
            both(optax.softmax_cross_entropy_with_integer_labels, classes),
        ),
        (both(nn.cross_entropy, soft), both(optax.softmax_cross_entropy, soft)),
    ]


@given(st.integers(0, 1000), st.sampled_from([0.01, 1, 1000]))
def test_cross_entropy_agrees_with_optax(seed, scale):
    rng = np.random.default_rng(seed)
    logits = scale * rng.standard_normal((2, 3, 5))
    for pair in ours_and_optax(logits, rng.integers(5, size=(2, 3)), rng.random((2, 3, 5))):
        for ours, theirs in zip(*pair, strict=True):
            assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("targets", [np.array([0]), np.array([[0.5, 0.5, 0.0]])])
def test_an_impossible_class_that_is_not_the_target_is_harmless(targets):
    logits = np.array([[0, 0, -np.inf]])
    value, gradient = jax.jit(jax.value_and_grad(lambda z: nn.cross_entropy(z, targets)[0]))(logits)
    assert_allclose(value, np.log(2), rtol=1e-6)
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize("loss", [nn.cross_entropy, nn.squared_error])
def test_a_class_out_of_range_gives_nan(loss):
    values = jax.jit(loss)(np.zeros((3, 3)), np.array([-1, 2, 3]))
    assert np.isnan(values).tolist() == [True, False, True]


def test_narrow_integer_classes_work_with_many_outputs():
    values = jax.jit(nn.cross_entropy)(np.zeros((1, 300)), np.array([200], np.uint8))
    assert_allclose(values, np.log(300), rtol=1e-6)


def test_squared_error_never_broadcasts_a_column_against_a_row():
    loss = jax.jit(nn.squared_error)
    assert_allclose(loss(np.array([[1.0], [3.0]]), np.array([1, 1])), [0, 2])
    assert_allclose(loss(np.array([[1.0, 0.0], [1.0, 0.0]]), np.array([0, 1])), [0, 1])


def test_masked_mean_weights_the_leading_axes():
    values, mean = np.array([[1.0, 3.0], [5.0, 5.0], [np.nan, np.inf]]), jax.jit(nn.masked_mean)
    assert_allclose(mean(values, np.array([3.0, 1.0, 0.0])), 2.75)
    assert mean(values, np.zeros(3)) == 0


@pytest.mark.parametrize(
    ("logits", "targets", "message"),
    [
        ((4, 3), np.zeros(4), r"integer classes \[4\], not float"),
        ((4, 3), np.zeros((4, 1), int), r"outputs \[4, 3\].*\[4, 1\]"),
        ((4, 1), np.zeros(4, int), "two or more classes"),
    ],
)
def test_targets_that_do_not_fit_are_refused(logits, targets, message):
    with pytest.raises(InputError, match=message):
        jax.eval_shape(nn.cross_entropy, jnp.zeros(logits), targets)
