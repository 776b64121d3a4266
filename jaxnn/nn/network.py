"""What a network is: pure functions over a pytree of parameters."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxnn.errors import InputError

Params = Any  # Any pytree of arrays.


class Padded(NamedTuple):
    """Sequences of different lengths in one array.

    Attributes:
        values: [batch, steps, ...]. What lies past a sequence's length is ignored.
        lengths: [batch] integers, the number of real steps in each sequence.

    >>> Padded(jnp.zeros((2, 3)), jnp.array([3, 1])).mask().tolist()
    [[True, True, True], [True, False, False]]
    """

    values: Any
    lengths: Any

    def mask(self) -> jax.Array:
        """[batch, steps]: whether each step is real."""
        return jnp.arange(self.values.shape[1])[None] < jnp.asarray(self.lengths)[:, None]

    def zeroed(self) -> jax.Array:
        """The values, with zeros in the padding."""
        mask = jnp.expand_dims(self.mask(), tuple(range(2, self.values.ndim)))
        return jnp.where(mask, self.values, 0)


def check_padded(inputs: Any) -> Padded:
    """`inputs`, which must be `Padded` with a length for each sequence."""
    if not isinstance(inputs, Padded):
        raise InputError("this network takes lengths: give it nn.Padded(values, lengths)")
    values, lengths = jnp.shape(inputs.values), jnp.shape(inputs.lengths)
    if len(values) < 2 or lengths != values[:1]:
        raise InputError(
            f"Padded takes values [batch, steps, ...] and lengths [batch], not {list(values)} "
            f"and {list(lengths)}"
        )
    return inputs


class Network(NamedTuple):
    """Two pure functions, and three more that a network may offer.

    Attributes:
        init: `init(key) -> params`.
        apply: `apply(params, inputs) -> logits`, as at test time.
        apply_training: `apply_training(params, inputs, key) -> (logits, statistics)`, for a
            network that trains with dropout or running statistics. `statistics` is the new
            `params.statistics` when the parameters are `Stateful`, and None otherwise.
        hidden: `hidden(params, inputs)`, the output of each hidden layer, first to last.
        takes_lengths: Whether the inputs are `Padded`. An output may then depend on any real step
            of its own sequence, but not on the padding or on another sequence. The outputs for
            the padding mean nothing.
        advance: `advance(params, rows, past, spacing) -> (logits, past)`, for a sequence that comes
            a few rows [rows, features] at a time, and whose steps lie `spacing` rows apart. Each
            row completes one output. `past` is None at first, and stands for zeros.

    >>> scale = Network(lambda key: jax.numpy.ones(()), lambda params, inputs: params * inputs)
    >>> float(scale.apply(scale.init(jax.random.key(0)), 3.0))
    3.0
    """

    init: Callable[[jax.Array], Params]
    apply: Callable[[Params, Any], jax.Array]
    apply_training: Callable[[Params, Any, jax.Array], tuple[jax.Array, Any]] | None = None
    hidden: Callable[[Params, Any], list[jax.Array]] | None = None
    takes_lengths: bool = False
    advance: Callable[[Params, jax.Array, Any, int], tuple[jax.Array, Any]] | None = None


class Stateful(NamedTuple):
    """Parameters of which only a part is learnt by gradient.

    The optimiser sees `weights` alone. `Network.apply_training` updates `statistics`.
    """

    weights: Params
    statistics: Params


def split(params: Params) -> tuple[Params, Params]:
    """What the optimiser updates, and the statistics beside it (None if there are none)."""
    return params if isinstance(params, Stateful) else (params, None)


def join(weights: Params, statistics: Params) -> Params:
    """The inverse of `split`."""
    return weights if statistics is None else Stateful(weights, statistics)
