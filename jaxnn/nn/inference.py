"""Run a trained network over any amount of data."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np

from jaxnn.errors import InputError
from jaxnn.nn.batches import as_arrays, count_examples, open_source
from jaxnn.nn.devices import Devices, on_accelerator
from jaxnn.nn.loop import Record, measure, named_measures
from jaxnn.nn.losses import Loss, cross_entropy
from jaxnn.nn.network import Network, Params
from jaxnn.nn.steps import Job, Prepare
from jaxnn.nn.threads import map_in_threads

# A compiled call takes several batches, up to these limits. Larger buffers would miss the cache.
_CALL_EXAMPLES, _CALL_BYTES = 4096, 2**21
_ACCELERATOR_CALL_BYTES = 2**23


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

    Like `posteriors`, it uses the devices of this process and involves no other.

    >>> from jaxnn import nn
    >>> echo = Network(lambda key: (), lambda params, inputs: inputs)
    >>> data = [[0.0, 9.0], [0.0, 9.0]], [1, 0]
    >>> evaluate(echo, (), data, metrics={"accuracy": nn.accuracy})["accuracy"]
    0.5
    """
    devices = Devices.visible(local=True)
    source = open_source(data, batch_size, 1, prepare is not None, devices)
    job = Job(network, named_measures(loss, metrics), prepare, devices)
    return measure(job, devices.put_common(params), source, devices.put_own(shared))


def posteriors(
    network: Network, params: Params, inputs: Any, *, log: bool = False, batch_size: int = 512
) -> np.ndarray:
    """The probability of each class, or its logarithm, for inputs [examples, ...].

    The network sees `batch_size` examples at a time, and a few compilations serve any number of
    examples. This process's devices take turns. Inside `jit` or `vmap`, take the softmax of
    `network.apply` instead.

    >>> echo = Network(lambda key: (), lambda params, inputs: inputs)
    >>> posteriors(echo, (), np.zeros((1, 2)))
    array([[0.5, 0.5]], dtype=float32)
    """
    if batch_size < 1:
        raise InputError(f"batch_size must be at least 1, not {batch_size}")
    inputs = as_arrays(inputs)
    size = count_examples(inputs)
    groups = list(_groups(inputs, size, batch_size))
    if len(groups) == 1:
        return np.array(_run(network.apply, log, params, groups[0]))[:size]
    copies = Devices.visible(local=True).put_on_each(params)

    def run(index: int) -> np.ndarray:
        return jax.device_get(_run(network.apply, log, copies[index % len(copies)], groups[index]))

    # Several calls run at once, so that one computes while another's result is being copied.
    parts = map_in_threads(run, range(len(groups)), 2 + 2 * len(copies))
    first, start = next(parts), 0
    result = np.empty((size, *first.shape[1:]), first.dtype)
    for part in itertools.chain([first], parts):
        result[start : start + len(part)] = part[: size - start]
        start += len(part)
    return result


def _groups(inputs: Any, size: int, batch_size: int) -> Iterator[Any]:
    """Each call's inputs, as [batches, examples, ...] in powers of two, perhaps padded."""
    leaves, structure = jax.tree.flatten(inputs)
    leaves, start = [np.asarray(leaf) for leaf in leaves], 0
    room = _ACCELERATOR_CALL_BYTES if on_accelerator() else _CALL_BYTES
    most = min(_CALL_EXAMPLES, room // max(1, sum(leaf[:1].nbytes for leaf in leaves)))
    while (left := size - start) > 0:
        batches = max(1, min(left, most) // batch_size)
        shape = 1 << (batches.bit_length() - 1), min(batch_size, 1 << (left - 1).bit_length())
        yield jax.tree.unflatten(structure, [_cut(leaf[start:], shape) for leaf in leaves])
        start += shape[0] * shape[1]


def _cut(leaf: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    count, full_shape = shape[0] * shape[1], shape + leaf.shape[1:]
    return leaf[:count].reshape(full_shape) if count <= len(leaf) else np.resize(leaf, full_shape)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _run(
    apply: Callable[[Params, Any], jax.Array], log: bool, params: Params, batches: Any
) -> jax.Array:
    normalise = jax.nn.log_softmax if log else jax.nn.softmax
    one = functools.partial(apply, params)
    # A small batch would leave most of an accelerator idle, so there a call's batches run at once.
    scores = normalise(jax.vmap(one)(batches) if on_accelerator() else jax.lax.map(one, batches))
    count = jax.tree.leaves(batches)[0].shape[1]
    if scores.ndim < 3 or scores.shape[1] != count:
        raise InputError(
            f"inputs need a first axis of examples: for {count} of them, the network gave "
            f"{list(scores.shape[1:])} and not [{count}, ..., classes]"
        )
    if scores.shape[-1] == 1:  # Its softmax would be 1 for any input.
        raise InputError("posteriors need two or more classes: for one output, call network.apply")
    return scores.reshape(-1, *scores.shape[2:])
