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

_CHUNK_STEPS = 48
_TEMPO_RANGE = 0.15


def fit_hybrid(
    hybrid: Hybrid,
    sequences: Sequence[np.ndarray],
    alignments: Sequence[np.ndarray],
    *,
    adapted: Sequence[np.ndarray] | None = None,
    epochs: int,
    batch_size: int = 24,
    learning_rate: float = 7e-3,
    augmentation: float = 0.6,
    realign: Callable[[Hybrid], Sequence[np.ndarray]] | None = None,
    realignments: int = 0,
    seed: int = 0,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Hybrid:
    """Minimise the cross-entropy of each frame's unit, and take the priors from the alignments.

    Given the `adapted` sequences too, the network learns to read them, the plain ones and all between.
    Training stops `realignments` times, evenly spread, to take new alignments from `realign`.
    """
    framing, num_units = hybrid.framing, len(hybrid.log_priors)
    versions = [sequences] if adapted is None else [sequences, adapted]
    frames = np.concatenate(
        [
            repeat_edges(np.stack(own, 1), framing.reach, framing.reach)
            for own in zip(*versions, strict=True)
        ]
    )
    starts = np.arange(0, len(frames), _CHUNK_STEPS * framing.stride, dtype=np.int32)
    steps = -(-len(starts) // batch_size)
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
            batch_size=batch_size,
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
    """Muon, which in the same time leaves a quarter fewer word errors than AdamW."""
    warm_up = max(1, steps // 30)
    schedule = optax.join_schedules(
        [optax.linear_schedule(0, peak, warm_up), optax.linear_schedule(peak, 0, steps - warm_up)],
        [warm_up],
    )
    return optax.contrib.muon(schedule, ns_steps=4, weight_decay=0.1, consistent_rms=0.2)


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
        shift, pace, blend = jax.random.uniform(timing_key, (3,), minval=-1)
        tempo = jnp.exp(_TEMPO_RANGE * self.augmentation * pace)
        times = tempo * (jnp.arange(centres[-1] + context + 1) - self.framing.reach)
        rows = (start + jnp.round(shift * length + times).astype(jnp.int32)) % len(frames)
        plain, adapted = frames[rows, 0], frames[rows, -1]
        chunk = plain + jnp.clip(1.3 + 1.6 * blend, 0, 1) * (adapted - plain)  # Mostly adapted.
        chunk = features.augment(sound_key, chunk, self.augmentation)
        units = labels[rows[centres[margin : margin + _CHUNK_STEPS]]]
        return features.windows(chunk, centres, context), jnp.maximum(units, 0), units >= 0
