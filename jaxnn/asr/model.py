"""A trained model: all that alignment and decoding need."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jaxnn.acoustic import AcousticModel, Adapter, Gmm, Tree
from jaxnn.acoustic.tree import SILENCE
from jaxnn.asr.frontend import Clip, Frontend
from jaxnn.asr.phone_graphs import PAUSE
from jaxnn.asr.placer import Placer
from jaxnn.asr.results import Progress, no_progress
from jaxnn.errors import InputError
from jaxnn.language import NGram
from jaxnn.language.lexicon import Lexicon, unstressed
from jaxnn.machine import one_blas_thread


class PhoneNumbers(dict[str, int]):
    """The tree's number for each phone label, with or without its stress."""

    def __init__(self, phones: Sequence[str]) -> None:
        super().__init__({PAUSE: SILENCE} | {phone: n for n, phone in enumerate(phones, 1)})

    def __missing__(self, label: str) -> int:
        if unstressed(label) not in self:
            raise KeyError(label)
        return self[unstressed(label)]


@dataclass(frozen=True, eq=False)
class Model:
    """`acoustic` is a GMM or a network. Nothing else depends on which."""

    frontend: Frontend
    phones: tuple[str, ...]  # Phone 0 is silence, and these follow it.
    tree: Tree
    acoustic: AcousticModel
    adapter: Adapter | None
    lexicon: Lexicon
    language_model: NGram  # Of the training transcripts.
    acoustic_scale: float  # The weight of acoustic scores against the language model's.
    word_weight: float  # Added to a sentence's log score for each word.
    # The GMM that the network was started from, and its weight beside it in the search for words.
    second_opinion: tuple[Gmm, float] | None = None
    placer: Placer | None = None  # Without one, boundaries stay where the acoustic model puts them.

    @cached_property
    def phone_numbers(self) -> PhoneNumbers:
        return PhoneNumbers(self.phones)

    def prepare(self, clips: Sequence[Clip], on_progress: Progress = no_progress) -> list[Clip]:
        """Clips as the acoustic model reads them: normalised, and adapted to each speaker."""
        return self.adapt(self.frontend.normalise(clips), on_progress)

    @one_blas_thread()
    def adapt(self, clips: Sequence[Clip], on_progress: Progress = no_progress) -> list[Clip]:
        """Normalised clips, adapted to each speaker."""
        adapted = list(clips)
        if self.adapter:
            speakers = self.frontend.adaptable(clips)
            for done, group in enumerate(speakers, 1):
                sequences = self.adapter.adapt(self.acoustic, [clips[at].frames for at in group])
                for at, frames in zip(group, sequences, strict=True):
                    adapted[at] = clips[at]._replace(frames=frames)
                on_progress("Adapting to speakers", done, len(speakers))
        return adapted

    def scores(self, sequences: Sequence[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each sequence: the acoustic model's scores, and those to search for words."""
        if self.second_opinion is None:
            return ((own, own) for own in self.acoustic.scores(sequences))
        gmm, weight = self.second_opinion

        def blended(other: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            other *= weight  # In place, since they are large.
            other += own
            other /= 1 + weight
            return own, other

        return map(blended, gmm.scores(sequences), self.acoustic.scores(sequences))

    def with_lexicon(self, lexicon: Lexicon | None) -> "Model":
        """This model with more words, or with new pronunciations for its own."""
        if lexicon is None:
            return self
        if missing := sorted(set(lexicon.phones) - set(self.phones)):
            raise InputError(f"the lexicon has phones that the model lacks: {' '.join(missing)}")
        return replace(self, lexicon=self.lexicon.updated(lexicon))
