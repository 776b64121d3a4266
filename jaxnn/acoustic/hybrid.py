"""The network as a scorer: windows of frames in, posteriors divided by priors out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import cycle
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn import features, nn
from jaxnn.acoustic.pytrees import static
from jaxnn.errors import InputError
from jaxnn.features.blocks import blockwise, repeat_edges
from jaxnn.machine import own_devices
from jaxnn.streams import ahead

FeatureKind = Literal["tandem", "bottleneck"]  # From the log posteriors, or the last hidden layer.

CHUNK_STEPS = 48  # The outputs of one example in training.
_BLOCK_CHUNKS = 8
_BLOCK_STEPS = 96, 160, 256  # The smaller ones are for one short clip.
_SHORTEST_STEPS = 64
_FEATURES, _SUBSPACE = 40, 256  # The leading axes are sought among so many.
_PROJECTION_FRAMES = 10_000


class Framing(NamedTuple):
    """How frames become a network's input, [batch, steps, (2 context + 1) bins]."""

    context: int  # The frames on each side of a window's centre.
    stride: int  # The frames from one step to the next.
    margin: int  # The steps that the network may read on each side of an output.
    chunk: int = 0  # If set, the network reads so many steps at a time, with their margins.

    @property
    def reach(self) -> int:
        """The frames that an output can depend on, on each side."""
        return self.context + self.stride * self.margin

    def centres(self, steps: int) -> np.ndarray:
        """The window centres for `steps` outputs, in frames that begin `reach` before the first."""
        return self.context + self.stride * np.arange(steps + 2 * self.margin)


def cropped(outputs: jax.Array, steps: int) -> jax.Array:
    """The middle `steps` of outputs [batch, steps, size], without any that a margin gave."""
    extra = (outputs.shape[1] - steps) // 2
    return outputs[:, extra : extra + steps]


def build_network(architecture: Mapping[str, Any]) -> nn.Network:
    """A built-in network from plain data: a `kind`, and the arguments of that factory of `nn`."""
    arguments = dict(architecture)
    kinds: Any = {"mlp": nn.mlp, "tdnn": nn.tdnn, "lstm": nn.lstm, "conformer": nn.conformer}
    return kinds[arguments.pop("kind")](**arguments)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Hybrid:
    """A `Scorer`.

    An MLP or a TDNN reads a known number of frames on each side, so utterances can share a call.
    They can also where the framing cuts them into chunks, as it does for an LSTM or a Conformer.
    Any other network sees one utterance at a time, padded to one of a few sizes.
    """

    params: nn.Params
    log_priors: np.ndarray
    network: nn.Network = static()
    framing: Framing = static()
    architecture: Mapping[str, Any] | None = static(None)  # For `build_network`, if it is built in.
    # For each kind of neural feature, a matrix whose last row is a shift.
    projections: Mapping[str, np.ndarray] = field(default_factory=dict)
    # The mean and the deviation [2, dim] of a user's own features, which are taken out first.
    moments: np.ndarray | None = None

    @property
    def stride(self) -> int:
        return self.framing.stride

    @property
    def has_finite_reach(self) -> bool:
        return self.architecture is not None and not self.network.takes_lengths

    def log_posteriors(self, frames: jax.Array, *, coarse: bool = False) -> jax.Array:
        """log p(unit | frame) as [frames, units] for [frames, bins]. Works under jit and vmap."""
        padded = jnp.pad(self.standardised(frames), (self._padding(frames), (0, 0)), mode="edge")
        count = self._steps(frames)
        steps = _outputs(self.network, self.framing, self.params, padded, count, coarse=coarse)
        return steps[:count].reshape(-1, len(self.log_priors))[: len(frames)]

    def scores(
        self,
        sequences: Sequence[np.ndarray],
        units: Sequence[np.ndarray] | None = None,
        *,
        coarse: bool = False,
    ) -> Iterator[np.ndarray]:
        compute = partial(_scores, self.network, self.framing, coarse, *self._on_device)
        scores = self._run(compute, sequences)
        return scores if units is None else map(partial(np.take, axis=1), scores, units)

    @cached_property
    def _on_device(self) -> tuple[nn.Params, jax.Array]:
        """The parameters and the priors, which as NumPy's arrays would be sent with each block."""
        return jax.device_put((self.params, self.log_priors))

    def features(self, sequences: Sequence[np.ndarray], kind: FeatureKind) -> Iterator[np.ndarray]:
        """Neural features [frames, 40 at most], which are decorrelated so as to suit a GMM."""
        if kind not in self.projections:
            raise InputError(f"this model's network offers no {kind} features")
        params, matrix = self._on_device[0], jax.device_put(self.projections[kind])
        return self._run(
            partial(_features, self.network, self.framing, kind, params, matrix), sequences
        )

    def with_projections(self, sequences: Sequence[np.ndarray]) -> "Hybrid":
        """With the principal axes, over a sample of `sequences`, that `features` needs."""
        every = -(-sum(map(len, sequences)) // _PROJECTION_FRAMES)
        sample = [frames[:1000] for frames in sequences[::every]]
        projections = {}
        for kind in ["tandem", *["bottleneck"] * bool(self.network.hidden)]:
            compute = partial(_features, self.network, self.framing, kind, self.params, None)
            projections[kind] = _whitening(np.concatenate(list(self._run(compute, sample))))
        return replace(self, projections=projections)

    def standardised(self, frames: Any) -> Any:
        if self.moments is None:
            return frames
        if frames.ndim < 2 or frames.shape[-1] != self.moments.shape[1]:
            dim = self.moments.shape[1]
            raise InputError(f"features must be [frames, {dim}], not {list(frames.shape)}")
        mean, deviation = self.moments.reshape(2, *[1] * (frames.ndim - 1), -1)
        return (frames - mean) / deviation

    def _run(
        self, compute: Callable[..., jax.Array], sequences: Sequence[np.ndarray]
    ) -> Iterator[np.ndarray]:
        padded = [repeat_edges(self.standardised(one), *self._padding(one)) for one in sequences]
        counts = list(map(self._steps, sequences))
        if self.has_finite_reach or self.framing.chunk:
            span, chunk = 2 * self.framing.reach + self.stride, self.framing.chunk
            blocks = (_BLOCK_CHUNKS * chunk,) if chunk else _BLOCK_STEPS
            steps = blockwise(compute, padded, counts, span=span, hop=self.stride, blocks=blocks)
        else:

            def start(frames: np.ndarray, count: int, device: jax.Device) -> jax.Array:
                with jax.default_device(device):
                    return compute(frames.astype(np.float32), count)

            devices = own_devices()
            started = ahead(map(start, padded, counts, cycle(devices)), 2 * len(devices))
            steps = map(np.array, started)
        return (
            part[:count].reshape(-1, part.shape[-1])[: len(frames)]
            for part, count, frames in zip(steps, counts, sequences, strict=True)
        )

    def _steps(self, frames: Any) -> int:
        return -(-len(frames) // self.stride)

    def _padding(self, frames: Any) -> tuple[int, int]:
        steps, reach = self._steps(frames), self.framing.reach
        if size := self.framing.chunk * self.stride:  # So that the next utterance starts a chunk.
            return reach, reach + -len(frames) % size + -2 * reach % size
        if not self.has_finite_reach:  # Two sizes to each doubling, so that few are compiled.
            unit = max(_SHORTEST_STEPS, 1 << max(0, steps.bit_length() - 2))
            steps = -(-steps // unit) * unit
        return reach, reach + steps * self.stride - len(frames)


def _outputs(
    network: nn.Network,
    framing: Framing,
    params: nn.Params,
    frames: jax.Array,
    length: int | None,
    *,
    coarse: bool = False,
    hidden: bool = False,
) -> jax.Array:
    """Log posteriors, or the last hidden layer, as [steps, phases, size].

    A network that skips frames runs once from each phase, so that every frame gets an output.
    `length` counts the steps that are not padding.
    """
    steps = (len(frames) - 2 * framing.reach) // framing.stride
    phases = np.array([framing.stride // 2]) if coarse else np.arange(framing.stride)
    chunk = framing.chunk or steps
    firsts = (phases[:, None] + framing.stride * np.arange(0, steps, chunk)).reshape(-1, 1)
    inputs: Any = features.windows(frames, firsts + framing.centres(chunk), framing.context)
    if network.takes_lengths:
        real = chunk if framing.chunk or length is None else length
        inputs = nn.Padded(inputs, jnp.full(len(firsts), real + 2 * framing.margin))
    if hidden and network.hidden:
        outputs = network.hidden(params, inputs)[-1]
    else:
        outputs = jax.nn.log_softmax(network.apply(params, inputs))
    return cropped(outputs, chunk).reshape(len(phases), -1, outputs.shape[2]).swapaxes(0, 1)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _scores(
    network: nn.Network,
    framing: Framing,
    coarse: bool,
    params: nn.Params,
    log_priors: jax.Array,
    frames: jax.Array,
    length: int | None = None,
) -> jax.Array:
    return (
        _outputs(network, framing, params, frames, length, coarse=coarse) - log_priors[None, None]
    )


@partial(jax.jit, static_argnums=(0, 1, 2))
def _features(
    network: nn.Network,
    framing: Framing,
    kind: str,
    params: nn.Params,
    matrix: jax.Array | None,
    frames: jax.Array,
    length: int | None = None,
) -> jax.Array:
    outputs = _outputs(network, framing, params, frames, length, hidden=kind == "bottleneck")
    return outputs if matrix is None else outputs @ matrix[:-1] + matrix[None, -1:]


def _whitening(rows: np.ndarray) -> np.ndarray:
    """The affine map onto the principal axes of `rows`, each scaled to unit variance."""
    mean = rows.mean(axis=0)
    centred = rows - mean
    variances, axes = _principal_axes(centred)
    matrix = (axes / np.sqrt(np.maximum(variances, 1e-6)))[:, ::-1][:, :_FEATURES]
    return np.vstack([matrix, -mean @ matrix]).astype(np.float32)


def _principal_axes(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Variances in rising order, and their axes. Of many columns, only the leading ones."""
    if centred.shape[1] <= _SUBSPACE:
        return np.linalg.eigh(centred.T @ centred / len(centred))
    basis = np.random.default_rng(0).standard_normal((centred.shape[1], _SUBSPACE), np.float32)
    for _ in range(2):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    variances, axes = _principal_axes(centred @ basis)
    return variances, basis @ axes
