"""What goes into training, alignment and decoding, and what comes out."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from jaxnn.acoustic.samples import Utterance as Utterance
from jaxnn.errors import printable
from jaxnn.language.text import joined
from jaxnn.language.text.scoring import Score as Score
from jaxnn.language.text.scoring import score as score

if TYPE_CHECKING:
    from jaxnn.hmm.lattice import Lattice

# Called with a stage's name, the work done in it and its total (0 where that is not known).
Progress = Callable[[str, int, int], None]


def no_progress(stage: str, done: int, total: int) -> None:
    """A `Progress` that shows nothing."""


class Span(NamedTuple):
    """A word or a phone, with its times in seconds and a confidence from 0 to 1."""

    label: str
    start: float
    end: float
    confidence: float


class Alternative(NamedTuple):
    """One entry of an N-best list, with its log score relative to the best."""

    text: str
    score: float


class Doubt(NamedTuple):
    """A stretch of a result that needs a look, with its times in seconds."""

    start: float
    end: float
    reason: str
    confidence: float  # From 0 to 1. The worst stretches have the least.


class Result(NamedTuple):
    """What became of one utterance. Silence has no spans. A failure has only its `reason`."""

    id: str
    status: Literal["ok", "doubtful", "failed"] = "ok"
    reason: str = ""
    duration: float = 0.0
    words: tuple[Span, ...] = ()
    phones: tuple[Span, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    guessed: tuple[tuple[str, str], ...] = ()  # Words outside the lexicon, each with its phones.
    doubts: tuple[Doubt, ...] = ()  # In order of time.
    lattices: "tuple[Lattice, ...]" = ()  # On request: one for each segment that was searched.
    language: str = ""  # From Whisper: the code of the language in which most words are.
    timing: str = ""  # From Whisper: "aligner", or "attention" for rougher times and no phones.
    # Where a job has dropped the spans: how many words there were, and their mean confidence.
    tally: tuple[int, float] = (0, 0.0)

    @property
    def text(self) -> str:
        return joined(word.label for word in self.words)

    def moved(self, offset: float, limit: float | None = None) -> "Result":
        """For a part of a recording: with its times `offset` later, and none past `limit`."""

        def later(time: float) -> float:
            return min(max(offset, round(offset + time, 6)), limit or math.inf)

        def each(spans: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(one._replace(start=later(one.start), end=later(one.end)) for one in spans)

        words, phones, doubts = map(each, (self.words, self.phones, self.doubts))
        return self._replace(words=words, phones=phones, doubts=doubts)

    def without_spans(self) -> "Result":
        mean = sum(word.confidence for word in self.words) / max(1, len(self.words))
        return self._replace(words=(), phones=(), lattices=(), tally=(len(self.words), mean))

    @classmethod
    def failure(cls, id: str, cause: object) -> "Result":
        return cls(id, "failed", printable(str(cause)))


class Event(NamedTuple):
    """The words of the utterance in progress or, if `final`, its result.

    All times are seconds from the start of the stream. Partial words may yet change, and their
    confidence is 0. A final result has no words if the speech was turned down.
    """

    final: bool
    result: Result
    start: float  # Of the utterance's audio.
    end: float
    hits: tuple[Span, ...] = ()  # In a final event: the keywords that were spotted.

    @property
    def text(self) -> str:
        return self.result.text

    @property
    def words(self) -> tuple[Span, ...]:
        return self.result.words
