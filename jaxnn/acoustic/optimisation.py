"""What training on alignments and training by CTC share: the optimiser, and resumable rounds."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

import jax

from jaxnn import nn
from jaxnn.acoustic.hybrid import Hybrid
from jaxnn.errors import InputError

if TYPE_CHECKING:
    import optax

_WEIGHT_DECAY = 0.1
TEMPO_RANGE = 0.15  # Of the log of the tempo, either way, at an augmentation of 1.

# An optax optimiser, or a function from the number of steps in all to one.
Optimizer = Any
# Gets the network so far, the epochs done, the epochs in all, and the last round's mean loss.
OnRound = Callable[[Hybrid, float, int, float], None]


class Store(Protocol):
    """Holds models, and dictionaries of arrays, by name. A `dict` does so in memory."""

    def __contains__(self, name: str, /) -> bool: ...
    def __getitem__(self, name: str, /) -> Any: ...
    def __setitem__(self, name: str, value: Any, /) -> None: ...


def optimizer_for(
    steps: int, peak: float, given: Optimizer | None
) -> "optax.GradientTransformation":
    """The `given` one, or Muon, which in the same time leaves far fewer word errors than AdamW."""
    import optax  # Slow to import, and only training needs it.

    steps = max(10, steps)
    if given:
        return given(steps) if callable(given) else given
    warm_up = max(1, steps // 30)
    schedule = optax.join_schedules(
        [optax.linear_schedule(0, peak, warm_up), optax.linear_schedule(peak, 0, steps - warm_up)],
        [warm_up],
    )
    return optax.contrib.muon(schedule, ns_steps=4, weight_decay=_WEIGHT_DECAY, consistent_rms=0.2)


def resumed(state: "nn.TrainState", checkpoints: Store) -> "nn.TrainState":
    """The state that `train_round` last saved, or else `state`."""
    if "network" not in checkpoints:
        return state
    arrays = checkpoints["network"]
    leaves = jax.device_put([arrays[str(number)] for number in range(len(arrays))])
    return jax.tree.unflatten(jax.tree.structure(state), leaves)


def train_round(
    network: nn.Network, state: "nn.TrainState", data: Any, checkpoints: Store, **options: Any
) -> nn.Trained:
    """One pass of `nn.train` over data that fits in memory, and then a checkpoint."""
    try:
        with nn.fast_products():
            trained = nn.train(network, state, data, **options)
    except FloatingPointError as error:
        raise InputError(f"{error}") from error
    if jax.process_index() == 0:
        leaves = enumerate(jax.device_get(jax.tree.leaves(trained.state)))
        checkpoints["network"] = {str(number): leaf for number, leaf in leaves}
    return trained
