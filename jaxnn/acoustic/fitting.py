"""Train a hybrid model's network on frames that are aligned to units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn import features, nn
from jaxnn.acoustic.examples import Block, Examples, Rounds, sample
from jaxnn.acoustic.hybrid import CHUNK_STEPS, Framing, Hybrid, cropped
from jaxnn.acoustic.mmi import Denominator
from jaxnn.acoustic.optimisation import (
    TEMPO_RANGE,
    OnRound,
    Optimizer,
    Store,
    optimizer_for,
    resumed,
    train_round,
)
from jaxnn.acoustic.scorer import log_priors_of
from jaxnn.nn.losses import Loss

Augment = Callable[[jax.Array, jax.Array, float], jax.Array]  # As `features.augment` is.


def fit_hybrid(
    hybrid: Hybrid,
    shards: Sequence[Examples],
    *,
    epochs: int,
    batch_size: int,
    learning_rate: float,
    augmentation: float = 0.0,
    augment: Augment = features.augment,
    noise: float = 0.0,
    noises: np.ndarray | None = None,
    mmi: float = 0.0,
    optimizer: Optimizer | None = None,
    loss: Loss = nn.cross_entropy,
    realign: Callable[[Hybrid], Sequence[Examples]] | None = None,
    checkpoints: Store | None = None,
    seed: int = 0,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    on_round: OnRound | None = None,
) -> Hybrid:
    """Minimise the `loss` of each frame's unit, and take the priors from the alignments.

    Halfway through, `realign` gives new alignments and the MMI loss joins in with the weight `mmi`.
    Where the examples have adapted frames, the network learns to read those, the plain ones and all
    between. Its state goes to `checkpoints` after each block, and one that is there is resumed.
    Cross-entropy with soft targets, if the examples have any, weighs as much as `loss`.
    `noise` and `noises` are the arguments of `features.degrade`.
    """
    framing, num_units = hybrid.framing, len(hybrid.log_priors)
    blocks = Rounds(shards, framing.reach, seed)
    starts = np.arange(0, blocks.size, CHUNK_STEPS * framing.stride, dtype=np.int32)
    steps = -(-len(starts) * jax.process_count() // batch_size)
    half, rounds = (blocks.rounds_per_epoch * count for count in ((epochs + 1) // 2, epochs))
    optimizer = optimizer_for(steps * rounds, learning_rate, optimizer)
    metrics = {"plain": partial(_with_mmi, loss, 0)}  # MMI's value is known only up to a constant.
    loss, chunks = partial(_with_mmi, loss, mmi), _Chunks.of(hybrid, augmentation, augment, noise)
    checkpoints = {} if checkpoints is None else checkpoints
    state = resumed(nn.initial_state(hybrid.params, optimizer), checkpoints)
    sizes = [int(shard.lengths.sum()) for shard in shards]

    def report(earlier: int, step: int, _: int) -> None:
        on_progress(earlier * steps + step, rounds * steps)

    for first, last in (0, half), (half, rounds):
        if first == last:
            break
        if first and realign:
            shards = blocks.shards = realign(hybrid)
        alignments = [units for index in sample(sizes) for units in shards[index].alignments()]
        log_priors = log_priors_of(np.concatenate(alignments), num_units)
        denominator = (
            Denominator.fit(alignments, log_priors, framing.stride) if first and mmi else None
        )
        left = range(int(state.epoch), last)
        for block in blocks.read_ahead(left, hybrid.standardised):
            params, (record,), state = train_round(
                hybrid.network,
                state,
                starts,
                checkpoints,
                optimizer=optimizer,
                loss=loss,
                metrics=metrics,
                batch_size=batch_size,
                seed=seed,
                prepare=chunks,
                shared=(block, denominator, noises),
                on_progress=partial(report, int(state.epoch)),
            )
            if on_round:
                so_far = replace(hybrid, params=params, log_priors=log_priors)
                on_round(so_far, record["epoch"] / blocks.rounds_per_epoch, epochs, record["plain"])
        hybrid = replace(hybrid, params=state.params, log_priors=log_priors)
    some = sample(sizes, 300_000)  # Enough to hold many voices.
    return hybrid.with_projections([rows for index in some for rows in shards[index].sequences()])


def _with_mmi(
    loss: Loss,
    mmi: float,
    logits: jax.Array,
    targets: tuple[jax.Array, jax.Array | None, Denominator | None],
) -> jax.Array:
    units, soft, denominator = targets
    logits = cropped(logits, CHUNK_STEPS)
    losses = loss(logits, jnp.maximum(units, 0))
    if soft is not None:
        drawn = jnp.take_along_axis(logits, soft, axis=2).mean(axis=2)
        losses = (losses + jax.nn.logsumexp(logits, axis=2) - drawn) / 2
    if denominator is None or not mmi:
        return losses
    return losses + mmi * denominator.loss(logits, units)[:, None] / CHUNK_STEPS


@dataclass(frozen=True)
class _Chunks:
    """Cuts a batch from a block, inside the compiled step."""

    framing: Framing
    augmentation: float
    augment: Augment
    noise: float
    one_utterance: bool  # Whether a chunk stops at the end of its utterance.
    takes_lengths: bool

    @classmethod
    def of(cls, hybrid: Hybrid, augmentation: float, augment: Augment, noise: float) -> "_Chunks":
        alone = not (hybrid.has_finite_reach or hybrid.framing.chunk)
        return cls(
            hybrid.framing, augmentation, augment, noise, alone, hybrid.network.takes_lengths
        )

    def __call__(self, shared: tuple, starts: jax.Array, key: jax.Array | None) -> tuple:
        assert key is not None
        block, denominator, noises = shared
        keys = jax.random.split(key, len(starts))
        values, lengths, units, soft = jax.vmap(partial(self._chunk, block, noises))(starts, keys)
        inputs = nn.Padded(values, lengths) if self.takes_lengths else values
        return inputs, (units, soft, denominator), units >= 0

    def _chunk(
        self, block: Block, noises: jax.Array | None, start: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array | None]:
        """The network's input, how many of its steps are real, and each output's targets."""
        context, stride, margin, _ = self.framing
        centres, length = self.framing.centres(CHUNK_STEPS), CHUNK_STEPS * stride
        timing_key, sound_key, room_key = jax.random.split(key, 3)
        shift, pace, blend = jax.random.uniform(timing_key, (3,), minval=-1)
        tempo = jnp.exp(TEMPO_RANGE * self.augmentation * pace)
        times = tempo * (jnp.arange(centres[-1] + context + 1) - self.framing.reach)
        rows = (start + jnp.round(shift * length + times).astype(jnp.int32)) % len(block.units)
        real = len(rows)
        if self.one_utterance:  # Keep the one in the middle, and pad it with its last frame.
            own = block.utterances[rows] == block.utterances[rows[len(rows) // 2]]
            real = own.sum()
            rows = rows[own.argmax() + jnp.minimum(jnp.arange(len(rows)), real - 1)]
        versions = block.frames[rows].astype(jnp.float32)
        plain, adapted = versions[:, 0], versions[:, -1]
        chunk = plain + jnp.clip(1.3 + 1.6 * blend, 0, 1) * (adapted - plain)  # Mostly adapted.
        if self.noise:
            chunk = features.degrade(room_key, chunk, self.noise, noises)
        if self.augmentation:
            chunk = self.augment(sound_key, chunk, self.augmentation)
        outputs = centres[margin : margin + CHUNK_STEPS]
        units = jnp.where(outputs < real, block.units[rows[outputs]], -1)
        steps = jnp.maximum(1, jnp.sum(centres < real))
        soft = None if block.soft is None else block.soft[rows[outputs]].astype(jnp.int32)
        return features.windows(chunk, centres, context), steps, units, soft
