"""The GMM as a scorer: mixtures over cepstra, and over neural features if it has any."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import cycle, product
from typing import ClassVar

import jax
import numpy as np

from jaxnn.acoustic.hybrid import FeatureKind, Hybrid
from jaxnn.acoustic.mixtures import Mixtures, fit_mixtures, log_likelihoods
from jaxnn.acoustic.pytrees import static
from jaxnn.acoustic.scorer import log_priors_of
from jaxnn.features.blocks import block_size, blockwise
from jaxnn.features.context import host_deltas
from jaxnn.features.spectra import cosines
from jaxnn.machine import own_devices

NUM_CEPSTRA = 13
DELTA_REACH = 4  # The frames on each side that a second delta reads.
_TILE_FRAMES, _TILE_UNITS, _TILES_PER_CALL = 128, 32, 64


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Gmm:
    """A `Scorer`."""

    mixtures: Mixtures
    log_priors: np.ndarray
    network: Hybrid | None = None  # The source of neural features.
    feature_kind: FeatureKind = static("tandem")
    stride: ClassVar[int] = 1

    @classmethod
    def fit(
        cls,
        seen: np.ndarray,
        units: np.ndarray,
        num_units: int,
        components: int,
        start: "Gmm | None" = None,
        *,
        shared_variance: bool = False,
    ) -> "Gmm":
        """Fit to `observations` [frames, dim] and the unit of each. See `fit_mixtures`."""
        mixtures = fit_mixtures(
            seen,
            units,
            num_units,
            start=start.mixtures if start else None,
            components=components,
            shared_variance=shared_variance,
        )
        return cls(mixtures, log_priors_of(units, num_units))

    def scores(
        self,
        sequences: Sequence[np.ndarray],
        units: Sequence[np.ndarray] | None = None,
        *,
        coarse: bool = False,
    ) -> Iterator[np.ndarray]:
        seen = observations(sequences, self.network, self.feature_kind)
        if units is None:
            compute = partial(_scaled, self._by_component, self.log_priors)
            return blockwise(compute, seen, [len(rows) for rows in seen], span=1)
        return iter(_chosen(self._by_unit, seen, units))

    def inner_scores(self, frames: np.ndarray) -> jax.Array:
        """Without neural features: the scores of all but `DELTA_REACH` frames at each end."""
        seen = cepstra_of(frames)[DELTA_REACH:-DELTA_REACH]
        return _scaled(self._by_component, self.log_priors, seen)

    @cached_property
    def _by_unit(self) -> Callable[[jax.Device], jax.Array]:
        return cache(partial(jax.device_put, self.mixtures.coefficients()))

    @cached_property
    def _by_component(self) -> jax.Array:
        return jax.device_put(self.mixtures.coefficients().transpose(1, 2, 0).copy())


def observations(
    sequences: Sequence[np.ndarray], network: Hybrid | None = None, kind: FeatureKind = "tandem"
) -> list[np.ndarray]:
    """What the Gaussians see of log-mel frames: their cepstra, and any neural features."""
    cepstra = [cepstra_of(frames) for frames in sequences]
    if network is None:
        return cepstra
    return [
        np.hstack(both) for both in zip(cepstra, network.features(sequences, kind), strict=True)
    ]


def cepstra_of(frames: np.ndarray) -> np.ndarray:
    """13 cepstra of log-mel frames, with their deltas and second deltas."""
    return host_deltas(
        frames.astype(np.float32, copy=False) @ cosines(frames.shape[1], NUM_CEPSTRA)
    )


def _chosen(
    coefficients: Callable[[jax.Device], jax.Array],
    seen: Sequence[np.ndarray],
    units: Sequence[np.ndarray],
) -> list[np.ndarray]:
    """Score each sequence on its own units only, in tiles of one shape and many to a call."""
    grids, tiles = [], list[tuple[np.ndarray, np.ndarray]]()
    for rows, wanted in zip(seen, units, strict=True):
        blocks, groups = _cut(rows, _TILE_FRAMES), _cut(wanted.astype(np.int32), _TILE_UNITS)
        grids.append((len(tiles), len(blocks), len(groups)))
        tiles += product(blocks, groups)
    size = block_size([_TILES_PER_CALL], len(tiles))
    tiles += tiles[-1:] * (-len(tiles) % size)
    calls = []
    for at, device in zip(range(0, len(tiles), size), cycle(own_devices())):
        inputs = map(np.stack, zip(*tiles[at : at + size], strict=True))
        calls.append(_tile_scores(coefficients(device), *inputs))
        calls[-1].copy_to_host_async()
    done = [tile for call in calls for tile in np.asarray(call)]
    scores = []
    for rows, wanted, (first, down, across) in zip(seen, units, grids, strict=True):
        grid = [done[first + row * across : first + (row + 1) * across] for row in range(down)]
        scores.append(np.block(grid)[: len(rows), : len(wanted)])
    return scores


def _cut(array: np.ndarray, size: int) -> np.ndarray:
    """Equal parts, the last filled with copies of its end."""
    rows = np.arange(len(array) + -len(array) % size).reshape(-1, size)
    return array.take(rows, axis=0, mode="clip")


@jax.jit
def _tile_scores(coefficients: jax.Array, blocks: jax.Array, groups: jax.Array) -> jax.Array:
    return jax.vmap(log_likelihoods)(coefficients[groups].transpose(0, 2, 3, 1), blocks)


@jax.jit
def _scaled(coefficients: jax.Array, log_priors: jax.Array, seen: jax.Array) -> jax.Array:
    joint = log_likelihoods(coefficients, seen) + log_priors[None]
    return jax.nn.log_softmax(joint) - log_priors[None]
