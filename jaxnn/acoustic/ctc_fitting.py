"""Train a network by CTC, on whole utterances and their tokens.

Utterances are packed end to end into rows of one length, and a row's tokens are those of its
utterances in order. So one shape is compiled, and little of it is padding.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn import features, hmm, nn
from jaxnn.acoustic import examples
from jaxnn.acoustic.fitting import Augment
from jaxnn.acoustic.hybrid import CHUNK_STEPS, Framing, Hybrid, cropped
from jaxnn.acoustic.optimisation import (
    TEMPO_RANGE,
    OnRound,
    Optimizer,
    Store,
    optimizer_for,
    resumed,
    train_round,
)
from jaxnn.streams import ahead

BLANK = 0
_LEAST_CHUNKS = 3  # In a row.


class Transcribed(NamedTuple):
    """One shard of utterances. Their frames are fetched only when they are needed."""

    lengths: np.ndarray  # [utterances], in frames.
    frames: Callable[[], Sequence[np.ndarray]]  # Normalised, [frames, dim] for each.
    tokens: Sequence[np.ndarray]


class _Rows(NamedTuple):
    frames: Any  # [rows, frames, dim]: each row is padded with its last frame.
    steps: Any  # [rows]: how many are not padding.
    tokens: Any  # [rows, tokens]
    num_tokens: Any  # [rows]


def steps_needed(tokens: np.ndarray) -> int:
    """A step for each token, for a blank between equal ones, and for a blank at the end.

    >>> steps_needed(np.array([5, 5, 2]))
    5
    """
    return len(tokens) + int(np.sum(tokens[1:] == tokens[:-1])) + 1


def fit_ctc(
    hybrid: Hybrid,
    shards: Sequence[Transcribed],
    *,
    epochs: int,
    batch_size: int,
    learning_rate: float,
    augmentation: float = 0.0,
    augment: Augment = features.augment,
    noise: float = 0.0,
    optimizer: Optimizer | None = None,
    checkpoints: Store | None = None,
    seed: int = 0,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    on_round: OnRound | None = None,
) -> Hybrid:
    """Minimise the CTC loss for each token. Every utterance must have its `steps_needed`.

    The arguments are those of `fit_hybrid`, and a batch holds about as much speech as there.
    """
    packer = _Packer(shards, hybrid.stride, augmentation, seed)
    devices, rounds = jax.device_count(), epochs * packer.rounds_per_epoch
    batch_size = devices * max(1, round(batch_size * CHUNK_STEPS / packer.steps / devices))
    steps = -(-packer.rows * jax.process_count() // batch_size)
    optimizer = optimizer_for(steps * rounds, learning_rate, optimizer)
    checkpoints = {} if checkpoints is None else checkpoints
    state = resumed(nn.initial_state(hybrid.params, optimizer), checkpoints)
    options = {"optimizer": optimizer, "batch_size": batch_size, "seed": seed}
    options["loss"] = partial(_loss, packer.steps)
    options["prepare"] = _Batches(
        hybrid.framing, augmentation, augment, noise, hybrid.network.takes_lengths
    )

    def report(earlier: int, step: int, _: int) -> None:
        on_progress(earlier * steps + step, rounds * steps)

    with ThreadPoolExecutor(1) as reader:
        coming = (reader.submit(packer.read, number) for number in range(int(state.epoch), rounds))
        for rows in map(Future.result, ahead(coming, 1)):
            progress = partial(report, int(state.epoch))
            params, (record,), state = train_round(
                hybrid.network, state, rows, checkpoints, on_progress=progress, **options
            )
            if on_round:
                done = record["epoch"] / packer.rounds_per_epoch
                on_round(replace(hybrid, params=params), done, epochs, record["loss"])
    return replace(hybrid, params=state.params)


def _loss(steps: int, logits: jax.Array, targets: tuple[jax.Array, ...]) -> jax.Array:
    return hmm.ctc_loss(cropped(logits, steps), *targets, blank=BLANK) / jnp.maximum(targets[2], 1)


class _Packer:
    """Makes the rows of each round, which is as much of an epoch as the processes' memory holds."""

    def __init__(
        self, shards: Sequence[Transcribed], stride: int, augmentation: float, seed: int
    ) -> None:
        self.shards, self.stride, self.augmentation, self.seed = shards, stride, augmentation, seed
        self.places = [(n, at) for n, one in enumerate(shards) for at in range(len(one.lengths))]
        self.tokens = [tokens for shard in shards for tokens in shard.tokens]
        self.natural_steps = -(-np.concatenate([shard.lengths for shard in shards]) // stride)
        self.least_steps = np.array(list(map(steps_needed, self.tokens)))
        self.counts = np.array(list(map(len, self.tokens)))
        total = int(self.natural_steps.sum())
        chunks = max(_LEAST_CHUNKS, -(-int(self.natural_steps.max()) // CHUNK_STEPS))
        self.steps = chunks * CHUNK_STEPS
        # Room for a row of speech that is half as fast again as the mean.
        self.width = max(1, self.counts.max(), int(1.5 * self.steps * self.counts.sum() / total))
        processes = jax.process_count()
        most = examples.block_frames(2 * shards[0].frames()[0].shape[1])
        self.rounds_per_epoch = -(-total * stride // (processes * most))
        self.rows = max(len(self._plan(0, process)) for process in range(processes))

    def read(self, number: int) -> _Rows:
        """This process's rows. Some are dropped or repeated, so that every round has as many."""
        plan = self._plan(number, jax.process_index())
        wanted = {self.places[index][0] for row in plan for index, _ in row}
        loaded = {n: [one.astype(np.float16) for one in self.shards[n].frames()] for n in wanted}

        def stretched(index: int, steps: int) -> np.ndarray:
            shard, at = self.places[index]
            frames, count = loaded[shard][at], steps * self.stride
            return frames[np.arange(count) * len(frames) // count]

        def row(members: list[tuple[int, int]]) -> _Rows:
            frames = np.concatenate([stretched(*member) for member in members])
            tokens = np.concatenate([self.tokens[index] for index, _ in members])
            return _Rows(
                frames.take(np.arange(self.steps * self.stride), axis=0, mode="clip"),
                np.int32(len(frames) // self.stride),
                np.pad(tokens, (0, self.width - len(tokens))).astype(np.int32),
                np.int32(len(tokens)),
            )

        rows = [row(plan[at % len(plan)]) for at in range(self.rows)]
        return _Rows(*map(np.stack, zip(*rows, strict=True)))

    def _plan(self, number: int, process: int) -> list[list[tuple[int, int]]]:
        """For each row: its utterances, and the steps to which each is stretched."""
        epoch, within = divmod(number, self.rounds_per_epoch)
        ranks = np.random.default_rng([self.seed, epoch]).permutation(len(self.shards))
        order = np.argsort([ranks[shard] for shard, _ in self.places], kind="stable")
        parts = np.array_split(order, self.rounds_per_epoch * jax.process_count())
        part = parts[within * jax.process_count() + process]
        random = np.random.default_rng([self.seed, number, process, 1])
        own = random.permutation(part if len(part) else order)
        change = TEMPO_RANGE * self.augmentation * random.uniform(-1, 1, len(own))
        steps = np.round(self.natural_steps[own] * np.exp(change)).astype(int)
        steps = np.clip(steps, self.least_steps[own], self.steps)

        rows: list[list[tuple[int, int]]] = [[] for _ in own]
        free_steps, free_tokens = np.full(len(own), self.steps), np.full(len(own), self.width)
        for index, size in zip(own.tolist(), steps.tolist(), strict=True):
            first = int(np.argmax((free_steps >= size) & (free_tokens >= self.counts[index])))
            rows[first].append((index, size))
            free_steps[first] -= size
            free_tokens[first] -= self.counts[index]
        return list(filter(None, rows))


@dataclass(frozen=True)
class _Batches:
    """Augments rows and cuts their windows, inside the compiled step."""

    framing: Framing
    augmentation: float
    augment: Augment
    noise: float
    takes_lengths: bool

    def __call__(self, _: None, rows: _Rows, key: jax.Array | None) -> tuple:
        assert key is not None
        framing, (count, length, dim) = self.framing, rows.frames.shape
        chunks = rows.frames.astype(jnp.float32).reshape(-1, CHUNK_STEPS * framing.stride, dim)
        chunks = jax.vmap(self._augmented)(jax.random.split(key, len(chunks)), chunks)
        centres = framing.centres(length // framing.stride) - framing.reach + framing.stride // 2
        windows = partial(features.windows, centres=centres, context=framing.context)
        values = jax.vmap(windows)(chunks.reshape(count, length, dim))
        inputs = (
            nn.Padded(values, rows.steps + 2 * framing.margin) if self.takes_lengths else values
        )
        weights = jnp.maximum(rows.num_tokens, 1).astype(jnp.float32)
        return inputs, (rows.steps, rows.tokens, rows.num_tokens), weights

    def _augmented(self, key: jax.Array, chunk: jax.Array) -> jax.Array:
        sound_key, room_key = jax.random.split(key)
        if self.noise:
            chunk = features.degrade(room_key, chunk, self.noise)
        if self.augmentation:
            chunk = self.augment(sound_key, chunk, self.augmentation)
        return chunk
