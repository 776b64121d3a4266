"""The network stage on a frozen encoder: a small network learns from its cached features."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from jaxnn.acoustic import Examples, Hybrid
from jaxnn.asr.model import Model
from jaxnn.asr.results import Progress, no_progress
from jaxnn.asr.training import held_out
from jaxnn.asr.training.alignments import align, realign, tied
from jaxnn.asr.training.checkpoints import Checkpoints, digest
from jaxnn.asr.training.data import TrainingSet
from jaxnn.asr.training.encoding import DIM, Encoded, fit_frontend
from jaxnn.asr.training.monitor import Monitor
from jaxnn.asr.training.networks import NetworkMaker, described, train_network, with_network
from jaxnn.asr.training.recipes import Recipe, as_recipe
from jaxnn.asr.training.top_layers import tune_top_layers
from jaxnn.pretrained.encoders import Encoder


class OnEncoder(NamedTuple):
    model: Model
    examples: list[Examples]  # Each shard's features before any tuning, and last alignments.


def train_on_encoder(
    data: TrainingSet,
    first: Model,
    encoder: Encoder,
    *,
    recipe: Recipe | str = "default",
    network: NetworkMaker | None = None,
    held: np.ndarray | None = None,
    noises: Sequence[np.ndarray] = (),
    seed: int = 0,
    on_progress: Progress = no_progress,
    monitor: Monitor | None = None,
) -> OnEncoder:
    """A network on the encoder's features, for the units and from the alignments of `first`.

    `data` must have been prepared with its samples. Clips that `held` marks are not trained on.
    `noises` are 16 kHz recordings, which are added to the share of copies that the recipe gives.
    """
    recipe = data.sized(replace(as_recipe(recipe), encoder=encoder.name))
    held = np.zeros(len(data.clips), bool) if held is None else held
    aligned = align(data, first, on_progress=on_progress)
    own = network and described(recipe, network, DIM, seed)
    inputs = jax.tree.leaves(first.acoustic), encoder.sha256, recipe, own, held, list(noises), seed
    data = replace(data, checkpoints=Checkpoints(data.checkpoints, digest(*inputs)))
    frontend = fit_frontend(data, encoder, recipe.encoder_layer, on_progress)
    copies = recipe.copies or 0
    encoded = Encoded(data, frontend, copies, recipe.noise, noises, seed).compute(on_progress)
    start = replace(first, acoustic=replace(tied(first), frontend=frontend, fmllr=None))

    def to_train_on(units: Sequence[Examples]) -> list[Examples]:
        every = (encoded.examples(units, copy) for copy in range(copies + 1))
        return [shard for copy in every for shard in held_out.without(copy, held)]

    def realigned(hybrid: Hybrid) -> list[Examples]:
        aligned[:] = realign(data, encoded.examples(aligned), start, hybrid, on_progress)
        return to_train_on(aligned)

    model = train_network(
        to_train_on(list(aligned)),
        start,
        recipe=recipe,
        network=network,
        seed=seed,
        on_progress=on_progress,
        realign=realigned if recipe.realignment else None,
        checkpoints=data.checkpoints,
        on_round=monitor and monitor.watching(partial(with_network, start, recipe)),
    )
    if recipe.tuned_layers:
        kept = data.only(~held), held_out.without(aligned, held)
        model = tune_top_layers(*kept, model, recipe.tuned_layers, seed, on_progress)
    return OnEncoder(model, encoded.examples(aligned))
