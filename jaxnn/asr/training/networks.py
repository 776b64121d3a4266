"""The network stage: a recipe's network, or a user's, trained on aligned frames."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxnn import features, nn
from jaxnn.acoustic import Examples, Framing, Hybrid, fit_hybrid
from jaxnn.acoustic.gmm import Gmm
from jaxnn.acoustic.hybrid import CHUNK_STEPS, build_network
from jaxnn.asr.model import Model
from jaxnn.asr.results import Progress, no_progress
from jaxnn.asr.training.alignments import tied, trained_here
from jaxnn.asr.training.recipes import Recipe, as_recipe
from jaxnn.errors import InputError

# Given the size of a window and the number of units, a network from [batch, steps, window] to
# [batch, steps, units], less any steps at the two ends that it needs as context.
NetworkMaker = Callable[[int, int], nn.Network]

_STRIDE = 3  # Of every network but the MLP.
_CHUNK_MARGIN = 6  # The steps on each side of a chunk, for an LSTM or a Conformer.
_BOTTLENECK = 128
_OWN_MARGIN = 12  # The context given to a network that pads its own input and has no lengths.


def train_network(
    examples: Sequence[Examples],
    model: Model,
    *,
    recipe: Recipe | str = "default",
    network: NetworkMaker | None = None,
    seed: int = 0,
    on_progress: Progress = no_progress,
    **options: Any,
) -> Model:
    """`model` with a network as its scorer, trained on the `examples` that `align` gave for it.

    `options` are those of `acoustic.fit_hybrid`, such as:
        optimizer: An optax optimiser, or a function from the number of steps to one.
        loss: In place of cross-entropy, a function from logits [batch, steps, units] and the
            aligned units [batch, steps] to losses [batch, steps]. The recipe's `mmi` is added.
    """
    start = tied(model)
    hours = sum(int(one.lengths.sum()) for one in examples) * start.frame_shift / 3600
    recipe = as_recipe(recipe).sized(hours, jax.device_count())
    hybrid = untrained(recipe, network, start.frontend.dim, start.topology.num_units, seed)
    hybrid = fit(hybrid, examples, recipe, seed, on_progress, **options)
    return with_network(model, recipe, hybrid)


def with_network(model: Model, recipe: Recipe, hybrid: Hybrid) -> Model:
    """`model` with a new scorer, which is interpolated with its GMM if the recipe says so."""
    start = tied(model)
    gmm = start.scorer if isinstance(start.scorer, Gmm) and not start.scorer.network else start.gmm
    gmm, weight = (
        (gmm, recipe.gmm_weight)
        if gmm and recipe.gmm_weight and not recipe.encoder
        else (None, 0.0)
    )
    acoustic = replace(start, scorer=hybrid, gmm=gmm, gmm_weight=weight)
    return replace(model, acoustic=acoustic, calibration=None)  # It was the old scorer's.


def with_scorer(model: Model, hybrid: Hybrid) -> Model:
    return replace(model, acoustic=replace(trained_here(model), scorer=hybrid))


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
    assert recipe.context is not None
    inputs = (2 * recipe.context + 1) * dim
    architecture = _architecture(recipe, inputs, num_units)
    network = own_network(make, inputs, num_units) if make else build_network(architecture)
    params = network.init(jax.random.key(seed))

    shape = jax.eval_shape(network.apply, params, _probe(network, inputs)).shape
    if len(shape) != 3 or shape[2] != num_units or shape[1] % 2 or not 0 < shape[1] <= 512:
        raise InputError(
            f"the network must map [1, 512, {inputs}] to [1, 512, {num_units}], less an equal "
            f"margin of steps at each end, but it gives {list(shape)}"
        )
    margin = (512 - shape[1]) // 2 or (_OWN_MARGIN if make and not network.takes_lengths else 0)
    framing = Framing(recipe.context, 1 if recipe.network == "mlp" else _STRIDE, margin)
    if network.takes_lengths and not make and recipe.scorer != "ctc":  # As it is trained.
        framing = framing._replace(margin=_CHUNK_MARGIN, chunk=CHUNK_STEPS)
    even = np.full(num_units, -np.log(num_units), np.float32)
    return Hybrid(params, even, network, framing, None if make else architecture)


def _architecture(recipe: Recipe, inputs: int, num_units: int) -> dict[str, Any]:
    assert recipe.depth
    common: dict[str, Any] = {"kind": recipe.network, "dropout": recipe.dropout}
    if recipe.network == "mlp":
        sizes = [inputs, *[recipe.width] * recipe.depth, num_units]
        return common | {"sizes": sizes, "activation": recipe.activation}
    common |= {"sizes": [inputs, recipe.width, num_units], "bottleneck": _BOTTLENECK}
    if recipe.network == "tdnn":
        dilations = [min(3, 1 + layer // 2) for layer in range(recipe.depth)]
        return common | {"dilations": dilations, "activation": recipe.activation}
    return common | {"layers": recipe.depth}


def described(recipe: Recipe, make: NetworkMaker, dim: int, seed: int) -> tuple[str, nn.Params]:
    """What a user's network computes, and its first parameters. A bad one is refused now."""
    hybrid = untrained(recipe.sized(1), make, dim, 100, seed)
    network = hybrid.network
    probe = _probe(network, (2 * hybrid.framing.context + 1) * dim)
    if recipe.scorer == "bottleneck" and not network.hidden:
        raise InputError("bottleneck features need a network that offers `hidden`")
    if network.apply_training:
        program = jax.jit(network.apply_training).lower(hybrid.params, probe, jax.random.key(0))
    else:
        program = jax.jit(network.apply).lower(hybrid.params, probe)
    return program.as_text(), jax.tree.leaves(hybrid.params)


def _probe(network: nn.Network, inputs: int) -> Any:
    values = np.zeros((1, 512, inputs), np.float32)
    return nn.Padded(values, np.full(1, 512, np.int32)) if network.takes_lengths else values


def changes(recipe: Recipe) -> dict[str, Any]:
    """How training changes its frames. An encoder's are only masked: noise goes into its copies."""
    if recipe.encoder:
        return {"augmentation": recipe.augmentation, "augment": features.mask}
    return {"augmentation": recipe.augmentation, "noise": recipe.noise}


def fit(
    hybrid: Hybrid,
    examples: Sequence[Examples],
    recipe: Recipe,
    seed: int,
    on_progress: Progress,
    **more: Any,
) -> Hybrid:
    """`fit_hybrid` with the settings of a recipe whose sizes are set."""
    assert recipe.epochs and recipe.batch
    return fit_hybrid(
        hybrid,
        examples,
        epochs=recipe.epochs,
        batch_size=recipe.batch * _STRIDE // hybrid.stride,
        learning_rate=recipe.learning_rate,
        **changes(recipe),
        mmi=recipe.mmi,
        seed=seed,
        on_progress=partial(on_progress, "Training the network"),
        **more,
    )
