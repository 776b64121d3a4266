"""The host's side of training: turn arrays or a stream of batches into blocks of steps."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from numbers import Number
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnn.errors import InputError
from jaxnn.machine import aligned_empty
from jaxnn.nn.devices import Devices

_STREAM_STEPS, _STREAM_BYTES = 64, 2**22  # The most that a block of streamed batches holds.


class Block(NamedTuple):
    """Examples on the device, and which of them each step takes.

    A negative index pads a short batch. It names a real example too, counted from the end, so
    that the network sees only real data, but the loss gives that example no weight.
    """

    examples: Any  # A pytree of [examples, ...].
    order: np.ndarray  # [steps, batch]


class Arrays:
    """Examples that are all in memory. Processes take turns to fill the places of a batch."""

    def __init__(self, examples: Any, batch_size: int, devices: Devices) -> None:
        self.size, self.devices = count_examples(examples), devices
        self.longest = int(devices.exchange(self.size).max())
        places = self.longest * devices.processes
        self.batch_size = min(batch_size, places)
        self.steps: int = -(-places // self.batch_size)
        if self.size < self.longest:
            examples = jax.tree.map(lambda x: np.resize(x, (self.longest, *x.shape[1:])), examples)
        if devices == Devices("cpu"):
            examples = jax.tree.map(_aligned, examples)
        self.examples = devices.put_own(examples)

    def blocks(self, epochs: range, seed: int | None) -> Iterator[Block]:
        """The steps of those epochs, which are shuffled unless `seed` is None."""
        process, processes = self.devices.process, self.devices.processes
        edges = -((process - self.batch_size * np.arange(self.steps + 1)) // processes)
        places = edges[:-1, None] + np.arange(-(-self.batch_size // processes))
        order = np.empty((len(epochs), *places.shape), np.int32)
        for steps, epoch in zip(order, epochs, strict=True):
            shuffled = epoch_order(self.size, seed if self.steps > 1 else None, epoch)
            steps[...] = shuffled.take(places, mode="wrap")
        padding = places >= np.minimum(edges[1:, None], self.size)
        np.subtract(order, self.longest, out=order, where=padding)
        yield Block(self.examples, order.reshape(-1, places.shape[1]))


def _aligned(leaf: Any) -> Any:
    """A large NumPy array, moved to where a CPU device can use it in place.

    XLA would copy it too, but into small pages, which take several times as long to obtain.
    """
    if not isinstance(leaf, np.ndarray) or leaf.nbytes < 2**22:
        return leaf
    moved = aligned_empty(leaf.shape, leaf.dtype)
    moved[...] = leaf
    return moved


class Stream:
    """Batches that the user makes. Neighbours of the same shape travel together."""

    steps = None  # The steps in an epoch are not known in advance.

    def __init__(self, batches: Callable[[int], Iterable[Any]], devices: Devices) -> None:
        self.batches, self.devices = batches, devices

    def blocks(self, epochs: range, seed: int | None) -> Iterator[Block]:
        """The steps of one epoch, in the user's order."""
        (epoch,) = epochs
        block = None
        for _, run in itertools.groupby(self.batches(epoch), key=_example_shapes):
            for block in _pack(run):
                yield block._replace(examples=self.devices.put_own(block.examples))
        if block is None:
            raise InputError(f"the data gave no batches for epoch {epoch + 1}")


Source = Arrays | Stream


def open_source(
    data: Any, batch_size: int, passes: int, prepared: bool, devices: Devices
) -> Source:
    """`data` in any form that `train` takes, to be read `passes` times."""
    convert = as_arrays if prepared else _as_triple
    with devices.agreeing("the shape and type of an example") as facts:
        if batch_size < 1:
            raise InputError(f"batch_size must be at least 1, not {batch_size}")
        if isinstance(data, Iterator) and passes > 1:
            raise InputError(
                "an iterator lasts for one epoch: give a list of batches, or a function from the "
                "epoch's number to an iterator"
            )
        listed = isinstance(data, list) and all(map(_is_batch, data))
        opaque = jax.tree_util.all_leaves([data]) and not hasattr(data, "shape")
        if callable(data) or listed or (opaque and isinstance(data, Iterable)):
            if devices.processes > 1:
                raise InputError(
                    "several processes need their data as arrays, so as to agree on the steps: "
                    "for more than fits in memory, go on training with one part after another"
                )
            batches = data if callable(data) else lambda epoch: data
            return Stream(lambda epoch: map(convert, batches(epoch)), devices)
        examples = convert(data)
        count_examples(examples)
        facts += _example_shapes(examples)[1]
    return Arrays(examples, batch_size, devices)


def epoch_order(size: int, seed: int | None, epoch: int) -> np.ndarray:
    """The order of the examples in an epoch, which does not depend on the epochs before it."""
    if seed is None:
        return np.arange(size)
    return np.random.default_rng([seed, epoch]).permutation(size)


def as_arrays(tree: Any) -> Any:
    """`tree` with arrays for its leaves. A nested list of numbers becomes one array."""
    return jax.tree.map(
        lambda leaf: leaf if isinstance(leaf, jax.Array) else np.asarray(leaf),
        tree,
        is_leaf=_is_list_of_numbers,
    )


def count_examples(tree: Any) -> int:
    """The length of the first axis, which all of the leaves must share."""
    shapes = [leaf.shape for leaf in jax.tree.leaves(tree)]
    if len({shape[:1] for shape in shapes}) != 1 or shapes[0][:1] in [(), (0,)]:
        raise InputError(
            "every array of the data needs the same number of examples, one or more, on its first "
            f"axis, but their shapes are {[list(shape) for shape in shapes]}"
        )
    return shapes[0][0]


def _is_batch(node: Any) -> bool:
    """Whether an item of a list is a whole batch: a tuple, or a list of arrays as loaders make."""
    return isinstance(node, tuple) or (
        isinstance(node, list) and all(hasattr(item, "shape") for item in node)
    )


def _is_list_of_numbers(node: Any) -> bool:
    return (
        isinstance(node, list)
        and len(node) > 0
        and (isinstance(node[0], Number) or _is_list_of_numbers(node[0]))
    )


def _as_triple(data: Any) -> tuple[Any, ...]:
    if not isinstance(data, tuple | list) or len(data) not in (2, 3):
        raise InputError(
            "without `prepare`, data and each batch must be (inputs, targets) or "
            "(inputs, targets, mask)"
        )
    return as_arrays(tuple(data))


def _example_shapes(batch: Any) -> Any:
    leaves, structure = jax.tree.flatten(batch)
    return structure, [(leaf.shape[1:], leaf.dtype) for leaf in leaves]


def _pack(batches: Iterator[Any]) -> Iterator[Block]:
    """Blocks of one shape while no batch is larger than the first, so as to compile once."""
    batch = next(batches, None)
    width = 0
    while batch is not None:
        if (size := count_examples(batch)) > width:
            width, nbytes = size, sum(leaf.nbytes for leaf in jax.tree.leaves(batch))
            capacity = min(max(1, _STREAM_BYTES // nbytes), _STREAM_STEPS) * width
        room = jax.tree.map(lambda x, n=capacity: np.zeros((n, *x.shape[1:]), x.dtype), batch)
        order, filled = [], 0
        while batch is not None and (size := count_examples(batch)) <= width:
            if filled == capacity:
                break
            for target, leaf in zip(jax.tree.leaves(room), jax.tree.leaves(batch), strict=True):
                target[filled : filled + size] = leaf  # Copied now: a loader may reuse its buffer.
            places = np.arange(width)
            order.append(filled + places % size - capacity * (places >= size))
            batch, filled = next(batches, None), filled + width
        yield Block(room, np.array(order, np.int32))
