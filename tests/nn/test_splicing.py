import jax
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxnn.nn.splicing import splice, winograd


@settings(max_examples=5)
@given(st.integers(1, 40), st.integers(1, 6), st.integers(1, 5), st.integers(1, 5))
def test_winograd_gives_the_values_and_gradients_of_the_plain_product(count, shift, width, outputs):
    draw = np.random.default_rng(count).standard_normal
    layer = {"weights": draw((3 * width, outputs)), "bias": draw(outputs)}
    rows, cotangent = draw((count + 2 * shift, width)), draw((count, outputs))

    def value_and_gradients(method):
        value, pull = jax.vjp(lambda layer, rows: method(layer, rows, shift), layer, rows)
        return jax.tree.leaves((value, pull(cotangent)))

    with jax.enable_x64():
        results = jax.jit(lambda: [value_and_gradients(method) for method in (winograd, splice)])()
    for fast, plain in zip(*results, strict=True):
        np.testing.assert_allclose(fast, plain, atol=1e-11)
