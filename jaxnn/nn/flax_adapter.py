"""Flax modules as networks. Flax itself is imported only when an adapter is called."""

import functools
import inspect
import zlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxnn.nn.network import Network, Stateful

# The arguments by which Flax modules are told that they are training, and the value that says so.
_TRAINING_FLAGS = {
    "train": True,
    "training": True,
    "is_training": True,
    "deterministic": False,
    "use_running_average": False,
}


def _mode(module: Any, training: bool) -> dict[str, bool]:
    accepted = inspect.signature(module.__call__).parameters
    return {name: on == training for name, on in _TRAINING_FLAGS.items() if name in accepted}


def _stream(key: jax.Array, name: str) -> jax.Array:
    return jax.random.fold_in(key, zlib.crc32(name.encode()))


def from_linen(module: Any, example_input: Any, *, rngs: tuple[str, ...] = ("dropout",)) -> Network:
    """A Linen module as a network."""
    example = jax.tree.map(jnp.zeros_like, example_input)

    def init(key: jax.Array) -> Stateful:
        variables = dict(module.init(key, example, **_mode(module, False)))
        return Stateful(variables.pop("params"), variables)

    def apply(params: Stateful, inputs: Any) -> jax.Array:
        variables = {"params": params.weights, **params.statistics}
        return module.apply(variables, inputs, **_mode(module, False))

    def apply_training(params: Stateful, inputs: Any, key: jax.Array) -> tuple[jax.Array, Any]:
        return module.apply(
            {"params": params.weights, **params.statistics},
            inputs,
            rngs={name: _stream(key, name) for name in rngs},
            mutable=list(params.statistics),
            **_mode(module, True),
        )

    return Network(init, apply, apply_training)


@functools.cache
def from_nnx(build: Callable[[Any], Any]) -> Network:
    """An NNX module as a network. `build(rngs)` makes the module from an `nnx.Rngs`."""
    from flax import nnx

    def parts(module: Any) -> tuple[Any, ...]:
        return nnx.split(module, nnx.Param, nnx.RngState, ...)

    def init(key: jax.Array) -> Stateful:
        _, weights, _, statistics = parts(build(nnx.Rngs(key)))
        return Stateful(nnx.to_pure_dict(weights), nnx.to_pure_dict(statistics))

    def restore(params: Stateful, key: jax.Array) -> Any:
        module = build(nnx.Rngs(key))
        nnx.update(module, *params)
        return module

    def apply(params: Stateful, inputs: Any) -> jax.Array:
        module = restore(params, jax.random.key(0))
        module.eval()
        return module(inputs, **_mode(module, False))

    def apply_training(params: Stateful, inputs: Any, key: jax.Array) -> tuple[jax.Array, Any]:
        module = restore(params, key)
        module.train()
        logits = module(inputs, **_mode(module, True))
        return logits, nnx.to_pure_dict(parts(module)[-1])

    return Network(init, jax.jit(apply), apply_training)
