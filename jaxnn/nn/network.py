"""What a network is: pure functions over a pytree of parameters."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax

Params = Any  # Any pytree of arrays.


class Network(NamedTuple):
    """Two pure functions, and two more that a network may offer.

    Attributes:
        init: `init(key) -> params`.
        apply: `apply(params, inputs) -> logits`, as at test time.
        apply_training: `apply_training(params, inputs, key) -> (logits, statistics)`, for a
            network that trains with dropout or running statistics. `statistics` is the new
            `params.statistics` when the parameters are `Stateful`, and None otherwise.
        hidden: `hidden(params, inputs)`, the output of each hidden layer, first to last.

    >>> scale = Network(lambda key: jax.numpy.ones(()), lambda params, inputs: params * inputs)
    >>> float(scale.apply(scale.init(jax.random.key(0)), 3.0))
    3.0
    """

    init: Callable[[jax.Array], Params]
    apply: Callable[[Params, Any], jax.Array]
    apply_training: Callable[[Params, Any, jax.Array], tuple[jax.Array, Any]] | None = None
    hidden: Callable[[Params, Any], list[jax.Array]] | None = None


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
