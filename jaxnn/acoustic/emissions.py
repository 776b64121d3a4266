"""Emissions: all that search and alignment know of the sound, and of the model that scored it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from jaxnn.acoustic.samples import segments_at
from jaxnn.acoustic.topology import Ctc, Topology
from jaxnn.errors import InputError

if TYPE_CHECKING:
    from jaxnn.acoustic.clips import Clip

_CTC_SCALE = 3.0  # The best for wav2vec2 with a trigram, on LibriSpeech and on TIMIT.
_LEAST_LOG = -40.0  # Under this, `exp` gives subnormal numbers, which are slow.


class Emissions(NamedTuple):
    """One utterance's scores: each is the log of a unit's posterior over its prior.

    So a unit that fits a frame better than speech in general does scores above 0.
    """

    scores: np.ndarray  # float32 [frames, units]
    log_priors: np.ndarray  # [units]
    frame_shift: float  # In seconds.
    topology: Topology
    scale: float  # The acoustic scale: the weight of the scores against a language model's.
    duration: float
    id: str = ""

    @classmethod
    def from_ctc(
        cls,
        logits: ArrayLike,
        tokens: Ctc | Sequence[str] | Mapping[str, int],
        frame_shift: float,
        *,
        id: str = "",
        duration: float | None = None,
    ) -> "Emissions":
        """From a CTC network's logits or log posteriors [frames, tokens]. Priors are uniform.

        >>> Emissions.from_ctc(np.zeros((50, 3)), ["<blank>", "a", "b"], 0.02).duration
        1.0
        """
        topology = tokens if isinstance(tokens, Ctc) else Ctc.of(tokens)
        scores, size = np.array(logits, np.float32), topology.num_units
        if scores.ndim != 2 or scores.shape[1] != size:
            raise InputError(f"logits must be [frames, {size} tokens], not {list(scores.shape)}")
        if not 0 < frame_shift <= 1:
            raise InputError(f"frame_shift is in seconds, such as 0.02, and not {frame_shift}")
        if scores.size and scores.min() >= 0 and np.allclose(scores.sum(axis=1), 1, atol=1e-2):
            raise InputError("these are probabilities: pass their logs, or the logits")
        with np.errstate(invalid="ignore"):  # NaN fails its own utterance later.
            scores -= scores.max(axis=1, keepdims=True)
            np.maximum(scores, _LEAST_LOG, out=scores)
            scores -= np.log(np.exp(scores).mean(axis=1, keepdims=True))
        log_priors = np.full(size, -np.log(size), np.float32)
        duration = round(len(scores) * frame_shift, 6) if duration is None else duration
        return cls(scores, log_priors, frame_shift, topology, _CTC_SCALE, duration, id)

    def posteriors(self) -> np.ndarray:
        """The probability of each unit, [frames, units]."""
        return np.exp(np.maximum(self.scores + self.log_priors, _LEAST_LOG))

    def activity(self) -> np.ndarray:
        """A number for each frame, which is least in pauses."""
        silent = self.topology.silent_units
        return -np.exp(self.scores[:, silent] + self.log_priors[silent]).sum(axis=1)

    def cut(self, times: Sequence[float]) -> list["Emissions"]:
        """The segments before, between and after `times`, which are rounded to frames."""
        return [
            self._replace(scores=self.scores[frames], duration=duration)
            for frames, duration in segments_at(times, self.frame_shift, self.duration)
        ]


class AcousticModel(Protocol):
    """Turns clips into emissions, with its own front end, normalisation and adaptation."""

    @property
    def topology(self) -> Topology: ...

    @property
    def frame_shift(self) -> float:
        """That of its emissions, in seconds, unless they are `quick`."""

    @property
    def needs_samples(self) -> bool:
        """Whether a clip's spectrum is not enough for it."""

    def emissions(self, clips: "Sequence[Clip]", *, quick: bool = False) -> Iterator[Emissions]:
        """Those of each clip, in order. Only clips that name one speaker affect one another.

        `quick` is for alignment: it may leave out work that helps only to tell words apart.
        """
