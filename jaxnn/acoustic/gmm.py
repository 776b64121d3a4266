"""The GMM as an acoustic model: mixtures over cepstra and their deltas."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import jax
import numpy as np

from jaxnn import features
from jaxnn.acoustic.mixtures import Mixtures, fit_mixtures, log_likelihoods
from jaxnn.acoustic.scorer import columns, log_priors_of
from jaxnn.features.blocks import blockwise, repeat_edges

_REACH = 4  # The frames that second deltas read on each side.
_FEW_UNITS = 256


@dataclass(frozen=True, eq=False)
class Gmm:
    """An `AcousticModel`."""

    mixtures: Mixtures
    log_priors: np.ndarray
    stride: int = 1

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
    ) -> list[np.ndarray]:
        if units is None:
            return _run(partial(_scaled, self._on_device, self.log_priors), sequences)
        if len(self.log_priors) <= _FEW_UNITS:
            return columns(_run(partial(_unscaled, self._on_device), sequences), units)
        return [self._some(frames, wanted) for frames, wanted in zip(sequences, units, strict=True)]

    def _some(self, frames: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Score only the units that one transcript can use, a fixed number at a time."""
        groups = np.resize(wanted, (-(-len(wanted) // 128), 128))
        parts = [
            _run(partial(_unscaled, jax.device_put(self._coefficients[group])), [frames], 256)[0]
            for group in groups
        ]
        return np.hstack(parts)[:, : len(wanted)]

    @cached_property
    def _coefficients(self) -> np.ndarray:
        return self.mixtures.coefficients()

    @cached_property
    def _on_device(self) -> jax.Array:
        return jax.device_put(self._coefficients)


def observations(sequences: Sequence[np.ndarray]) -> list[np.ndarray]:
    """What the Gaussians see of log-mel frames: 13 cepstra and two orders of deltas."""
    return _run(_observe, sequences)


def _run(
    compute: Callable[[np.ndarray], jax.Array], sequences: Sequence[np.ndarray], block: int = 1024
) -> list[np.ndarray]:
    padded = [repeat_edges(frames, _REACH, _REACH) for frames in sequences]
    counts = [len(frames) for frames in sequences]
    return blockwise(compute, padded, counts, span=2 * _REACH + 1, block=block)


@jax.jit
def _observe(frames: jax.Array) -> jax.Array:
    return features.deltas(features.mfcc(frames, lifter=0))[_REACH:-_REACH]


@jax.jit
def _unscaled(coefficients: jax.Array, frames: jax.Array) -> jax.Array:
    return log_likelihoods(coefficients, _observe(frames))


@jax.jit
def _scaled(coefficients: jax.Array, log_priors: jax.Array, frames: jax.Array) -> jax.Array:
    return jax.nn.log_softmax(_unscaled(coefficients, frames) + log_priors[None]) - log_priors[None]
