"""Train a recipe's network on a user's own features and labels."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxnn.acoustic import Examples, Hybrid
from jaxnn.asr.results import Progress, no_progress
from jaxnn.asr.training.monitor import Epoch, Monitor
from jaxnn.asr.training.networks import NetworkMaker, fit, untrained
from jaxnn.asr.training.recipes import MOST_UNITS, Recipe, as_recipe
from jaxnn.errors import InputError

FRAME_SHIFT = 0.01  # What the recipe's sizes assume of such features, in seconds.
_FRAMES_PER_HOUR = 3600 / FRAME_SHIFT


def train_on_frames(
    features: Sequence[ArrayLike],
    labels: Sequence[ArrayLike],
    *,
    recipe: Recipe | str = "default",
    network: NetworkMaker | None = None,
    names: Sequence[str] | None = None,
    seed: int = 0,
    on_progress: Progress = no_progress,
    on_epoch: Callable[[Epoch], None] | None = None,
) -> Hybrid:
    """Train a hybrid network on your own features [frames, dim] and labels [frames], from 0.

    The result's `scores` gives scaled log likelihoods. The features can be of any kind and scale,
    so they are standardised and not augmented. `names` are for error messages.
    """
    recipe = as_recipe(recipe)
    if recipe.encoder:
        raise InputError("an encoder needs audio, and cannot read your own features")
    if recipe.scorer != "network":
        other = "needs transcripts for CTC" if recipe.scorer == "ctc" else "trains a GMM"
        raise InputError(f"features and labels train a network, and this recipe {other}")
    sequences = [np.asarray(rows, np.float32) for rows in features]
    alignments = [np.asarray(units) for units in labels]
    if not sequences or len(sequences) != len(alignments):
        raise InputError(f"{len(sequences)} feature matrices but {len(alignments)} label vectors")
    for index, (rows, units) in enumerate(zip(sequences, alignments, strict=True)):
        if problem := _problem(rows, units, sequences[0].shape[-1]):
            raise InputError(f"utterance {names[index] if names else index}: {problem}")
    every = np.concatenate(sequences)
    moments = np.stack([every.mean(axis=0, dtype=float), every.std(axis=0, dtype=float) + 1e-6])
    recipe = replace(
        recipe.sized(len(every) / _FRAMES_PER_HOUR, jax.device_count()),
        augmentation=0.0,
        noise=0.0,
    )
    num_units = max(2, 1 + max(int(units.max()) for units in alignments))
    hybrid = untrained(recipe, network, every.shape[1], num_units, seed)
    hybrid = replace(hybrid, moments=moments.astype(np.float32))
    examples, monitor = list(map(Examples.of, sequences, alignments)), Monitor({}, on_epoch)
    return fit(hybrid, examples, recipe, seed, on_progress, on_round=monitor.watching())


def _problem(rows: np.ndarray, units: np.ndarray, dim: int) -> str | None:
    if rows.ndim != 2 or not len(rows) or rows.shape[1] != dim:
        return f"its features must be [frames, {dim}], not {list(rows.shape)}"
    if units.shape != (len(rows),):
        return f"it has {len(rows)} frames but labels of shape {list(units.shape)}"
    if units.dtype.kind not in "iu" or units.min() < 0 or units.max() >= MOST_UNITS:
        return f"its labels must be integers from 0 to {MOST_UNITS - 1}"
    return None if np.isfinite(rows).all() else "its features hold NaN or infinity"
