"""Sums by index, with no scatter-add on an accelerator.

There a scatter-add makes its threads wait for one another, and adds in no fixed order. A product
with a matrix of zeros and ones gives the same sums, and the same bits in every run.
"""

import jax
import jax.numpy as jnp

_MOST_CELLS = 2**21  # Of that matrix. A larger one takes too much memory for each item of a batch.


def add_at(totals: jax.Array, places: jax.Array, values: jax.Array, axis: int = 0) -> jax.Array:
    """`totals`, with finite `values` added at `places` along an axis, if those are in range.

    >>> add_at(jnp.zeros(3), jnp.array([2, 0, 2, -1]), jnp.array([1.0, 2.0, 4.0, 8.0])).tolist()
    [2.0, 0.0, 5.0]
    """

    def by_scatter(totals: jax.Array, places: jax.Array, values: jax.Array) -> jax.Array:
        return totals.at[*[slice(None)] * axis, places].add(values, wrap_negative_indices=False)

    def by_product(totals: jax.Array, places: jax.Array, values: jax.Array) -> jax.Array:
        ones = jax.nn.one_hot(places, totals.shape[axis], dtype=values.dtype)
        sums = jnp.tensordot(values, ones, (axis, 0), precision="highest")
        return totals + jnp.moveaxis(sums, -1, axis)

    if len(places) * totals.shape[axis] > _MOST_CELLS:
        return by_scatter(totals, places, values)
    return jax.lax.platform_dependent(totals, places, values, cpu=by_scatter, default=by_product)


@jax.custom_jvp
def take_columns(rows: jax.Array, columns: jax.Array) -> jax.Array:
    """`rows[:, columns]`, whose gradient is summed by `add_at`."""
    return rows.take(columns, axis=1, mode="clip")


@take_columns.defjvp
def _take_columns_jvp(inputs: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    (rows, columns), taken = inputs, take_columns(*inputs)
    _, transpose = jax.vjp(lambda part: add_at(jnp.zeros_like(rows), columns, part, axis=1), taken)
    return taken, transpose(tangents[0])[0]
