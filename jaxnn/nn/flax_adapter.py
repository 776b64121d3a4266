"""Flax modules as networks. Flax itself is imported only when it is needed."""

import functools
import inspect
from collections.abc import Callable, Container
from typing import Any

import jax
import jax.numpy as jnp

from jaxnn.nn.network import Network, Padded, Stateful, check_padded

# The names by which Flax modules are told that they are training, and the value that says so.
_TRAINING_FLAGS = {
    "train": True,
    "training": True,
    "is_training": True,
    "deterministic": False,
    "use_running_average": False,
}
_LENGTH_NAMES = "lengths", "seq_lengths"  # The second is what Flax's own RNN calls them.


def from_linen(module: Any, example_input: Any) -> Network:
    """A Linen module as a network. Only the shape and dtype of `example_input` count.

    Its parameters are `Stateful`: the "params" collection, and the others, such as "batch_stats".
    An argument of `__call__` or a field that is named `train`, `training`, `is_training`,
    `deterministic` or `use_running_average` is set to suit training or testing.

    If `__call__` has an argument named `lengths` or `seq_lengths`, the network takes `Padded`
    inputs, and the module gets their values, with zeros in the padding, and their lengths. Another
    module gets the `Padded` itself, if `example_input` is one.

    >>> from flax import linen
    >>> network = from_linen(linen.Dense(3), jnp.zeros((1, 5)))
    >>> network.apply(network.init(jax.random.key(0)), jnp.ones((4, 5))).shape
    (4, 3)
    """
    if _length_name(module) and not isinstance(example_input, Padded):
        example_input = Padded(example_input, jnp.zeros(len(example_input), jnp.int32))
    shapes, structure = jax.tree.flatten(jax.eval_shape(lambda inputs: inputs, example_input))
    try:
        hash(module)
    except TypeError:  # It has a list for a field, say, so it cannot be looked up.
        return _from_linen.__wrapped__(module, structure, tuple(shapes))
    return _from_linen(module, structure, tuple(shapes))


@functools.lru_cache(maxsize=128)
def _from_linen(module: Any, structure: Any, shapes: tuple[Any, ...]) -> Network:
    def call(method: str, training: bool, first: Any, inputs: Any, **options: Any) -> Any:
        inputs, lengths = _arguments(module, inputs)
        flags = _flags(inspect.signature(module.__call__).parameters, training)
        fields = _flags(module.__dataclass_fields__.keys() - flags.keys(), training)
        return getattr(module.clone(**fields), method)(first, inputs, **lengths, **options, **flags)

    def init(key: jax.Array) -> Stateful:
        example = jax.tree.unflatten(structure, [jnp.zeros_like(shape) for shape in shapes])
        variables = dict(call("init", False, key, example))
        return Stateful(variables.pop("params", {}), variables)

    def apply(params: Stateful, inputs: Any) -> jax.Array:
        return call("apply", False, {"params": params.weights, **params.statistics}, inputs)

    def apply_training(params: Stateful, inputs: Any, key: jax.Array) -> tuple[jax.Array, Any]:
        variables = {"params": params.weights, **params.statistics}
        # Linen draws every stream that it is not given, "dropout" among them, from "params".
        options = {"rngs": {"params": key}, "mutable": list(params.statistics)}
        logits, statistics = call("apply", True, variables, inputs, **options)
        return logits, dict(statistics)

    padded = isinstance(jax.tree.unflatten(structure, shapes), Padded)
    return Network(jax.jit(init), jax.jit(apply), apply_training, takes_lengths=padded)


def from_nnx(module: Any) -> Network:
    """An NNX module, or a function from an `nnx.Rngs` to one, as a network.

    From a function, `init` draws new weights. From a module, it gives those that the module has
    now. The parameters are `Stateful`: the `nnx.Param`s, and the other variables, such as batch
    statistics. `nnx.update(module, *params)` writes them back into a module.

    The module is put in `train()` or `eval()` mode, and `__call__` gets flags and lengths as in
    `from_linen`.
    """
    from flax import nnx

    if isinstance(module, nnx.Module):
        snapshot = nnx.clone(module)
        return _from_nnx.__wrapped__(lambda rngs: nnx.clone(snapshot))
    return _from_nnx(module)


@functools.lru_cache(maxsize=128)
def _from_nnx(build: Callable[[Any], Any]) -> Network:
    from flax import nnx

    def variables(module: Any) -> Stateful:
        weights, _, statistics = nnx.state(module, nnx.Param, nnx.RngState, ...)
        return Stateful(nnx.to_pure_dict(weights), nnx.to_pure_dict(statistics))

    def restore(params: Stateful) -> Any:
        """A fresh module that holds `params`. XLA drops the draws of its initial weights."""
        graph, state = nnx.split(build(nnx.Rngs(0)))
        module = nnx.merge(graph, jax.tree.map(jnp.asarray, state))
        nnx.update(module, *params)
        return module

    def call(module: Any, inputs: Any, training: bool) -> jax.Array:
        (module.train if training else module.eval)()
        inputs, lengths = _arguments(module, inputs)
        flags = _flags(inspect.signature(module.__call__).parameters, training)
        return module(inputs, **lengths, **flags)

    def apply_training(params: Stateful, inputs: Any, key: jax.Array) -> tuple[jax.Array, Any]:
        module = restore(params)
        old, structure = jax.tree.flatten(nnx.state(module, nnx.RngKey))
        new = [jax.random.split(jax.random.fold_in(key, i), k.shape) for i, k in enumerate(old)]
        nnx.update(module, jax.tree.unflatten(structure, new))
        return call(module, inputs, True), variables(module).statistics

    return Network(
        init=lambda key: variables(build(nnx.Rngs(key))),
        apply=jax.jit(lambda params, inputs: call(restore(params), inputs, False)),
        apply_training=apply_training,
        takes_lengths=_length_name(nnx.eval_shape(lambda: build(nnx.Rngs(0)))) is not None,
    )


def _length_name(module: Any) -> str | None:
    parameters = inspect.signature(module.__call__).parameters
    return next((name for name in _LENGTH_NAMES if name in parameters), None)


def _arguments(module: Any, inputs: Any) -> tuple[Any, dict[str, jax.Array]]:
    """The module's first argument, and the lengths by name if it takes them."""
    if name := _length_name(module):
        return check_padded(inputs).zeroed(), {name: inputs.lengths}
    return inputs, {}


def _flags(names: Container[str], training: bool) -> dict[str, bool]:
    return {name: on == training for name, on in _TRAINING_FLAGS.items() if name in names}
