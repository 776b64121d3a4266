"""Train a hybrid model's network on frames that are aligned to units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxnn import features, nn
from jaxnn.acoustic.hybrid import Framing, Hybrid, cropped
from jaxnn.acoustic.scorer import log_priors_of
from jaxnn.features.blocks import repeat_edges

_CHUNK_STEPS, _CHUNKS_PER_BATCH = 48, 12
_TEMPO_RANGE = 0.15


def fit_hybrid(
    hybrid: Hybrid,
    sequences: Sequence[np.ndarray],
    alignments: Sequence[np.ndarray],
    *,
    epochs: int,
    learning_rate: float = 3e-3,
    augmentation: float = 1.0,
    realign: Callable[[Hybrid], Sequence[np.ndarray]] | None = None,
    realignments: int = 0,
    seed: int = 0,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Hybrid:
    """Minimise the cross-entropy of each frame's unit, and take the priors from the alignments.

    Training stops `realignments` times, evenly spread, to take new alignments from `realign`.
    """
    framing, num_units = hybrid.framing, len(hybrid.log_priors)
    frames = np.concatenate([repeat_edges(one, framing.reach, framing.reach) for one in sequences])
    starts = np.arange(0, len(frames), _CHUNK_STEPS * framing.stride, dtype=np.int32)
    steps = -(-len(starts) // _CHUNKS_PER_BATCH)
    optimizer = _optimizer(learning_rate, max(10, steps * epochs))
    state, done = hybrid.params, 0
    for stage in np.array_split(np.arange(epochs), min(epochs, realignments + 1)):
        if done and realign:
            alignments = realign(hybrid)
        labels = np.concatenate([np.pad(a, framing.reach, constant_values=-1) for a in alignments])
        state = nn.train(
            hybrid.network,
            state,
            starts,
            optimizer=optimizer,
            loss=_loss,
            batch_size=_CHUNKS_PER_BATCH,
            epochs=len(stage),
            seed=seed,
            prepare=_Chunks(framing, augmentation),
            shared=(frames, labels.astype(np.int32)),
            on_progress=lambda step, _, done=done: on_progress(done + step, steps * epochs),  # type: ignore[misc]
        )
        done += steps * len(stage)
        log_priors = log_priors_of(np.concatenate(alignments), num_units)
        hybrid = replace(hybrid, params=state.params, log_priors=log_priors)
    return hybrid


def _optimizer(peak: float, steps: int) -> optax.GradientTransformation:
    warm_up = max(1, steps // 20)
    schedule = optax.join_schedules(
        [optax.linear_schedule(0, peak, warm_up), optax.linear_schedule(peak, 0, steps - warm_up)],
        [warm_up],
    )
    return optax.adamw(schedule, b2=0.98, weight_decay=0.1)


def _loss(logits: jax.Array, units: jax.Array) -> jax.Array:
    return nn.cross_entropy(cropped(logits, _CHUNK_STEPS), units)


@dataclass(frozen=True)
class _Chunks:
    """Cuts a batch from the stream of all frames, inside the compiled step."""

    framing: Framing
    augmentation: float

    def __call__(
        self, stream: tuple[jax.Array, jax.Array], starts: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, ...]:
        keys = jax.random.split(key, len(starts))
        return jax.vmap(self._chunk, (None, 0, 0))(stream, starts, keys)

    def _chunk(
        self, stream: tuple[jax.Array, jax.Array], start: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, ...]:
        frames, labels = stream
        context, stride, margin = self.framing
        centres, length = self.framing.centres(_CHUNK_STEPS), _CHUNK_STEPS * stride
        timing_key, sound_key = jax.random.split(key)
        shift, pace = jax.random.uniform(timing_key, (2,), minval=-1)
        tempo = jnp.exp(_TEMPO_RANGE * self.augmentation * pace)
        times = tempo * (jnp.arange(centres[-1] + context + 1) - self.framing.reach)
        rows = (start + jnp.round(shift * length + times).astype(jnp.int32)) % len(frames)
        chunk = features.augment(sound_key, frames[rows], self.augmentation)
        units = labels[rows[centres[margin : margin + _CHUNK_STEPS]]]
        return features.windows(chunk, centres, context), jnp.maximum(units, 0), units >= 0
