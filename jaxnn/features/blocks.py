"""Run a compiled sliding-window function over sequences of any length, with one shape."""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle

import jax
import numpy as np

from jaxnn.machine import own_devices
from jaxnn.nn.devices import on_accelerator
from jaxnn.streams import ahead

_BLOCKS_AHEAD = 24  # For each device. With over 32 under way, JAX makes the caller wait.
_ACCELERATOR_FACTOR = 8  # A block that fits a CPU's cache would leave most of a card idle.


def block_size(sizes: Sequence[int], wanted: int) -> int:
    """The first of the rising `sizes` that holds all that is `wanted`, or else the last.

    An accelerator compiles slowly and computes quickly. So it always takes the last size, or a
    multiple of that if there is work enough.
    """
    if not on_accelerator():
        return next((size for size in sizes if size >= wanted), sizes[-1])
    large = _ACCELERATOR_FACTOR * sizes[-1]
    return large if wanted > large // 2 else sizes[-1]


def blockwise(
    compute: Callable[[np.ndarray], jax.Array],
    sequences: Sequence[np.ndarray],
    counts: Sequence[int],
    *,
    span: int,
    hop: int = 1,
    blocks: Sequence[int] = (512,),
) -> Iterator[np.ndarray]:
    """The first `counts[i]` outputs of `compute` on each sequence, computed ahead of the caller.

    Output `j` of `compute` must depend only on the `span` inputs from `j * hop` on. The sequences
    are laid end to end and cut into blocks of one size, so `compute` compiles once for it, short
    sequences share a call, and its working set stays in the cache. `block_size` chooses that
    size from `blocks`. The devices take turns.
    """
    if not sequences:
        return iter(())
    firsts = np.cumsum([0] + [-(-len(sequence) // hop) for sequence in sequences])
    wanted = int(firsts[-2] + counts[-1])
    block = block_size(blocks, wanted)
    total = max(1, -(-wanted // block)) * block
    length = max(total, firsts[-1]) * hop + span
    stream = np.zeros((length, *sequences[0].shape[1:]), np.float32)
    for first, sequence in zip(firsts, sequences, strict=False):
        stream[first * hop : first * hop + len(sequence)] = sequence
    width = (block - 1) * hop + span

    def start(at: int, device: jax.Device) -> jax.Array:
        with jax.default_device(device):
            outputs = compute(stream[at * hop : at * hop + width])
        outputs.copy_to_host_async()
        return outputs

    devices = own_devices()
    count = _BLOCKS_AHEAD * blocks[-1] // max(block, blocks[-1])  # Fewer of the large ones.
    started = ahead(map(start, range(0, total, block), cycle(devices)), count * len(devices))
    return _stretches(map(np.asarray, started), firsts[:-1].tolist(), counts)


def _stretches(
    blocks: Iterator[np.ndarray], firsts: Sequence[int], counts: Sequence[int]
) -> Iterator[np.ndarray]:
    """Each run of `count` rows from `first`, in blocks that lie end to end."""
    block, start = next(blocks), 0
    for first, count in zip(firsts, counts, strict=True):
        parts = [block[max(0, first - start) : first + count - start]]
        while first + count > start + len(block):
            block, start = next(blocks), start + len(block)
            parts.append(block[max(0, first - start) : first + count - start])
        yield np.concatenate(parts)


def repeat_edges(frames: np.ndarray, before: int, after: int) -> np.ndarray:
    """`frames` with its first and last rows repeated, to give them a context."""
    return frames.take(np.arange(-before, len(frames) + after), axis=0, mode="clip")
