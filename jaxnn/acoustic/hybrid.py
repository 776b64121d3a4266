"""The network as an acoustic model: windows of frames in, posteriors divided by priors out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn import features, nn
from jaxnn.acoustic.scorer import columns
from jaxnn.features.blocks import blockwise, repeat_edges

_BLOCK_STEPS = 256


class Framing(NamedTuple):
    """How frames become a network's input, [batch, steps, (2 context + 1) bins]."""

    context: int  # The frames on each side of a window's centre.
    stride: int  # The frames from one step to the next.
    margin: int  # The steps that the network may read on each side of an output.

    @property
    def reach(self) -> int:
        """The frames that an output can depend on, on each side."""
        return self.context + self.stride * self.margin

    def centres(self, steps: int) -> np.ndarray:
        """The window centres for `steps` outputs, in frames that begin `reach` before the first."""
        return self.context + self.stride * np.arange(steps + 2 * self.margin)


def cropped(logits: jax.Array, steps: int) -> jax.Array:
    """The middle `steps` of logits [batch, steps, units], without any that a margin gave."""
    extra = (logits.shape[1] - steps) // 2
    return logits[:, extra : extra + steps]


def build_network(architecture: Mapping[str, Any]) -> nn.Network:
    """A built-in network from plain data: its `kind`, and the arguments of `nn.mlp` or `nn.tdnn`."""
    arguments = dict(architecture)
    factory: Any = {"mlp": nn.mlp, "tdnn": nn.tdnn}[arguments.pop("kind")]
    return factory(**arguments)


@dataclass(frozen=True, eq=False)
class Hybrid:
    """An `AcousticModel`."""

    network: nn.Network
    params: nn.Params
    framing: Framing
    log_priors: np.ndarray
    architecture: Mapping[str, Any] | None = None  # For `build_network`; None for a user's network.

    @property
    def stride(self) -> int:
        return self.framing.stride

    def log_posteriors(self, frames: jax.Array) -> jax.Array:
        """log p(unit | frame) as [frames, units] for [frames, bins]. Works under jit and vmap."""
        reach, spare = self.framing.reach, -len(frames) % self.stride
        padded = jnp.pad(frames, ((reach, reach + spare), (0, 0)), mode="edge")
        nothing = np.zeros_like(self.log_priors)
        rows = _scores(self.network, self.framing, False, self.params, nothing, padded)
        return rows.reshape(-1, len(nothing))[: len(frames)]

    def scores(
        self,
        sequences: Sequence[np.ndarray],
        units: Sequence[np.ndarray] | None = None,
        *,
        coarse: bool = False,
    ) -> list[np.ndarray]:
        reach, stride = self.framing.reach, self.stride
        steps = blockwise(
            partial(_scores, self.network, self.framing, coarse, self.params, self.log_priors),
            [repeat_edges(frames, reach, reach + stride - 1) for frames in sequences],
            [-(-len(frames) // stride) for frames in sequences],
            span=2 * reach + stride,
            hop=stride,
            block=_BLOCK_STEPS,
        )
        rows = [
            part.reshape(-1, part.shape[-1])[: len(frames)]
            for part, frames in zip(steps, sequences, strict=True)
        ]
        return columns(rows, units)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _scores(
    network: nn.Network,
    framing: Framing,
    coarse: bool,
    params: nn.Params,
    log_priors: jax.Array,
    frames: jax.Array,
) -> jax.Array:
    """[steps, phases, units]. A network that skips frames runs once from each, to score them all."""
    steps = (len(frames) - 2 * framing.reach) // framing.stride
    phases = np.array([framing.stride // 2]) if coarse else np.arange(framing.stride)
    inputs = features.windows(frames, phases[:, None] + framing.centres(steps), framing.context)
    logits = cropped(network.apply(params, inputs), steps)
    return (jax.nn.log_softmax(logits) - log_priors[None, None]).swapaxes(0, 1)
