from itertools import pairwise

import numpy as np
import pytest

from jaxnn import asr
from jaxnn.acoustic import clips_of
from jaxnn.asr.align.ctc_refiner import CtcRefiner
from jaxnn.asr.align.forced import force_align
from jaxnn.asr.align.spans import result_of
from jaxnn.asr.graphs.words import Word

TOKENS = asr.Ctc.of(["_", "|", "α", "β", "γ"])
PITCHES = {"α": 400, "β": 1100, "γ": 2500}
TEXT = ["αβ", "γα", "βγ", "αγ", "βα", "γβ"]


def spoken(rng, margin):
    """A tone for each letter, the words' times, and logits that peak in the middle of each tone."""
    lengths = rng.uniform(0.08, 0.16, 12)
    starts = margin + np.cumsum([0, *lengths[:-1]]) + 0.5 * (np.arange(12) >= 6)
    times = np.arange(int(16000 * (starts[-1] + lengths[-1] + margin))) / 16000
    samples = 1e-3 * rng.standard_normal(len(times))
    logits = np.tile([9.0, 0, 0, 0, 0], (len(times) // 320, 1))
    for letter, start, length in zip("".join(TEXT), starts, lengths, strict=True):
        inside = (start <= times) & (times < start + length)
        samples += 0.1 * inside * np.sin(2 * np.pi * PITCHES[letter] * times)
        logits[int(50 * (start + length / 2)), TOKENS.numbers[letter]] = 18
    (clip,) = clips_of([asr.Utterance(samples, 16000)])
    emissions = asr.Emissions.from_ctc(logits, TOKENS, 0.02, duration=clip.duration)
    (alignment,) = force_align([(emissions, [Word(word, [tuple(word)]) for word in TEXT])])
    return clip, alignment, np.transpose([starts[::2], (starts + lengths)[1::2]])


def error(alignment, truth):
    return np.abs([(word.start, word.end) for word in result_of(alignment).words] - truth).mean()


@pytest.mark.parametrize(("seed", "margin"), [(0, 0.3), (1, 0.3), (2, 0.0), (3, 0.02)])
def test_words_move_from_their_peaks_to_where_the_sound_changes(seed, margin):
    clip, alignment, truth = spoken(np.random.default_rng(seed), margin)
    failed = alignment._replace(sounds=(), problem="no alignment")
    refined, passed_on = CtcRefiner().refine([clip, clip], [alignment, failed], TOKENS)
    assert error(refined, truth) < 0.015 < 0.04 < error(alignment, truth)
    assert passed_on is failed
    assert all(a.start < a.end <= b.start for a, b in pairwise(result_of(refined).phones))


def test_tokens_in_the_first_and_last_frames_and_side_by_side_keep_some_time():
    clip, *_ = spoken(np.random.default_rng(0), 0.0)
    frames = int(clip.duration * 50)
    for gap in 0, 1, 10, 30:
        units = [2, 3, 4, *[0] * gap, 2, *[0] * (frames - gap - 7), 3, 4, 2]
        emissions = asr.Emissions.from_ctc(20 * np.eye(5)[units] - 1, TOKENS, 0.02)
        words = [Word(word, [tuple(word)]) for word in ("αβγ", "α", "βγα")]
        (refined,) = CtcRefiner().refine([clip], force_align([(emissions, words)]), TOKENS)
        phones = result_of(refined).phones
        assert len(phones) == 7 and all(0 <= phone.start < phone.end for phone in phones)
