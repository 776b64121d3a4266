"""Transcripts as people write them, with the English model on real speech."""

import numpy as np
import pytest

from jaxnn.asr.align.spans import result_of
from jaxnn.asr.graphs.alignment import Alignment
from jaxnn.asr.graphs.phone_graphs import WHOLE, Sound
from jaxnn.asr.graphs.words import Word

LOCKED = "confbridge-lock-no-join"  # the conference is currently locked and cannot be joined
HOLD = "followme-pls-hold-while-try"  # please hold while i try to locate the person you are calling
BEFORE, AFTER = "vm-num-i-have", "vm-msgsaved"  # Five words each.


def times(words):
    return np.array([(word.start, word.end) for word in words])


def assert_stay(words, others, seconds=0.06):
    np.testing.assert_allclose(times(words), times(others), atol=seconds)


def test_a_right_transcript_is_trusted(studio):
    result = studio.align(studio.record(LOCKED, HOLD)[0])
    assert result.status == "ok" and not result.guessed
    assert np.median([word.confidence for word in result.words]) > 0.7
    assert {word.start for word in result.words} <= {phone.start for phone in result.phones}


@pytest.mark.parametrize(
    "text",
    [
        "THE Conference IS\r\ncurrently LOCKED and\n\ncannot be joined",
        "“The conference is (currently locked), and: ‘cannot’ be joined…”",
        "The co\u0301nference is currently locked and cannot be joined.",
    ],
    ids=["case", "punctuation", "accent"],
)
def test_spelling_changes_no_time_and_comes_back(studio, text):
    utterance, _ = studio.record(LOCKED)
    result = studio.align(utterance, text)
    assert [word.label for word in result.words] == text.split()
    assert_stay(result.words, studio.align(utterance).words, 0.035)


def test_a_hyphenated_word_is_one_word_and_a_lone_mark_is_none(studio):
    utterance, _ = studio.record(LOCKED)
    plain = studio.align(utterance).words
    words = studio.align(
        utterance, "the conference is currently-locked ? and cannot be joined"
    ).words
    assert_stay(words, [*plain[:3], plain[3]._replace(end=plain[4].end), *plain[5:]], 0.035)


@pytest.mark.parametrize(
    ("token", "said"),
    [
        ("2266", "digits-20 digits-2 digits-60 digits-6"),
        ("$43,000.", "digits-40 digits-3 digits-thousand digits-dollars"),
        ("3rd", "digits-h-3"),
        ("B12", "letters-b digits-12"),
    ],
)
def test_a_numeral_gets_the_time_of_its_words(studio, token, said):
    utterance, _ = studio.record(BEFORE, *said.split(), AFTER)
    plain, tokens = studio.align(utterance).words, utterance.text.split()
    result = studio.align(utterance, " ".join([*tokens[:5], token, *tokens[-5:]]))
    assert result.words[5].label == token and result.words[5].confidence > 0.4
    assert_stay(result.words, [*plain[:5], plain[5]._replace(end=plain[-6].end), *plain[-5:]])


@pytest.mark.parametrize(
    ("name", "text", "listed"),
    [
        (LOCKED, "the konferense, is currently locked and cannot be joined", ["konferense"]),
        ("vm-nomore", "nohh mohre messidges", ["nohh", "mohre", "messidges"]),
    ],
)
def test_unknown_words_are_guessed_and_listed(studio, name, text, listed):
    utterance, _ = studio.record(name)
    result = studio.align(utterance, text)
    assert [word for word, phones in result.guessed if phones] == listed
    assert_stay(result.words, studio.align(utterance).words, 0.1)


def test_the_reading_that_was_said_is_the_one_listed(studio):
    result = studio.align(studio.record("digits-1", "digits-9", "digits-4")[0], "194")
    said = " ".join(phone.label for phone in result.phones)
    assert result.guessed == (("194", said),) and "HH" not in said


def test_marks_that_are_not_said_are_no_words(studio):
    utterance, _ = studio.record(LOCKED)
    text = "♪ \u200b `the´ \ufeffconference is currently locked and cannot be joined <long pause>"
    result = studio.align(utterance, text)
    assert (result.status, result.guessed) == ("ok", ())
    assert [word.label for word in result.words] == [*text.split()[2:-2], "<long_pause>"]


def test_a_word_beyond_guessing_takes_the_speech_that_is_there(studio):
    utterance, _ = studio.record(LOCKED)
    result = studio.align(utterance, utterance.text.replace("currently", "сейчас"))
    assert result.status == "doubtful" and "сейчас" in result.reason
    assert result.words[3].confidence == 0 and "spn" in [phone.label for phone in result.phones]
    assert_stay(result.words, studio.align(utterance).words, 0.15)
    assert studio.align(utterance, "всё 不明").text == "всё 不明"


@pytest.mark.parametrize("kind", ["noise", "speech"])
def test_a_tag_is_a_noise_interval(studio, kind):
    utterance, edges = studio.record(BEFORE, studio.sound(kind, 1.5), AFTER)
    tokens = utterance.text.split()
    result = studio.align(utterance, " ".join([*tokens[:5], "[laughter]", *tokens[5:]]))
    tag = result.words[5]
    assert tag.label == "[laughter]" and min(tag.end, edges[2]) - max(tag.start, edges[1]) > 1
    assert not [phone for phone in result.phones if tag.start <= phone.start < tag.end]
    assert result.status == "ok"


@pytest.mark.parametrize("kind", ["speech", "music", "noise", "silence"])
def test_what_the_text_does_not_cover_stays_unlabelled(studio, kind):
    other = studio.sound(kind, 15)
    utterance, edges = studio.record(other, LOCKED, other, HOLD, other)
    alone = [times(studio.align(studio.record(name)[0]).words) for name in (LOCKED, HOLD)]
    expected = np.vstack([alone[0] + edges[1], alone[1] + edges[3]])
    np.testing.assert_allclose(times(studio.align(utterance).words), expected, atol=0.15)


@pytest.mark.parametrize(
    ("text", "wrong"),
    [
        ("please hold while i try to person the locate you are calling", {6, 8}),
        ("please hold while i try to locate the giraffe you are calling", {8}),
        ("please hold while i try to locate the missing person you are calling", {8}),
        ("please hold while i try to locate the you are calling", set()),
    ],
    ids=["swapped", "replaced", "extra", "missing"],
)
def test_wrong_words_have_low_confidence_and_the_rest_stay(studio, text, wrong):
    utterance, _ = studio.record(HOLD)
    plain, words = studio.align(utterance).words, studio.align(utterance, text).words
    assert [word.label for word in words] == text.split()
    assert_stay(words[:5] + words[-2:], plain[:5] + plain[-2:])
    if wrong:  # Of two swapped words, one can still be put where it was said.
        assert min(words[at].confidence for at in wrong) < 0.3
    assert np.mean([word.confidence for word in words[:5] + words[-2:]]) > 0.6


def test_a_sentence_that_was_not_said_displaces_nothing(studio):
    utterance, _ = studio.record(BEFORE, AFTER)
    tokens, unsaid = utterance.text.split(), ["bring", "jam", "for", "us"] * 3
    result = studio.align(utterance, " ".join(tokens[:5] + unsaid + tokens[5:]))
    assert result.status == "doubtful" and "bring jam" in result.reason
    assert max(word.confidence for word in result.words[5:-5]) < 0.3
    assert_stay(result.words[:5] + result.words[-5:], studio.align(utterance).words, 0.1)


def test_the_transcript_of_another_clip_is_doubtful(studio):
    speech = [studio.record(name)[0] for name in (LOCKED, HOLD, BEFORE, AFTER)]
    for utterance, other in zip(speech, speech[::-1], strict=True):
        result = studio.align(utterance, other.text)
        assert result.status == "doubtful" and result.text == other.text


@pytest.mark.parametrize(
    ("confidences", "status"), [([0.3, 0.7, 0.3, 0.7], "doubtful"), ([0.3, 0.9, 0.9, 0.9], "ok")]
)
def test_words_that_fit_poorly_on_the_whole_are_doubtful_with_no_run_of_misfits(
    confidences, status
):
    words, sounds = [Word("a", [("A",)])] * 4, [Sound(at, "A", WHOLE) for at in range(4)]
    result = result_of(Alignment("x", 4.0, words, sounds, np.arange(5.0), np.array(confidences)))
    assert result.status == status and result.doubts
