"""Which utterances training can use. `jobs.validate` asks the same questions."""

from collections.abc import Iterable, Iterator, Sequence

import jax

from jaxnn.asr.frontend import Clip
from jaxnn.asr.phone_graphs import Word, look_up_all
from jaxnn.asr.results import Result
from jaxnn.asr.training.portions import Portion
from jaxnn.errors import InputError
from jaxnn.language.lexicon import Lexicon
from jaxnn.language.text import is_tag, tokens_of

UNKNOWN_SHARE = 0.2  # With more unknown words than this, too little holds an alignment in place.
_LONGEST_MINUTES = 10  # The work of a flat start grows with the square of an utterance's length.


def short(clips: Iterable[Clip], failures: dict[int, Result]) -> Iterator[Clip]:
    """The clips that are short enough. The others go to `failures`."""
    reason = f"over {_LONGEST_MINUTES} minutes long: mark its utterances in a TextGrid, or cut it"
    for clip in clips:
        if clip.duration > 60 * _LONGEST_MINUTES:
            failures[clip.number] = Result.failure(clip.id, reason)
        else:
            yield clip


def letters(clips: Iterable[Clip]) -> Lexicon:
    """The lexicon in which the letters of the transcripts are the phones."""
    tokens = (token for clip in clips for token in tokens_of(clip.text or ""))
    return Lexicon.from_letters(token for token in tokens if not is_tag(token))


def usable(
    shares: Sequence[Sequence[Portion]],
    lexicon: Lexicon,
    tolerance: float,
    failures: dict[int, Result],
) -> list[Portion]:
    """The clips that can be aligned, with their words. This process's others go to `failures`."""
    portions, known = [], dict[str, Word]()
    for process, share in enumerate(shares):
        for portion in share:
            own = failures if process == jax.process_index() else {}
            clips, transcripts = look_up_all(portion.clips, lexicon, own, tolerance)
            if clips:  # With one object for each spelling, a thousand hours' words are small.
                words = [[known.setdefault(one.label, one) for one in line] for line in transcripts]
                portions.append(Portion(portion.key, clips, words))
    return portions


def nothing_usable(failures: Sequence[Result]) -> InputError:
    example = f"; for example {failures[0].id}: {failures[0].reason}" if failures else ""
    return InputError(f"there is no utterance to train on{example}")
