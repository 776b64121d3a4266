"""A tied-state model's scores, for frames that come a block at a time."""

from typing import Any

import numpy as np

from jaxnn.acoustic.emissions import AcousticModel
from jaxnn.acoustic.frontend import Frontend
from jaxnn.acoustic.gmm import DELTA_REACH, Gmm
from jaxnn.acoustic.hybrid import Hybrid
from jaxnn.acoustic.live_audio import BLOCK
from jaxnn.acoustic.live_network import LiveNetwork
from jaxnn.acoustic.tied_model import TiedStateModel
from jaxnn.errors import InputError
from jaxnn.features.blocks import repeat_edges

_MOST_FRAMES = 96  # For one call in integers, so that its rows stay in the cache.


def streamable(model: AcousticModel) -> TiedStateModel:
    """The model, if it scores a frame from a few on each side, or else an InputError."""
    if not isinstance(model, TiedStateModel):
        cause = "it is a CTC model or one of your own"
    elif type(model.frontend) is not Frontend:
        cause = "its encoder listens to a whole utterance at once"
    elif model.needs_samples:
        cause = "it has a filterbank of its own"
    elif isinstance(model.scorer, Gmm) and model.scorer.network:
        cause = "its GMM reads neural features"
    elif isinstance(model.scorer, Hybrid) and not model.scorer.has_finite_reach:
        cause = "its network may read a whole utterance at once"
    else:
        return model
    advice = "use english, or a model of the default, mlp or gmm recipe"
    raise InputError(f"this model cannot stream, since {cause}: {advice}")


class LiveScores:
    """Scores one utterance's normalised frames as a file's would be, but `lag` frames late."""

    def __init__(self, model: TiedStateModel) -> None:
        self._model, scorer = model, model.scorer
        self._network = LiveNetwork.of(scorer) if isinstance(scorer, Hybrid) else None
        reach = self._network.framing.reach if self._network else DELTA_REACH
        is_compiled = model.gmm or not (self._network and self._network.integers)
        self._step = BLOCK if is_compiled else _MOST_FRAMES  # What XLA runs must keep one shape.
        self.lag = max(reach, DELTA_REACH if model.gmm else 1)
        self._tail: np.ndarray | None = None  # The last `2 lag` frames.
        self._past: Any = None
        self._unwanted = 0  # Scores still to come that belong to no frame.

    def advance(self, frames: np.ndarray) -> np.ndarray:
        """The scores that these frames complete. After the first call, they are whole blocks."""
        scores, self._tail, self._past, self._unwanted = self._scored(frames)
        return scores

    def peek(self, frames: np.ndarray) -> np.ndarray:
        """All the scores still owed, if these were the last frames. It changes nothing."""
        last = frames if len(frames) or self._tail is None else self._tail
        copies = self.lag + -(len(frames) + self.lag) % BLOCK
        scores = self._scored(np.concatenate([frames, last[-1:].repeat(copies, axis=0)]))[0]
        return scores[: len(scores) - (copies - self.lag)]

    def _scored(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray, Any, int]:
        past, unwanted, span = self._past, self._unwanted, 2 * self.lag
        if self._tail is None:  # As in a file, the first frame stands for all before it.
            copies = self.lag + -(len(frames) + self.lag) % BLOCK
            frames, unwanted = repeat_edges(frames, span + copies, 0), copies + self.lag
        else:
            frames = np.concatenate([self._tail, frames])
        parts = []
        for start in range(0, len(frames) - span, self._step):
            scores, past = self._block(frames[start : start + span + self._step], past)
            parts.append(scores)
        scores = np.concatenate(parts) if len(parts) > 1 else scores
        return scores[unwanted:], frames[-span:], past, max(0, unwanted - len(scores))

    def _block(self, frames: np.ndarray, past: Any) -> tuple[np.ndarray, Any]:
        """The scores of all but `lag` frames at each end."""

        def window(reach: int, context: int) -> np.ndarray:
            return frames[self.lag + reach - 2 * context : len(frames) - self.lag + reach]

        model, scorer = self._model, self._model.scorer
        if self._network:
            assert isinstance(scorer, Hybrid)
            own = scorer.standardised(window(scorer.framing.reach, scorer.framing.context))
            own, past = self._network.advance(own, past)
        else:
            assert isinstance(scorer, Gmm)
            own = np.asarray(scorer.inner_scores(window(DELTA_REACH, DELTA_REACH)))
        if model.gmm is None:
            return own, past
        other = model.gmm.inner_scores(window(DELTA_REACH, DELTA_REACH))
        return model.interpolated(np.array(other), own), past
