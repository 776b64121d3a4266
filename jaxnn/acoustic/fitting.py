"""Train a hybrid model's network on frames that are aligned to units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxnn import features, nn
from jaxnn.acoustic.hybrid import Framing, Hybrid, cropped
from jaxnn.acoustic.scorer import log_priors_of
from jaxnn.acoustic.sequence import Rivals
from jaxnn.errors import InputError
from jaxnn.features.blocks import repeat_edges

_CHUNK_STEPS = 48
_TEMPO_RANGE = 0.15


class _Stream(NamedTuple):
    """All utterances end to end, each with its edges repeated."""

    frames: jax.Array  # [frames, plain or adapted, bins]
    units: jax.Array  # [frames]: -1 at the repeated edges
    rivals: Rivals | None


def fit_hybrid(
    hybrid: Hybrid,
    sequences: Sequence[np.ndarray],
    alignments: Sequence[np.ndarray],
    *,
    epochs: int,
    batch_size: int,
    learning_rate: float,
    augmentation: float = 0.0,
    mmi: float = 0.0,
    adapted: Sequence[np.ndarray] | None = None,
    realign: Callable[[Hybrid], Sequence[np.ndarray]] | None = None,
    seed: int = 0,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Hybrid:
    """Minimise the cross-entropy of each frame's unit, and take the priors from the alignments.

    Halfway through, `realign` gives new alignments and the MMI loss joins in with the weight `mmi`.
    Given `adapted` sequences, the network learns to read them, the plain ones and all between.
    """
    framing, num_units = hybrid.framing, len(hybrid.log_priors)
    versions = zip(*([sequences] if adapted is None else [sequences, adapted]), strict=True)
    stacks = (np.stack([hybrid.standardised(one) for one in own], axis=1) for own in versions)
    frames = np.concatenate([repeat_edges(one, framing.reach, framing.reach) for one in stacks])
    starts = np.arange(0, len(frames), _CHUNK_STEPS * framing.stride, dtype=np.int32)
    steps = -(-len(starts) // batch_size)
    optimizer, loss = _optimizer(learning_rate, max(10, steps * epochs)), partial(_loss, mmi)

    def report(earlier: int, step: int, _: int) -> None:
        on_progress(earlier * steps + step, epochs * steps)

    state, half = hybrid.params, (epochs + 1) // 2
    for first, last in (0, half), (half, epochs):
        if first == last:
            break
        if first and realign:
            alignments = realign(hybrid)
        log_priors = log_priors_of(np.concatenate(alignments), num_units)
        rivals = Rivals.fit(alignments, log_priors, framing.stride) if first and mmi else None
        units = np.concatenate([np.pad(a, framing.reach, constant_values=-1) for a in alignments])
        try:
            state = nn.train(
                hybrid.network,
                state,
                starts,
                optimizer=optimizer,
                loss=loss,
                batch_size=batch_size,
                epochs=last - first,
                seed=seed,
                prepare=_Chunks(framing, augmentation),
                shared=(frames, units.astype(np.int32), rivals),
                on_progress=partial(report, first),
            )
        except FloatingPointError as error:
            raise InputError(f"{error}") from error
        hybrid = replace(hybrid, params=state.params, log_priors=log_priors)
    return hybrid.with_projections(sequences if adapted is None else adapted)


def _optimizer(peak: float, steps: int) -> optax.GradientTransformation:
    """Muon, which in the same time leaves about a quarter fewer word errors than AdamW."""
    warm_up = max(1, steps // 30)
    schedule = optax.join_schedules(
        [optax.linear_schedule(0, peak, warm_up), optax.linear_schedule(peak, 0, steps - warm_up)],
        [warm_up],
    )
    return optax.contrib.muon(schedule, ns_steps=4, weight_decay=0.1, consistent_rms=0.2)


def _loss(mmi: float, logits: jax.Array, targets: tuple[jax.Array, Rivals | None]) -> jax.Array:
    units, rivals = targets
    logits = cropped(logits, _CHUNK_STEPS)
    losses = nn.cross_entropy(logits, jnp.maximum(units, 0))
    if rivals is None:
        return losses
    return losses + mmi * rivals.loss(logits, units)[:, None] / _CHUNK_STEPS


@dataclass(frozen=True)
class _Chunks:
    """Cuts a batch from the stream, inside the compiled step."""

    framing: Framing
    augmentation: float

    def __call__(self, shared: tuple, starts: jax.Array, key: jax.Array | None) -> tuple:
        assert key is not None
        stream, keys = _Stream(*shared), jax.random.split(key, len(starts))
        inputs, units = jax.vmap(partial(self._chunk, stream))(starts, keys)
        return inputs, (units, stream.rivals), units >= 0

    def _chunk(
        self, stream: _Stream, start: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        context, stride, margin = self.framing
        centres, length = self.framing.centres(_CHUNK_STEPS), _CHUNK_STEPS * stride
        timing_key, sound_key = jax.random.split(key)
        shift, pace, blend = jax.random.uniform(timing_key, (3,), minval=-1)
        tempo = jnp.exp(_TEMPO_RANGE * self.augmentation * pace)
        times = tempo * (jnp.arange(centres[-1] + context + 1) - self.framing.reach)
        rows = (start + jnp.round(shift * length + times).astype(jnp.int32)) % len(stream.units)
        plain, adapted = stream.frames[rows, 0], stream.frames[rows, -1]
        chunk = plain + jnp.clip(1.3 + 1.6 * blend, 0, 1) * (adapted - plain)  # Mostly adapted.
        if self.augmentation:
            chunk = features.augment(sound_key, chunk, self.augmentation)
        units = stream.units[rows[centres[margin : margin + _CHUNK_STEPS]]]
        return features.windows(chunk, centres, context), units
