"""Which utterances training can use. `jobs.validate` asks the same questions."""

from collections.abc import Iterable, Sequence

from jaxnn.acoustic.clips import FRAME_SHIFT, Clip, Unusable
from jaxnn.acoustic.tree import STATES_PER_PHONE
from jaxnn.asr.graphs.words import Guesses, Word, look_up
from jaxnn.asr.results import Result
from jaxnn.errors import InputError
from jaxnn.language.lexicon import Lexicon
from jaxnn.language.text import is_tag, segmented

UNKNOWN_SHARE = 0.2  # With more unknown words than this, too little holds an alignment in place.
_LONGEST_MINUTES = 10  # The work of a flat start grows with the square of an utterance's length.


def short_enough(one: Clip | Unusable) -> Clip | Unusable:
    if isinstance(one, Unusable) or one.duration <= 60 * _LONGEST_MINUTES:
        return one
    reason = f"over {_LONGEST_MINUTES} minutes long: mark its utterances in a TextGrid, or cut it"
    return Unusable(one.number, one.id, reason)


def letters(clips: Iterable[Clip]) -> Lexicon:
    """The lexicon in which the letters of the transcripts are the phones."""
    tokens = (token for clip in clips for token in segmented(clip.text or ""))
    return Lexicon.from_letters(token for token in tokens if not is_tag(token))


def transcribed(
    clips: Sequence[Clip], lexicon: Lexicon, unknown_share: float, guesses: Guesses | None = None
) -> tuple[list[Clip], list[list[Word]], list[Unusable]]:
    """The clips whose transcripts can be aligned, the words of those, and the other clips."""
    texts = [(clip.text, len(clip.spectrum) * clip.frame_shift) for clip in clips]
    found = look_up(texts, lexicon, STATES_PER_PHONE * FRAME_SHIFT, unknown_share, guesses)
    pairs = list(zip(clips, found, strict=True))
    return (
        [clip for clip, words in pairs if not isinstance(words, str)],
        [words for words in found if not isinstance(words, str)],
        [Unusable(clip.number, clip.id, why) for clip, why in pairs if isinstance(why, str)],
    )


def as_results(unusable: Iterable[Unusable]) -> list[Result]:
    return [Result.failure(one.id, one.reason) for one in sorted(unusable)]


def nothing_usable(failures: Sequence[Result]) -> InputError:
    example = f"; for example {failures[0].id}: {failures[0].reason}" if failures else ""
    return InputError(f"there is no utterance to train on{example}")
