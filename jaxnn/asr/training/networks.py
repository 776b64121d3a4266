"""A recipe's network, made and trained: on speech, or on a user's own features and labels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxnn import nn
from jaxnn.acoustic import Framing, Hybrid, Lesson, fit_hybrid
from jaxnn.acoustic.hybrid import build_network
from jaxnn.asr.frontend import FRAMES_PER_SECOND
from jaxnn.asr.recipes import MOST_UNITS, Recipe, as_recipe
from jaxnn.asr.results import Progress, no_progress
from jaxnn.errors import InputError

# Given the size of a window and the number of units, a network from [batch, steps, window] to
# [batch, steps, units], less any steps at the two ends that it needs as context.
NetworkMaker = Callable[[int, int], nn.Network]

_TDNN_STRIDE = 3
_BOTTLENECK = 128
_OWN_MARGIN = 12  # The context given to a user's network that pads its own input.


def own_network(make: NetworkMaker, inputs: int, num_units: int) -> nn.Network:
    """What a user's function makes. A mistake in it is not to be blamed on a model file."""
    wanted = "`network` must be a function from a window's size and the units to an nn.Network"
    try:
        network = make(inputs, num_units)
    except Exception as error:
        raise InputError(f"{wanted}, but calling it raised {error!r}") from error
    if not isinstance(network, nn.Network):
        raise InputError(f"{wanted}, not to a {type(network).__name__}: see nn.from_linen")
    return network


def untrained(
    recipe: Recipe, make: NetworkMaker | None, dim: int, num_units: int, seed: int
) -> Hybrid:
    """The recipe's network, or the user's in its place, for frames of `dim` values."""
    assert recipe.depth
    inputs = (2 * recipe.context + 1) * dim
    architecture: dict[str, Any] = {"kind": recipe.network, "activation": recipe.activation}
    architecture |= {"dropout": recipe.dropout}
    if recipe.network == "tdnn":
        dilations = [min(3, 1 + layer // 2) for layer in range(recipe.depth)]
        architecture |= {"sizes": [inputs, recipe.width, num_units], "dilations": dilations}
        architecture |= {"bottleneck": _BOTTLENECK}
    else:
        architecture |= {"sizes": [inputs, *[recipe.width] * recipe.depth, num_units]}
    network = own_network(make, inputs, num_units) if make else build_network(architecture)
    params = network.init(jax.random.key(seed))

    probe = jax.ShapeDtypeStruct((1, 512, inputs), np.float32)
    shape = jax.eval_shape(network.apply, params, probe).shape
    if len(shape) != 3 or shape[2] != num_units or shape[1] % 2 or not 0 < shape[1] <= 512:
        raise InputError(
            f"the network must map {list(probe.shape)} to [1, 512, {num_units}], less an equal "
            f"margin of steps at each end, but it gives {list(shape)}"
        )
    margin = (512 - shape[1]) // 2 or (_OWN_MARGIN if make else 0)
    framing = Framing(recipe.context, _TDNN_STRIDE if recipe.network == "tdnn" else 1, margin)
    even = np.full(num_units, -np.log(num_units), np.float32)
    return Hybrid(network, params, framing, even, None if make else architecture)


def described(recipe: Recipe, make: NetworkMaker, dim: int, seed: int) -> tuple[str, nn.Params]:
    """What a user's network computes, and its first parameters. A bad one is refused now."""
    hybrid = untrained(recipe.sized(1), make, dim, 100, seed)
    network, probe = hybrid.network, np.zeros((1, 512, (2 * recipe.context + 1) * dim), np.float32)
    if recipe.scorer == "bottleneck" and not network.hidden:
        raise InputError("bottleneck features need a network that offers `hidden`")
    if network.apply_training:
        program = jax.jit(network.apply_training).lower(hybrid.params, probe, jax.random.key(0))
    else:
        program = jax.jit(network.apply).lower(hybrid.params, probe)
    return program.as_text(), jax.tree.leaves(hybrid.params)


def fit(
    hybrid: Hybrid,
    lessons: Sequence[Lesson],
    recipe: Recipe,
    seed: int,
    on_progress: Progress,
    **more: Any,
) -> Hybrid:
    """`fit_hybrid` with the settings of a recipe whose sizes are set."""
    assert recipe.epochs and recipe.batch
    return fit_hybrid(
        hybrid,
        lessons,
        epochs=recipe.epochs,
        batch_size=recipe.batch * _TDNN_STRIDE // hybrid.stride,
        learning_rate=recipe.learning_rate,
        augmentation=recipe.augmentation,
        noise=recipe.noise,
        mmi=recipe.mmi,
        seed=seed,
        on_progress=partial(on_progress, "Training the network"),
        **more,
    )


def train_on_frames(
    features: Sequence[ArrayLike],
    labels: Sequence[ArrayLike],
    *,
    recipe: Recipe | str = "default",
    network: NetworkMaker | None = None,
    names: Sequence[str] | None = None,
    seed: int = 0,
    on_progress: Progress = no_progress,
) -> Hybrid:
    """Train a hybrid network on your own features [frames, dim] and labels [frames], from 0.

    The result's `scores` gives scaled log likelihoods. The features can be of any kind and scale,
    so they are standardised and not augmented. `names` are for error messages.
    """
    recipe = as_recipe(recipe)
    if recipe.scorer != "network":
        raise InputError("features and labels train a network, and this recipe trains a GMM")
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
        recipe.sized(len(every) / FRAMES_PER_SECOND / 3600, jax.device_count()),
        augmentation=0.0,
        noise=0.0,
    )
    num_units = max(2, 1 + max(int(units.max()) for units in alignments))
    hybrid = untrained(recipe, network, every.shape[1], num_units, seed)
    hybrid = replace(hybrid, moments=moments.astype(np.float32))
    return fit(hybrid, list(map(Lesson.of, sequences, alignments)), recipe, seed, on_progress)


def _problem(rows: np.ndarray, units: np.ndarray, dim: int) -> str | None:
    if rows.ndim != 2 or not len(rows) or rows.shape[1] != dim:
        return f"its features must be [frames, {dim}], not {list(rows.shape)}"
    if units.shape != (len(rows),):
        return f"it has {len(rows)} frames but labels of shape {list(units.shape)}"
    if units.dtype.kind not in "iu" or units.min() < 0 or units.max() >= MOST_UNITS:
        return f"its labels must be integers from 0 to {MOST_UNITS - 1}"
    return None if np.isfinite(rows).all() else "its features hold NaN or infinity"
