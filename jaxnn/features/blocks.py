"""Run a compiled sliding-window function over sequences of any length, with one shape."""

from collections.abc import Callable, Sequence
from itertools import cycle

import jax
import numpy as np

from jaxnn.machine import own_devices


def blockwise(
    compute: Callable[[np.ndarray], jax.Array],
    sequences: Sequence[np.ndarray],
    counts: Sequence[int],
    *,
    span: int,
    hop: int = 1,
    blocks: Sequence[int] = (512,),
) -> list[np.ndarray]:
    """The first `counts[i]` outputs of `compute` on each sequence.

    Output `j` of `compute` must depend only on the `span` inputs from `j * hop` on. The sequences
    are laid end to end and cut into blocks of one size, so `compute` compiles once for it, short
    sequences share a call, and its working set stays in the cache. That size is the first of
    `blocks` that holds all the outputs, or else the last. The devices take turns.
    """
    if not sequences:
        return []
    firsts = np.cumsum([0] + [-(-len(sequence) // hop) for sequence in sequences])
    wanted = int(firsts[-2] + counts[-1])
    block = next((size for size in blocks if size >= wanted), blocks[-1])
    total = max(1, -(-wanted // block)) * block
    length = max(total, firsts[-1]) * hop + span
    stream = np.zeros((length, *sequences[0].shape[1:]), np.float32)
    for first, sequence in zip(firsts, sequences, strict=False):
        stream[first * hop : first * hop + len(sequence)] = sequence
    width = (block - 1) * hop + span
    parts = []
    for at, device in zip(range(0, total, block), cycle(own_devices()), strict=False):
        with jax.default_device(device):
            parts.append(compute(stream[at * hop : at * hop + width]))
        parts[-1].copy_to_host_async()
    outputs = np.concatenate([np.asarray(part) for part in parts])
    return [outputs[first : first + count] for first, count in zip(firsts, counts, strict=False)]


def repeat_edges(frames: np.ndarray, before: int, after: int) -> np.ndarray:
    """`frames` with its first and last rows repeated, to give them a context."""
    return frames[np.clip(np.arange(-before, len(frames) + after), 0, len(frames) - 1)]
