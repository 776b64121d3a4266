"""Watch a network train: its loss, and how it does on speech that it does not train on."""

import heapq
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnn.acoustic import (
    AcousticModel,
    Clip,
    EncoderFrontend,
    Hybrid,
    Store,
    TiedStateModel,
    Unusable,
    clips_of,
)
from jaxnn.acoustic.optimisation import OnRound
from jaxnn.asr.decode.decoder import Decoder
from jaxnn.asr.model import Model
from jaxnn.asr.results import Utterance, score
from jaxnn.asr.training import filtering
from jaxnn.asr.training.transcripts import Transcripts
from jaxnn.errors import InputError, some_of

_MOST_SECONDS = 600.0  # Of a validation corpus, so that watching stays cheap.
_DECODINGS = 4  # In a whole run.


class Epoch(NamedTuple):
    """How training stood after an epoch or, past six hours of speech, after a part of one."""

    epoch: float
    epochs: int  # In the whole run.
    seconds: float  # Since the network began to train.
    loss: float  # In nats: cross-entropy for each step, without MMI, or CTC's for each token.
    # In per cent, on the validation speech. Word error is measured after each quarter of the run.
    frame_accuracy: float | None = None
    word_error: float | None = None


def validation_clips(utterances: Iterable[Utterance], keep_samples: bool) -> list[Clip]:
    """The usable clips of a corpus or, if it is long, a random ten minutes of them."""
    random, seconds, unusable = np.random.default_rng(0), 0.0, []
    kept: list[tuple[float, int, Clip]] = []
    for one in map(filtering.short_enough, clips_of(utterances, keep_samples=keep_samples)):
        if isinstance(one, Unusable) or not (one.text or "").strip():
            unusable.append(f"{one.id}: {getattr(one, 'reason', 'no transcript')}")
            continue
        heapq.heappush(kept, (random.random(), one.number, one))
        seconds += one.duration
        while seconds > _MOST_SECONDS and len(kept) > 1:
            seconds -= heapq.heappop(kept)[2].duration
    if not kept:
        example = f"; for example {unusable[0]}" if unusable else ""
        raise InputError(f"there is no utterance to validate on{example}")
    if unusable:
        warnings.warn(f"left out of validation: {some_of(unusable)}", stacklevel=2)
    return sorted((clip for *_, clip in kept), key=lambda clip: clip.number)


class _Remembered(dict[int, np.ndarray]):
    """Stands in for a front end, with the features that it gave for each clip."""

    bank = EncoderFrontend.bank

    def features(self, clips: Sequence[Clip]) -> list[np.ndarray]:
        return [self[id(clip)] for clip in clips]

    def batches(self, clips: Sequence[Clip]) -> list[Sequence[Clip]]:
        return [clips]


@dataclass(frozen=True, eq=False)
class Validation:
    clips: Sequence[Clip]
    # The model that training starts from. Its alignments are the truth for frame accuracy, and
    # decoding uses its lexicon and n-gram. Without an n-gram there is no word error.
    start: Model
    _encoded: dict[Any, "_Remembered"] = field(default_factory=dict)

    def frame_accuracy(self, model: Model) -> float | None:
        """The share of steps whose likeliest unit is the aligned one, before any adaptation."""
        clips, alignments = self._aligned
        if not clips:
            return None
        right = []
        for one, units in zip(
            self._acoustic(model).emissions(clips, quick=True), alignments, strict=True
        ):
            times = (np.arange(len(one.scores)) + 0.5) * one.frame_shift
            aligned = units.take((times / self.start.acoustic.frame_shift).astype(int), mode="clip")
            right.append((one.scores + one.log_priors).argmax(axis=1) == aligned)
        return 100 * float(np.concatenate(right).mean())

    def word_error(self, model: Model) -> float | None:
        if not self.start.language_model:
            return None
        texts = self._decoder.transcribe(self._acoustic(model).emissions(self.clips))
        references = [clip.text or "" for clip in self.clips]
        return score(references, [text or "" for text in texts]).word_error

    def _acoustic(self, model: Model) -> AcousticModel:
        """A frozen encoder is run on the clips only once."""
        acoustic: Any = model.acoustic
        if not isinstance(frontend := acoustic.frontend, EncoderFrontend):
            return acoustic
        if frontend not in self._encoded:
            keys = map(id, self.clips)
            self._encoded.clear()
            self._encoded[frontend] = _Remembered(
                zip(keys, frontend.features(self.clips), strict=True)
            )
        return replace(acoustic, frontend=self._encoded[frontend])

    @cached_property
    def _aligned(self) -> tuple[list[Clip], list[np.ndarray]]:
        acoustic = self.start.acoustic
        if not isinstance(acoustic, TiedStateModel):
            return [], []
        clips, words, _ = filtering.transcribed(self.clips, self.start.lexicon, unknown_share=0)
        frames = acoustic.adapt(clips, acoustic.frontend.features(clips))
        return clips, Transcripts(words, acoustic.topology).align(acoustic.scorer, frames)

    @cached_property
    def _decoder(self) -> Decoder:
        start = self.start
        return Decoder(
            start.acoustic.topology,
            start.language_model,
            start.lexicon,
            word_weight=start.word_weight,
        )


class Monitor:
    """Keeps a run's history among its checkpoints, and passes each record to `on_epoch`.

    In a resumed run, `on_epoch` first gets the earlier records.
    """

    def __init__(self, checkpoints: Store, on_epoch: Callable[[Epoch], None] | None) -> None:
        self._checkpoints, self._on_epoch = checkpoints, on_epoch
        self.history: list[Epoch] = []
        self.validation: Validation | None = None
        for row in checkpoints["history"]["rows"].tolist() if "history" in checkpoints else ():
            epoch, epochs, *figures = (None if np.isnan(value) else value for value in row)
            self._add(Epoch(epoch, int(epochs or 0), *figures))  # type: ignore[arg-type]

    def watching(self, model_with: Callable[[Hybrid], Model] | None = None) -> OnRound:
        """A callback for `fit_hybrid` or `fit_ctc`. `model_with` puts a network in its model."""
        began = time.monotonic() - (self.history[-1].seconds if self.history else 0)

        def on_round(hybrid: Hybrid, epoch: float, epochs: int, loss: float) -> None:
            accuracy = errors = None
            if self.validation and model_with:
                model, before = model_with(hybrid), self.history[-1].epoch if self.history else 0
                accuracy = self.validation.frame_accuracy(model)
                if _DECODINGS * epoch // epochs > _DECODINGS * before // epochs:
                    errors = self.validation.word_error(model)
            record = Epoch(epoch, epochs, time.monotonic() - began, loss, accuracy, errors)
            if jax.process_index() == 0:
                self._checkpoints["history"] = {"rows": np.array([*self.history, record], float)}
            self._add(record)

        return on_round

    def _add(self, record: Epoch) -> None:
        self.history.append(record)
        if self._on_epoch:
            self._on_epoch(record)
