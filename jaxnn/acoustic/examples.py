"""Aligned speech of any amount, as shuffled blocks of one size that each fit in memory."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import cycle, islice
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnn.features.blocks import repeat_edges
from jaxnn.machine import aligned_empty
from jaxnn.nn.devices import Devices
from jaxnn.streams import ahead

FRAMES_IN_MEMORY = 2_200_000  # About six hours.
_BLOCK_BYTES = 2**29  # So a block has fewer frames if they are an encoder's, which are wide.


class Examples(NamedTuple):
    """One shard of aligned utterances, end to end. They are fetched only when they are needed."""

    lengths: np.ndarray  # [utterances]
    frames: Callable[[], np.ndarray]  # [frames, versions, dim]: plain first, and adapted last.
    units: Callable[[], np.ndarray]  # [frames]
    soft: Callable[[], np.ndarray] | None = None  # [frames, draws] from a teacher's posteriors.

    @classmethod
    def of(cls, frames: np.ndarray, units: np.ndarray) -> "Examples":
        """One utterance that is in memory: frames [frames, dim] and the unit of each."""
        return cls(np.array([len(units)]), lambda: frames[:, None], lambda: units)

    def only(self, kept: np.ndarray) -> "Examples":
        """Those utterances that `kept` marks."""
        rows = slice(None) if kept.all() else kept.repeat(self.lengths)

        def part(fetch: Callable[[], np.ndarray]) -> Callable[[], np.ndarray]:
            return lambda: fetch()[rows]

        soft = part(self.soft) if self.soft else None
        return Examples(self.lengths[kept], part(self.frames), part(self.units), soft)

    def sequences(self) -> list[np.ndarray]:
        """The adapted frames of each utterance."""
        return self.split(self.frames()[:, -1].astype(np.float32))

    def alignments(self) -> list[np.ndarray]:
        return self.split(self.units().astype(np.int32))

    def split(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.split(rows, self.lengths.cumsum()[:-1])


def sample(sizes: Sequence[int], most: int | None = None) -> list[int]:
    """The indices of all items, or of a random few whose sizes reach `most` frames.

    >>> sample([5, 5, 5]), len(sample([5] * 100, most=12))
    ([0, 1, 2], 3)
    """
    order = np.random.default_rng(0).permutation(len(sizes))
    reached = np.searchsorted(np.cumsum(np.take(sizes, order)), most or FRAMES_IN_MEMORY)
    return sorted(order[: reached + 1].tolist())


def block_frames(frame_bytes: int) -> int:
    """The most frames of this size that are laid out for training at once."""
    return min(FRAMES_IN_MEMORY, _BLOCK_BYTES // frame_bytes)


class Block(NamedTuple):
    """Utterances end to end."""

    frames: Any  # [frames, versions, dim]
    units: Any  # [frames]: -1 in the margins.
    utterances: Any  # [frames]: a number that changes where an utterance's margin begins.
    soft: Any = None  # [frames, draws]


class Rounds:
    """Each epoch lays the shards end to end in a new order, and cuts that into equal blocks.

    A *round* is one block for each process. Every utterance gets `margin` frames on each side,
    which repeat its edges and have the unit -1.
    """

    def __init__(self, shards: Sequence[Examples], margin: int, seed: int) -> None:
        self.shards, self.margin, self.seed = shards, margin, seed
        self.sizes = np.array([(shard.lengths + 2 * margin).sum() for shard in shards])
        self.row = shards[0].frames().shape[1:]
        share = -(-int(self.sizes.sum()) // jax.process_count())
        self.draws = shards[0].soft().shape[1] if shards[0].soft else 0
        self.frame_bytes = 2 * (math.prod(self.row) + self.draws) + 8
        self.rounds_per_epoch = -(-share // block_frames(self.frame_bytes))
        self.size = -(-share // self.rounds_per_epoch)

    def read_ahead(
        self, rounds: Iterable[int], convert: Callable[[np.ndarray], np.ndarray]
    ) -> Iterator[Block]:
        """This process's block for each of some consecutive rounds.

        An accelerator would wait for the host to lay out each block. So if it has room, it keeps
        the blocks of the first epoch, and they serve for all.
        """
        devices, size = Devices.visible(), self.size * self.frame_bytes
        if devices.processes > 1 or not devices.has_room_for(size * self.rounds_per_epoch):
            return self._stream(rounds, convert)
        places = [number % self.rounds_per_epoch for number in rounds]
        first = places[: self.rounds_per_epoch]
        return islice(cycle(map(devices.put_own, self._stream(first, convert))), len(places))

    def _stream(
        self, rounds: Iterable[int], convert: Callable[[np.ndarray], np.ndarray]
    ) -> Iterator[Block]:
        """The block for each round. The next is read while one is in use."""
        with ThreadPoolExecutor(1) as reader:
            coming = (reader.submit(self._read, number, convert) for number in rounds)
            yield from map(Future.result, ahead(coming, 1))

    def _read(self, number: int, convert: Callable[[np.ndarray], np.ndarray]) -> Block:
        epoch, within = divmod(number, self.rounds_per_epoch)
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.shards))
        first = (within * jax.process_count() + jax.process_index()) * self.size
        ends = self.sizes[order].cumsum() - first
        frames, units = (
            aligned_empty((self.size, *self.row), np.float16),
            np.full(self.size, -1, np.int32),
        )
        soft = np.zeros((self.size, self.draws), np.int16)
        lengths = np.concatenate([self.shards[index].lengths for index in order]) + 2 * self.margin
        bounds = np.clip(np.append(0, lengths.cumsum()) - first, 0, self.size)
        utterances = np.arange(len(bounds), dtype=np.int32).repeat(
            np.diff(bounds, append=self.size)
        )
        frames[max(0, ends[-1]) :] = 0  # Past the last shard.
        for index, start, end in zip(order, ends - self.sizes[order], ends, strict=True):
            if end > 0 and start < self.size:
                shard, margin = self.shards[index], self.margin
                padded = (repeat_edges(one, margin, margin) for one in shard.split(shard.frames()))
                rows = convert(np.concatenate(list(padded)))
                labels = [np.pad(one, margin, constant_values=-1) for one in shard.alignments()]
                inside = slice(max(0, -start), self.size - start)
                frames[max(0, start) : end] = rows[inside]
                units[max(0, start) : end] = np.concatenate(labels)[inside]
                if shard.soft:
                    draws = [repeat_edges(one, margin, margin) for one in shard.split(shard.soft())]
                    soft[max(0, start) : end] = np.concatenate(draws)[inside]
        return Block(frames, units, utterances, soft if self.draws else None)
