"""A corpus on its way to the network: each portion is normalised, adapted and aligned once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import jax
import numpy as np

from jaxnn.acoustic import AcousticModel, Lesson
from jaxnn.acoustic.lessons import sample
from jaxnn.asr.frontend import Clip
from jaxnn.asr.model import Model
from jaxnn.asr.phone_graphs import BABBLE, PAUSE, Word
from jaxnn.asr.results import Progress
from jaxnn.asr.training.checkpoints import Checkpoints, from_every_process
from jaxnn.asr.training.portions import Portion
from jaxnn.asr.training.transcripts import Transcripts
from jaxnn.language import UNKNOWN, Lexicon, NGram, train_ngram
from jaxnn.language.lexicon import unstressed


@dataclass(frozen=True)
class Course:
    """Work that is already among the checkpoints is not done again."""

    portions: Sequence[Portion]
    checkpoints: Checkpoints
    on_progress: Progress

    @property
    def hours(self) -> float:
        return sum(clip.duration for portion in self.portions for clip in portion.clips) / 3600

    @property
    def transcripts(self) -> list[Sequence[Word]]:
        return [words for portion in self.portions for words in portion.transcripts]

    @property
    def unknown_words(self) -> dict[str, list[str]]:
        """The words outside the lexicon, for each id that has any."""
        return {
            clip.id: found
            for portion in self.portions
            for clip, words in zip(portion.clips, portion.transcripts, strict=True)
            if (found := [word.label for word in words if word.guessed or word.is_unknown])
        }

    def unheard(self, phones: Sequence[str]) -> list[str]:
        """Those phones that no transcript uses."""
        said = {way for words in self.transcripts for word in words for way in word.pronunciations}
        heard = {unstressed(label) for way in said for label in way}
        return [phone for phone in phones if phone not in heard]

    def ngram(self, lexicon: Lexicon) -> NGram:
        """A trigram of the transcripts, over the lexicon's entries."""
        stand_ins: dict[str, list[str]] = {PAUSE: [], BABBLE: [UNKNOWN]}

        def entries(word: Word) -> list[str]:
            return stand_ins.get(word.pronunciations[0][0], lexicon.headwords(word.label))

        return train_ngram(list(chain(*map(entries, words))) for words in self.transcripts)

    def sample(self) -> "Course":
        """As much of the corpus as memory holds at once, which is all that Gaussians need."""
        chosen = sample([int(portion.lengths.sum()) for portion in self.portions])
        return Course(
            [self.portions[index] for index in chosen], self.checkpoints, self.on_progress
        )

    def clips(self) -> Iterator[Clip]:
        for portion in self.portions:
            yield from portion.load(self.checkpoints.store)

    def keep(self, *sequences: Sequence[np.ndarray]) -> None:
        """Store the plain frames, the adapted frames and the units of every clip."""
        rows = zip(*sequences, strict=True)
        for portion in self.portions:
            self._keep(portion, *zip(*islice(rows, len(portion.clips)), strict=True))

    def aligned(self, model: Model) -> list[Lesson]:
        """The lessons, as `model` adapts and aligns them."""
        for portion in self._unfinished("units", "Aligning the corpus"):
            clips = model.frontend.normalise(portion.load(self.checkpoints.store))
            plain = [clip.frames for clip in clips]
            adapted = [clip.frames for clip in model.adapt(clips)]
            units = units_of(model, model.acoustic, portion.transcripts, adapted)
            self._keep(portion, plain, adapted, units)
        return [self._lesson(portion, "units") for portion in self.portions]

    def realigned(self, model: Model, acoustic: AcousticModel) -> list[Lesson]:
        """The lessons of `aligned`, with the units that `acoustic` gives."""
        for portion in self._unfinished("realigned", "Realigning the corpus"):
            adapted = self._lesson(portion, "units").sequences()
            units = units_of(model, acoustic, portion.transcripts, adapted)
            self.checkpoints[f"realigned-{portion.key}"] = {"units": np.concatenate(units)}
        return [self._lesson(portion, "realigned") for portion in self.portions]

    def _unfinished(self, kind: str, stage: str) -> Iterator[Portion]:
        """This process's share of the portions that lack a checkpoint. It ends when all have."""
        own = self.portions[jax.process_index() :: jax.process_count()]
        left = [portion for portion in own if f"{kind}-{portion.key}" not in self.checkpoints]
        for done, portion in enumerate(left, 1):
            yield portion
            self.on_progress(stage, done, len(left))
        from_every_process()

    def _keep(self, portion: Portion, *sequences: Sequence[np.ndarray]) -> None:
        plain, adapted, units = map(np.concatenate, sequences)
        frames = np.stack([plain, adapted], axis=1, dtype=np.float16)
        self.checkpoints[f"adapted-{portion.key}"] = {"frames": frames}
        self.checkpoints[f"units-{portion.key}"] = {"units": units}  # Last, as the mark of both.

    def _lesson(self, portion: Portion, alignment: str) -> Lesson:
        def fetch(kind: str, name: str) -> Callable[[], np.ndarray]:
            return lambda: self.checkpoints[f"{kind}-{portion.key}"][name]

        return Lesson(portion.lengths, fetch("adapted", "frames"), fetch(alignment, "units"))


def units_of(
    model: Model,
    acoustic: AcousticModel,
    transcripts: Sequence[Sequence[Word]],
    sequences: Sequence[np.ndarray],
) -> list[np.ndarray]:
    """The unit of each frame, as `acoustic` aligns them over the tree of `model`."""
    return Transcripts(transcripts, model.phone_numbers, model.tree).align(acoustic, sequences)
