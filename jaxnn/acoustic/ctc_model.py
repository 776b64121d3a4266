"""The acoustic model that the `ctc` recipe makes: a front end, and a network over tokens."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import jax

from jaxnn.acoustic.clips import Clip
from jaxnn.acoustic.emissions import Emissions
from jaxnn.acoustic.encoder_frontend import EncoderFrontend
from jaxnn.acoustic.frontend import Frontend
from jaxnn.acoustic.hybrid import Hybrid
from jaxnn.acoustic.pytrees import static
from jaxnn.acoustic.topology import Ctc


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class CtcModel:
    """An `AcousticModel`. The scorer's priors are uniform, and it gives one row for each step."""

    frontend: Frontend | EncoderFrontend
    scorer: Hybrid
    topology: Ctc = static()
    scale: float = static()  # The acoustic scale.

    @property
    def frame_shift(self) -> float:
        return self.scorer.stride * self.frontend.bank.shift_ms / 1000

    @property
    def needs_samples(self) -> bool:
        return self.frontend.needs_samples

    def emissions(self, clips: Sequence[Clip], *, quick: bool = False) -> Iterator[Emissions]:
        batches = map(self.frontend.features, self.frontend.batches(clips))
        every = (rows for some in batches for rows in self.scorer.scores(some, coarse=True))
        for clip, scores in zip(clips, every, strict=True):
            scores = scores[: max(1, len(clip.spectrum) // self.scorer.stride)]  # Whole steps.
            emissions = Emissions.from_ctc(
                scores, self.topology, self.frame_shift, id=clip.id, duration=clip.duration
            )
            yield emissions._replace(scale=self.scale)

    def log_posteriors(self, frames: jax.Array) -> jax.Array:
        """log p(token | step) as [steps, tokens] for normalised frames. Works under grad."""
        return self.scorer.log_posteriors(frames, coarse=True)
