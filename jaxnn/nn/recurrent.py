"""The LSTM layer, on [steps, batch, features].

Its gates are in PyTorch's order: input, forget, candidate and output.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from jaxnn.nn.layers import dense, init_dense

# "weights" [inputs, 4 * width], "recurrent" [width, 4 * width] and "bias" [4 * width].
Lstm = dict[str, jax.Array]


def init_lstm(key: jax.Array, inputs: int, width: int) -> Lstm:
    """A layer whose forget gates start open, so that gradients reach far back."""
    own, recurrent = init_dense(key, [(inputs, 4 * width), (width, 4 * width)], [1.0, 1.0])
    bias = own["bias"].at[width : 2 * width].set(1)
    return {"weights": own["weights"], "recurrent": recurrent["weights"], "bias": bias}


def lstm_layer(layer: Lstm, rows: jax.Array, mask: jax.Array, reverse: bool = False) -> jax.Array:
    """[steps, batch, width]. The state is zero wherever `mask` [steps, batch] marks padding."""
    drives = dense(layer, rows.reshape(-1, rows.shape[-1])).reshape(*rows.shape[:2], -1)
    return _recur(layer["recurrent"], drives, mask[..., None].astype(drives.dtype), reverse)


def _cell(gates: jax.Array, cell: jax.Array, mask: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The next output and cell state, from the gates before their activations."""
    write, keep, candidate, read = jnp.split(gates, 4, axis=-1)
    cell = mask * (_sigmoid(keep) * cell + _sigmoid(write) * jnp.tanh(candidate))
    return _sigmoid(read) * jnp.tanh(cell), cell


def _sigmoid(values: jax.Array) -> jax.Array:
    return 0.5 + 0.5 * jnp.tanh(0.5 * values)  # On a CPU, faster than `jax.nn.sigmoid`.


def _forward(
    recurrent: jax.Array, drives: jax.Array, mask: jax.Array, reverse: bool
) -> tuple[jax.Array, Any]:
    """The outputs, given the inputs' share of the gates, and what `_backward` needs."""

    def step(state: Any, inputs: Any) -> Any:
        (output, cell), (drive, real) = state, inputs
        gates = drive + output @ recurrent
        state = _cell(gates, cell, real)
        return state, (state[0], output, gates, cell)

    zeros = jnp.zeros((drives.shape[1], len(recurrent)), drives.dtype)
    _, (outputs, *saved) = jax.lax.scan(step, (zeros, zeros), (drives, mask), reverse=reverse)
    return outputs, (recurrent, mask, *saved)


def _backward(reverse: bool, saved: Any, cotangents: jax.Array) -> tuple[Any, ...]:
    """As autodiff would, but the weights' gradient is one product and not one for each step."""
    recurrent, mask, previous, gates, cells = saved
    transposed = jax.lax.optimization_barrier(recurrent.T)

    def step(state: Any, inputs: Any) -> Any:
        (of_output, of_cell), (cotangent, own_gates, cell, real) = state, inputs
        _, pull_back = jax.vjp(functools.partial(_cell, mask=real), own_gates, cell)
        of_gates, of_cell = pull_back((of_output + cotangent, of_cell))
        return (of_gates @ transposed, of_cell), of_gates

    zeros = jnp.zeros_like(cells[0])
    inputs = cotangents, gates, cells, mask
    _, of_gates = jax.lax.scan(step, (zeros, zeros), inputs, reverse=not reverse)
    rows = jax.lax.optimization_barrier(previous.reshape(-1, len(recurrent)).T)
    return rows @ of_gates.reshape(rows.shape[1], -1), of_gates, None


@functools.partial(jax.custom_vjp, nondiff_argnums=(3,))
def _recur(recurrent: jax.Array, drives: jax.Array, mask: jax.Array, reverse: bool) -> jax.Array:
    return _forward(recurrent, drives, mask, reverse)[0]


_recur.defvjp(_forward, _backward)
