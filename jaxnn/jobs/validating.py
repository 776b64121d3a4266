"""Say what would go wrong with a corpus, without running an acoustic model."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxnn import io
from jaxnn.acoustic import samples
from jaxnn.acoustic.clips import BANK, Clip, Unusable, clips_of
from jaxnn.asr import Model, Result, Utterance
from jaxnn.asr.results import Progress, no_progress
from jaxnn.asr.training import filtering
from jaxnn.errors import InputError
from jaxnn.io.corpus import find_entries
from jaxnn.io.entries import Entry
from jaxnn.io.files import StrPath
from jaxnn.io.segments import cut_at_turns
from jaxnn.jobs.models import as_model
from jaxnn.jobs.reading import Opener, Reading
from jaxnn.language.lexicon.oov import rough_guesses
from jaxnn.language.text import fold, is_tag, strip

_OPENING_SECONDS = 1.0


class Validation(NamedTuple):
    usable: int
    failures: list[Result]
    unknown_words: Counter[str]  # Those outside the lexicon, guessed or not.
    guessed: dict[str, str]  # The phones that the model guesses for them.
    missing_phones: list[str]  # Of the lexicon. If the model lacks any, the check is for training.
    hours: dict[str | None, float]  # Of each speaker's usable utterances.


def validate(
    corpus: StrPath,
    model: Model | StrPath | None = None,
    *,
    lexicon: StrPath | None = None,
    for_training: bool = False,
    tiers: Sequence[str] = (),
    channel: int | None = None,
    speaker_characters: int | None = None,
    allow_commands: bool = False,
    on_progress: Progress = no_progress,
) -> Validation:
    """Check a corpus as `align` would, by default with the English model, or as `train` would."""
    if for_training and model is not None:
        raise InputError("a check for training takes no model")
    entries = find_entries(corpus, speaker_characters, allow_commands=allow_commands, tiers=tiers)
    words, missing = io.read_lexicon(lexicon) if lexicon else None, []
    if not for_training:
        loaded = as_model(model)
        if lexicon and words and set(words.phones) - set(loaded.phones):
            with suppress(InputError):  # They may be only the phones of its noise tags.
                words = io.read_lexicon(lexicon, loaded.phones)
            missing = sorted(set(words.phones) - set(loaded.phones))
        words = words if missing else loaded.with_lexicon(words).lexicon
    entries = cut_at_turns(entries) if for_training or missing else entries
    clips: list[Clip] = []
    failures: list[Unusable] = []
    reading = Reading(entries, True, channel)
    outcomes = reading.map(reading.entries, partial(_empty_clip, reading, for_training))
    for number, outcome in enumerate(outcomes):
        on_progress("Reading audio", number + 1, len(entries))
        if isinstance(outcome, Result):
            failures.append(Unusable(number, outcome.id, outcome.reason))
            continue
        clip = outcome._replace(number=number)
        checked = filtering.short_enough(clip) if for_training or missing else clip
        if isinstance(checked, Clip):
            clips.append(checked)
        else:
            failures.append(checked)

    for_training = for_training or bool(missing)
    words = words or filtering.letters(clips)
    counts = Counter(token for clip in clips for token in words.tokens_of(clip.text or ""))
    said = [token for token in counts if strip(token) and not is_tag(token)]
    if for_training:  # Training would first learn to guess, which is too slow to do here.
        guesses, guessed, tolerance = rough_guesses(words, said), {}, filtering.UNKNOWN_SHARE
    else:
        guesses, tolerance = words.guesses(said), 1.0
        guessed = {fold(strip(token)): " ".join(ways[0]) for token, ways in guesses.items()}
    usable, _, unaligned = filtering.transcribed(clips, words, tolerance, guesses)
    unknown = Counter[str]()
    for token in said:
        if not words.pronounce(token):
            unknown[fold(strip(token))] += counts[token]
    hours: dict[str | None, float] = defaultdict(float)
    for clip in usable:
        hours[clip.speaker] += clip.duration / 3600
    failed = list(map(reading.with_doubts, filtering.as_results(failures + unaligned)))
    return Validation(len(usable), failed, unknown, guessed, missing, dict(hours))


def _empty_clip(
    reading: Reading, for_training: bool, entry: Entry, opener: Opener
) -> Clip | Result:
    """A clip with as many frames as the audio would give, and nothing in them."""
    source, text = entry.source(), entry.text()
    recording = opener(source)
    stretch = entry.stretch(recording.channels, reading.channel)
    count, rate, opening = 0, recording.rate, np.zeros(0, np.float32)
    for block in map(samples.mono, recording.blocks(stretch)):
        opening = opening if count else block[: round(_OPENING_SECONDS * rate)]
        count += len(block)
    # Sound that varies in its opening is not steady noise, so most clips need no more features.
    (outcome,) = clips_of([Utterance(opening, rate)])
    if isinstance(outcome, Unusable):
        (outcome,) = clips_of([Utterance(recording.blocks(stretch), rate)])
    if isinstance(outcome, Unusable):
        return Result.failure(entry.id, outcome.reason)
    if for_training:
        recording.check_complete(stretch)
    recording.warn_of_losses(stretch)
    reading.note_losses(entry, recording.losses(stretch))
    frames = np.empty((BANK.num_frames(round(count * BANK.sample_rate / rate)), 0))
    return Clip(0, entry.id, text, entry.speaker, count / rate, 0, frames)
