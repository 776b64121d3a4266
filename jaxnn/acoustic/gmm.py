"""The GMM as an acoustic model: mixtures over cepstra, and over neural features if it has any."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import ClassVar

import jax
import numpy as np

from jaxnn import features
from jaxnn.acoustic.hybrid import FeatureKind, Hybrid
from jaxnn.acoustic.mixtures import Mixtures, fit_mixtures, log_likelihoods
from jaxnn.acoustic.scorer import columns, log_priors_of
from jaxnn.features.blocks import blockwise
from jaxnn.features.context import all_deltas

_UNITS_PER_CALL = 128


@dataclass(frozen=True, eq=False)
class Gmm:
    """An `AcousticModel`."""

    mixtures: Mixtures
    log_priors: np.ndarray
    network: Hybrid | None = None  # The source of neural features.
    feature_kind: FeatureKind = "tandem"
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
    ) -> list[np.ndarray]:
        seen = observations(sequences, self.network, self.feature_kind)
        if units is None:
            return _run(partial(_scaled, self._on_device, self.log_priors), seen)
        if len(self.log_priors) <= 2 * _UNITS_PER_CALL:
            return columns(_run(partial(_unscaled, self._on_device), seen), units)
        return [self._some(rows, wanted) for rows, wanted in zip(seen, units, strict=True)]

    def _some(self, seen: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Score only the units that one transcript can use, a fixed number at a time."""
        groups = np.resize(wanted, (-(-len(wanted) // _UNITS_PER_CALL), _UNITS_PER_CALL))
        parts = [
            _run(
                partial(_unscaled, jax.device_put(self._coefficients.take(group, axis=2))),
                [seen],
                256,
            )[0]
            for group in groups
        ]
        return np.hstack(parts)[:, : len(wanted)]

    @cached_property
    def _coefficients(self) -> np.ndarray:
        return np.ascontiguousarray(self.mixtures.coefficients().transpose(1, 2, 0))

    @cached_property
    def _on_device(self) -> jax.Array:
        return jax.device_put(self._coefficients)


def observations(
    sequences: Sequence[np.ndarray], network: Hybrid | None = None, kind: FeatureKind = "tandem"
) -> list[np.ndarray]:
    """What the Gaussians see of log-mel frames: 13 cepstra, their deltas and neural features."""
    cepstra = all_deltas(sequences, _cosines(sequences[0].shape[1])) if sequences else []
    if network is None:
        return cepstra
    return [
        np.hstack(both) for both in zip(cepstra, network.features(sequences, kind), strict=True)
    ]


@cache
def _cosines(bins: int) -> np.ndarray:
    return np.asarray(features.mfcc(np.eye(bins, dtype=np.float32), lifter=0))


def _run(
    compute: Callable[[np.ndarray], jax.Array], seen: Sequence[np.ndarray], block: int = 512
) -> list[np.ndarray]:
    return blockwise(compute, seen, [len(rows) for rows in seen], span=1, block=block)


_unscaled = jax.jit(log_likelihoods)


@jax.jit
def _scaled(coefficients: jax.Array, log_priors: jax.Array, seen: jax.Array) -> jax.Array:
    joint = log_likelihoods(coefficients, seen) + log_priors[None]
    return jax.nn.log_softmax(joint) - log_priors[None]
