"""Vowels that are held, and music that is not to be taken for one or for a pause."""

import numpy as np
import pytest

from jaxnn.asr.align.holds import Holds

RATE = 8000
LOCKED = "confbridge-lock-no-join"  # the conference is currently locked and cannot be joined
HOLD = "followme-pls-hold-while-try"  # please hold while i try to locate the person you are calling


def times(result):
    return np.array([(word.start, word.end) for word in result.words])


def held(utterance, time, seconds):
    """With the pitch period at `time` sung for longer, with vibrato."""
    at, samples, shortest = round(time * RATE), utterance.samples, RATE // 350
    near = samples[at - 160 : at + 160]
    period = shortest + np.correlate(near, near, "full")[len(near) - 1 + shortest :][:50].argmax()
    cycle = samples[at : at + period] - np.linspace(0, samples[at + period] - samples[at], period)
    phase = np.cumsum(1 + 0.03 * np.sin(np.arange(round(seconds * RATE)) * 35 / RATE))
    note = np.interp(phase, np.arange(period), cycle, period=period)
    return utterance._replace(samples=np.insert(samples, at, note))


def chord(seconds):
    clock = np.arange(round(seconds * RATE)) / RATE
    notes = np.sin(2 * np.pi * np.outer(clock, [262, 330, 392])).sum(axis=1)
    return 0.025 * notes * (1 + np.sin(6 * clock))


def vowel_of(result, word):
    start, end = result.words[word][1:3]
    vowel = next(one for one in result.phones if start <= one.start < end and "1" in one.label)
    return (vowel.start + vowel.end) / 2


@pytest.mark.parametrize(("word", "seconds"), [(0, 1), (1, 0.6), (4, 1), (6, 3), (11, 1)])
def test_a_held_vowel_stays_in_its_word(studio, word, seconds):
    plain = studio.align(studio.prompts[HOLD])
    time = vowel_of(plain, word)
    result = studio.align(held(studio.prompts[HOLD], time, seconds))
    np.testing.assert_allclose(
        times(result), times(plain) + seconds * (times(plain) > time), atol=0.1
    )
    assert result.status == "ok"


def test_a_long_recording_is_not_cut_in_a_held_vowel(studio):
    plain = studio.align(studio.prompts[HOLD])
    sung = held(studio.prompts[HOLD], vowel_of(plain, 4), 2)
    song = sung._replace(samples=np.tile(sung.samples, 12), text=" ".join([sung.text] * 12))
    result = studio.align(song)
    assert result.duration > 60
    assert min(word.end - word.start for word in result.words if word.label == "try") > 2


@pytest.mark.parametrize("pitch", [110, 220, 440])
def test_a_note_between_sentences_joins_neither(studio, pitch):
    harmonics = np.arange(1, 7)
    note = 0.1 * np.sin(2 * np.pi * np.outer(np.arange(2 * RATE) / RATE, pitch * harmonics))
    utterance, edges = studio.record(LOCKED, note @ (1 / harmonics), HOLD)
    found = times(studio.align(utterance))
    assert found[8, 1] < edges[1] + 0.1 and found[9, 0] > edges[2] - 0.1


def test_music_before_the_speech_moves_no_word(studio):
    room = studio.sound("noise", 0.4) / 300
    plain = times(studio.align(studio.record(room, LOCKED, room, HOLD, room)[0]))
    later = times(studio.align(studio.record(chord(13), room, LOCKED, room, HOLD, room)[0]))
    np.testing.assert_allclose(later - 13, plain, atol=0.06)


@pytest.mark.parametrize("seed", range(5))
def test_the_frames_that_are_kept_get_their_own_times_back(seed):
    edges = np.sort(np.random.default_rng(seed).choice(100, 8, replace=False))
    holds = Holds(edges[::2], edges[1::2])
    kept = np.flatnonzero(holds.kept(100))
    assert holds.restored(np.arange(len(kept))).tolist() == kept.tolist()
