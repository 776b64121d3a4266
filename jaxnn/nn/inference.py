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
    >>> evaluate(echo, (), ([[0.0, 9.0], [0.0, 9.0]], [1, 0]), metrics={"right": nn.accuracy})["right"]
    0.5
    """
    source = open_source(data, batch_size, 1, prepare is not None)
    job = Job(network, named_measures(loss, metrics), prepare)
    return measure(job, params, source, jax.device_put(shared))


def posteriors(
    network: Network, params: Params, inputs: Any, *, log: bool = False, batch_size: int = 2048
) -> np.ndarray:
    """The probability of each class, or its logarithm, for inputs [examples, ...].

    The examples go through in batches, padded to a power of two, so that memory and the number of
    compilations stay bounded. Inside `jit` or `vmap`, take the softmax of `network.apply` instead.

    >>> echo = Network(lambda key: (), lambda params, inputs: inputs)
    >>> posteriors(echo, (), np.zeros((1, 2)))
    array([[0.5, 0.5]], dtype=float32)
    """
    if batch_size < 1:
        raise InputError(f"batch_size must be at least 1, not {batch_size}")
    inputs, run = as_arrays(inputs), _compiled(network.apply, log)
    size, parts = count_examples(inputs), []
    for start in range(0, size, batch_size):
        count = min(batch_size, size - start)
        rows = slice(start, start + count)
        padded = min(batch_size, 1 << (count - 1).bit_length())
        batch = jax.tree.map(functools.partial(_take, rows=rows, size=padded), inputs)
        parts.append((run(params, batch), count))
    return np.concatenate([np.asarray(part)[:count] for part, count in parts])


@functools.lru_cache(maxsize=128)
def _compiled(apply: Callable[[Params, Any], jax.Array], log: bool) -> Callable[..., jax.Array]:
    normalise = jax.nn.log_softmax if log else jax.nn.softmax
    return jax.jit(lambda params, inputs: normalise(apply(params, inputs)))


def _take(leaf: Any, rows: slice, size: int) -> np.ndarray:
    part = np.asarray(leaf)[rows]
    return part if len(part) == size else np.resize(part, (size, *part.shape[1:]))
