"""The acoustic model that training makes: a front end, fMLLR, and a GMM or a network."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import jax
import numpy as np

from jaxnn.acoustic.clips import Clip
from jaxnn.acoustic.emissions import Emissions
from jaxnn.acoustic.encoder_frontend import EncoderFrontend
from jaxnn.acoustic.fmllr import Fmllr
from jaxnn.acoustic.frontend import Frontend
from jaxnn.acoustic.gmm import Gmm
from jaxnn.acoustic.hybrid import Hybrid
from jaxnn.acoustic.pytrees import static
from jaxnn.acoustic.scorer import Scorer
from jaxnn.acoustic.topology import TiedStates
from jaxnn.errors import InputError
from jaxnn.machine import own_devices
from jaxnn.nn import bfloat16

_LARGE = 1 << 19  # Parameters. A smaller network spends too little of its time in products.


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class TiedStateModel:
    """An `AcousticModel`."""

    frontend: Frontend | EncoderFrontend
    scorer: Scorer
    topology: TiedStates = static()
    scale: float = static()  # The acoustic scale.
    fmllr: Fmllr | None = None
    # A GMM whose scores are interpolated with the scorer's, and its weight beside them.
    gmm: Gmm | None = None
    gmm_weight: float = static(0.0)

    @property
    def frame_shift(self) -> float:
        return self.frontend.bank.shift_ms / 1000

    @property
    def needs_samples(self) -> bool:
        return self.frontend.needs_samples

    def emissions(self, clips: Sequence[Clip], *, quick: bool = False) -> Iterator[Emissions]:
        """`quick` leaves out adaptation, interpolation, and the frames that a network skips."""
        batches = (self._emissions(some, quick) for some in self.frontend.batches(clips))
        return chain(next(batches, ()), chain.from_iterable(batches))  # The first begins now.

    def _emissions(self, clips: Sequence[Clip], quick: bool) -> Iterator[Emissions]:
        sequences, shift = self.frontend.features(clips), self.frame_shift
        if quick:
            scores, shift = self._fast.scores(sequences, coarse=True), shift * self.scorer.stride
        else:
            scores = self._scores(self.adapt(clips, sequences))
        priors = np.asarray(self.scorer.log_priors)
        return (
            Emissions(rows, priors, shift, self.topology, self.scale, clip.duration, clip.id)
            for rows, clip in zip(scores, clips, strict=True)
        )

    def emissions_of(self, scores: np.ndarray) -> Emissions:
        """For its scores [frames, units] of a part of a stream."""
        priors, shift = np.asarray(self.scorer.log_priors), self.frame_shift
        duration = round(len(scores) * shift, 6)
        return Emissions(scores, priors, shift, self.topology, self.scale, duration)

    def adapt(self, clips: Sequence[Clip], sequences: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The front end's frames of some clips, adapted to each speaker."""
        adapted = dict(enumerate(sequences))
        if self.fmllr and isinstance(self.frontend, Frontend):
            for group in self.frontend.adaptable(clips):
                own = self.fmllr.adapt(self._fast, [sequences[at] for at in group])
                adapted |= zip(group, own, strict=True)
        return list(adapted.values())

    def log_posteriors(self, frames: jax.Array) -> jax.Array:
        """The network's log p(unit | frame) for normalised frames. Works under jit and grad."""
        if not isinstance(self.scorer, Hybrid):
            raise InputError("this model scores frames with a GMM, and not with a network")
        return self.scorer.log_posteriors(frames)

    @cached_property
    def _fast(self) -> Scorer:
        """The scorer, in bfloat16 where a CPU gains by that. Scores move by about 0.03."""
        scorer = self.scorer
        if not (isinstance(scorer, Hybrid) and scorer.has_finite_reach):
            return scorer
        is_large = sum(one.size for one in jax.tree.leaves(scorer.params)) >= _LARGE
        if is_large and own_devices()[0].platform == "cpu" and bfloat16.is_fast_on_cpu():
            return replace(scorer, params=bfloat16.rounded(scorer.params))
        return scorer

    def _scores(self, sequences: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        if self.gmm is None:
            return self._fast.scores(sequences)
        return map(self.interpolated, self.gmm.scores(sequences), self._fast.scores(sequences))

    def interpolated(self, other: np.ndarray, own: np.ndarray) -> np.ndarray:
        """The GMM's scores with the scorer's. The first are overwritten, since they are large."""
        other *= self.gmm_weight
        other += own
        other /= 1 + self.gmm_weight
        return other
