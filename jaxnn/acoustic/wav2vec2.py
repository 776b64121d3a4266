"""wav2vec2 with its CTC head, as an acoustic model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np

from jaxnn.acoustic.clips import BANK, Clip
from jaxnn.acoustic.emissions import Emissions
from jaxnn.acoustic.pytrees import static
from jaxnn.acoustic.topology import Ctc
from jaxnn.nn.network import Params
from jaxnn.pretrained.wav2vec2 import Config
from jaxnn.pretrained.wav2vec2_windows import Runner


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Wav2Vec2:
    """`params` are float32. Unless `exact`, a rounded copy of them does the scoring, for speed."""

    params: Params
    config: Config = static()
    topology: Ctc = static()
    exact: bool = static(False)

    needs_samples = True

    @property
    def frame_shift(self) -> float:
        return self.config.shift / BANK.sample_rate

    def emissions(self, clips: Sequence[Clip], *, quick: bool = False) -> Iterator[Emissions]:
        """Those of each clip, in order. No clip affects another."""
        every = self._runner.logits([np.asarray(clip.samples) for clip in clips])
        for clip, logits in zip(clips, every, strict=True):
            yield Emissions.from_ctc(
                logits, self.topology, self.frame_shift, id=clip.id, duration=clip.duration
            )

    @cached_property
    def _runner(self) -> Runner:
        return Runner(self.config, self.params, exact=self.exact)
