"""A model: all that alignment and decoding need."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

import jax

from jaxnn.acoustic.clips import Clip, Unusable, clips_of
from jaxnn.acoustic.emissions import AcousticModel, Emissions
from jaxnn.acoustic.pytrees import static
from jaxnn.acoustic.topology import Ctc, Topology
from jaxnn.asr.calibration import Calibration
from jaxnn.asr.graphs.alignment import Alignment
from jaxnn.asr.graphs.words import lexicon_for
from jaxnn.asr.results import Utterance
from jaxnn.language.lexicon import Lexicon

if TYPE_CHECKING:
    from jaxnn.language.ngram import NGram

__all__ = ["Ctc", "Emissions", "Model", "Refiner"]


class Refiner(Protocol):
    """Moves the boundaries of alignments, by features that it computes for itself."""

    def refine(
        self, clips: Sequence[Clip], alignments: Iterable[Alignment], topology: Topology
    ) -> Iterator[Alignment]:
        """Each clip's alignment with better `bounds`. One that has a `problem` is passed on."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Model:
    """A pytree, whose leaves are the arrays of `acoustic` and `refiner`."""

    acoustic: AcousticModel
    lexicon: Lexicon = static()
    language_model: "NGram | None" = static(None)  # Without one, CTC decoding is greedy.
    word_weight: float | None = static(None)  # See `Decoder`.
    refiner: Refiner | None = None
    calibration: Calibration | None = static(None)  # Of confidences; None for the default.

    @classmethod
    def of(cls, acoustic: AcousticModel, refiner: Refiner | None = None) -> "Model":
        """The model of a CTC network, which spells words with its own tokens."""
        return cls(acoustic, lexicon_for(acoustic.topology), refiner=refiner)

    @property
    def phones(self) -> tuple[str, ...]:
        return self.acoustic.topology.phones

    def with_lexicon(self, lexicon: Lexicon | None) -> "Model":
        """This model with more words, or with new pronunciations for its own."""
        return replace(self, lexicon=lexicon_for(self.acoustic.topology, lexicon, self.lexicon))

    def clips(self, utterances: Iterable[Utterance]) -> Iterator[Clip | Unusable]:
        return clips_of(utterances, keep_samples=self.acoustic.needs_samples)

    def refined(
        self, clips: Sequence[Clip], alignments: Iterable[Alignment]
    ) -> Iterable[Alignment]:
        if self.refiner is None:
            return alignments
        return self.refiner.refine(clips, alignments, self.acoustic.topology)
