"""Fine-tune an encoder's top layers together with the network on it. It is slow on a CPU.

The frozen layers below are run once more, and their output is kept among the checkpoints.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn import nn
from jaxnn.acoustic import EncoderFrontend, Examples, Hybrid
from jaxnn.acoustic.encoder_frontend import FRAMES_PER_STEP, joined
from jaxnn.acoustic.optimisation import optimizer_for, resumed, train_round
from jaxnn.asr.model import Model
from jaxnn.asr.results import Progress
from jaxnn.asr.training.alignments import tied, unfinished
from jaxnn.asr.training.checkpoints import Checkpoints
from jaxnn.asr.training.data import TrainingSet
from jaxnn.asr.training.shards import Shard
from jaxnn.pretrained.encoders import SHIFT, transform

_EPOCHS, _LEARNING_RATE = 3, 1e-4  # With AdamW, since Muon would soon overwrite what was learnt.
_ROW_STEPS, _ROWS_PER_DEVICE = 320, 8  # A longer utterance is cut into rows.
_SHARDS_PER_ROUND = 8


def tune_top_layers(
    data: TrainingSet,
    aligned: Sequence[Examples],
    model: Model,
    count: int,
    seed: int,
    on_progress: Progress,
) -> Model:
    """`model` with so many layers tuned, on the units that `aligned` has for each shard."""
    import optax  # Slow to import.

    acoustic = tied(model)
    frontend, head = acoustic.frontend, acoustic.scorer
    assert isinstance(frontend, EncoderFrontend) and isinstance(head, Hybrid)
    cut = frontend.encoder.depth - count
    _run_frozen_layers(data, frontend, cut, on_progress)
    pairs, devices = list(zip(data.shards, aligned, strict=True)), jax.device_count()
    per_epoch = -(-len(pairs) // (_SHARDS_PER_ROUND * jax.process_count()))
    parts = per_epoch * jax.process_count()
    steps = np.concatenate([one.lengths for one in aligned]) / FRAMES_PER_STEP
    size = int(np.ceil(np.ceil((steps + frontend.encoder.silence) / _ROW_STEPS).sum() / parts))

    def rows_of(number: int) -> Any:
        epoch, within = divmod(number, per_epoch)
        random = np.random.default_rng([seed, epoch])
        order = np.resize(random.permutation(len(pairs)), max(len(pairs), parts))
        own = order[within * jax.process_count() + jax.process_index() :: parts]
        rows = [row for index in own for row in _rows(data, *pairs[index])]
        chosen = [rows[at] for at in np.resize(random.permutation(len(rows)), size)]
        states, lengths, units = map(np.stack, zip(*chosen, strict=True))
        return nn.Padded(states, lengths), np.maximum(units, 0), units >= 0

    def adamw(total: int) -> optax.GradientTransformation:
        schedule = optax.linear_onecycle_schedule(total, _LEARNING_RATE, pct_start=0.1)
        return optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(schedule))

    rounds, batch_size = _EPOCHS * per_epoch, _ROWS_PER_DEVICE * devices
    optimizer = optimizer_for(rounds * -(-size * jax.process_count() // batch_size), 0, adamw)
    params = {"blocks": frontend.encoder.params["blocks"][cut:], "head": head.params}
    network = nn.Network(lambda _: params, partial(_apply, frontend, head), takes_lengths=True)
    checkpoints = Checkpoints(data.checkpoints, "top")
    state = resumed(nn.initial_state(jax.device_put(params), optimizer), checkpoints)
    options = {"optimizer": optimizer, "batch_size": batch_size, "seed": seed}
    for number in range(int(state.epoch), rounds):
        on_progress("Fine-tuning the encoder", number, rounds)
        state = train_round(network, state, rows_of(number), checkpoints, **options).state
    frontend = replace(frontend, tuned=jax.device_get(state.params["blocks"]))
    head = replace(head, params=state.params["head"])
    return replace(model, acoustic=replace(acoustic, frontend=frontend, scorer=head))


def _run_frozen_layers(
    data: TrainingSet, frontend: EncoderFrontend, cut: int, on_progress: Progress
) -> None:
    """Keep the last frozen layer's output, beside the frozen layers' share of the features."""
    encoder, frozen = frontend.encoder.up_to(cut), [one for one in frontend.layers if one <= cut]

    def keep(states: list[np.ndarray]) -> np.ndarray:
        rows = joined(frozen, states) if frozen else states[0][:, :0]
        part = rows @ frontend.projection[: rows.shape[1]] + frontend.projection[-1:]
        return np.concatenate([states[cut], part], axis=1, dtype=np.float16)

    for shard in unfinished(data, "frozen", "Running the encoder", on_progress):
        # The top layers must also hear any silence that the encoder adds.
        sounds = [np.pad(one, (0, encoder.silence * SHIFT)) for one in shard.samples(data.store)]
        names = [str(clip.number) for clip in shard.clips]
        outputs = zip(names, encoder.run(sounds, keep), strict=True)
        data.checkpoints[f"frozen-{shard.key}"] = dict(outputs)


def _rows(data: TrainingSet, shard: Shard, aligned: Examples) -> list[tuple[Any, Any, Any]]:
    """Each row's states, its length in steps, and the unit of each frame or else -1."""
    kept, rows = data.checkpoints[f"frozen-{shard.key}"], []
    for clip, units in zip(shard.clips, aligned.alignments(), strict=True):
        states = kept[str(clip.number)]
        for part in np.array_split(np.arange(len(states)), -(-len(states) // _ROW_STEPS)):
            own = units[FRAMES_PER_STEP * part[0] : FRAMES_PER_STEP * (part[-1] + 1)]
            labels = np.pad(own, (0, FRAMES_PER_STEP * _ROW_STEPS - len(own)), constant_values=-1)
            padded = np.pad(states[part], [(0, _ROW_STEPS - len(part)), (0, 0)])
            rows.append((padded, np.int32(len(part)), labels))
    return rows


def _apply(
    frontend: EncoderFrontend, head: Hybrid, params: nn.Params, inputs: nn.Padded
) -> jax.Array:
    """Log posteriors [batch, frames, units] from what `_run_frozen_layers` kept."""
    config, cut = frontend.encoder.config, frontend.encoder.depth - len(params["blocks"])
    rows, features = jnp.split(inputs.values.astype(jnp.float32), [config.width], axis=2)
    states = {}
    for layer, block in enumerate(params["blocks"], cut + 1):
        rows = states[layer] = transform(config, block, rows, inputs.mask())
    upper = joined([layer for layer in frontend.layers if layer > cut], states)
    features += upper @ frontend.projection[-1 - upper.shape[2] : -1]
    frames = features.repeat(FRAMES_PER_STEP, axis=1)
    return jax.vmap(replace(head, params=params["head"]).log_posteriors)(frames)
