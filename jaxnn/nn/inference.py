"""Run a trained network over any amount of data."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from jaxnn.errors import InputError
from jaxnn.nn.batches import as_arrays, count_examples, open_source
from jaxnn.nn.loop import Record, measure, named_measures
from jaxnn.nn.losses import Loss, cross_entropy
from jaxnn.nn.network import Network, Params
from jaxnn.nn.steps import Job, Prepare

_CALL_EXAMPLES = 4096


def evaluate(
    network: Network,
    params: Params,
    data: Any,
    *,
    loss: Loss = cross_entropy,
    metrics: Mapping[str, Loss] | None = None,
    batch_size: int = 256,
    prepare: Prepare | None = None,
    shared: Any = None,
) -> Record:
    """The means of "loss" and of each metric over `data`. The arguments are those of `train`.

    >>> from jaxnn import nn
    >>> echo = Network(lambda key: (), lambda params, inputs: inputs)
    >>> data = [[0.0, 9.0], [0.0, 9.0]], [1, 0]
    >>> evaluate(echo, (), data, metrics={"accuracy": nn.accuracy})["accuracy"]
    0.5
    """
    source = open_source(data, batch_size, 1, prepare is not None)
    job = Job(network, named_measures(loss, metrics), prepare)
    return measure(job, params, source, jax.device_put(shared))


def posteriors(
    network: Network, params: Params, inputs: Any, *, log: bool = False, batch_size: int = 512
) -> np.ndarray:
    """The probability of each class, or its logarithm, for inputs [examples, ...].

    The network sees `batch_size` examples at a time, and a few compilations serve any number of
    examples. Inside `jit` or `vmap`, take the softmax of `network.apply` instead.

    >>> echo = Network(lambda key: (), lambda params, inputs: inputs)
    >>> posteriors(echo, (), np.zeros((1, 2)))
    array([[0.5, 0.5]], dtype=float32)
    """
    if batch_size < 1:
        raise InputError(f"batch_size must be at least 1, not {batch_size}")
    leaves, structure = jax.tree.flatten(as_arrays(inputs))
    leaves, size = [np.asarray(leaf) for leaf in leaves], count_examples(leaves)
    parts, start = [], 0
    while start < size:
        shape = _next_shape(size - start, batch_size)
        batches = jax.tree.unflatten(structure, [_cut(leaf[start:], shape) for leaf in leaves])
        parts.append(_run(network.apply, log, params, batches))
        start += shape[0] * shape[1]
    return np.concatenate(parts)[:size]


def _next_shape(left: int, batch_size: int) -> tuple[int, int]:
    """(batches, examples in each) for a call: whole batches, and then one that is padded."""
    if left < batch_size:
        return 1, min(batch_size, 1 << (left - 1).bit_length())
    batches = max(1, min(left, _CALL_EXAMPLES) // batch_size)
    return 1 << (batches.bit_length() - 1), batch_size


def _cut(leaf: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    count, full_shape = shape[0] * shape[1], shape + leaf.shape[1:]
    return leaf[:count].reshape(full_shape) if count <= len(leaf) else np.resize(leaf, full_shape)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _run(
    apply: Callable[[Params, Any], jax.Array], log: bool, params: Params, batches: Any
) -> jax.Array:
    normalise = jax.nn.log_softmax if log else jax.nn.softmax
    scores = jax.lax.map(lambda inputs: normalise(apply(params, inputs)), batches)
    return scores.reshape(-1, *scores.shape[2:])
