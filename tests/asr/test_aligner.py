import numpy as np
import pytest
import soxr

from jaxnn import asr
from jaxnn.errors import InputError
from jaxnn.language.lexicon import Lexicon

WORDS = ["easy", "oh", "saw", "Sea"]


def times(result):
    return np.array([(word.start, word.end) for word in result.words])


def test_boundaries_are_where_the_sounds_are(tones, model):
    utterance, truth = tones.say(WORDS, seed=7)
    (result,) = asr.Aligner(model).align([utterance])
    assert result.status == "ok"
    assert [phone.label for phone in result.phones] == list("ISEOSOASI")
    np.testing.assert_allclose(times(result), truth, atol=0.045)
    assert abs(np.mean(times(result) - truth)) < 0.015


@pytest.mark.parametrize(
    "change",
    [
        lambda u: u._replace(samples=u.samples / 32),
        lambda u: u._replace(samples=u.samples + 0.2),
        lambda u: u._replace(samples=(u.samples * 32767).astype(np.int16)),
        lambda u: u._replace(samples=np.column_stack([u.samples, u.samples])),
        lambda u: u._replace(samples=soxr.resample(u.samples, 16000, 22050), sample_rate=22050),
    ],
    ids=["quiet", "offset", "integers", "stereo", "22050"],
)
def test_the_form_of_the_audio_changes_nothing(tones, model, change):
    utterance, _ = tones.say(WORDS, seed=7)
    plain, changed = asr.Aligner(model).align([utterance, change(utterance)])
    np.testing.assert_allclose(times(changed), times(plain), atol=0.0101)


def test_words_come_back_as_they_were_written(tones, model):
    utterance, _ = tones.say(WORDS, seed=7)
    (result,) = asr.Aligner(model).align([utterance._replace(text="“EASY,\r\noh-saw - [h m] sea”")])
    assert [word.label for word in result.words] == ["“EASY,", "oh-saw", "[h_m]", "sea”"]


def test_a_wrong_transcript_is_doubtful_and_a_bad_one_fails_alone(tones, model):
    utterance, _ = tones.say(["easy", "ace", "Sea"], seed=7)
    texts = ["oh ah oh ah", "easy зебра", "easy " * 40, "...", utterance.text]
    results = asr.Aligner(model).align([utterance._replace(text=text) for text in texts])
    assert [r.status for r in results] == ["doubtful", "doubtful", "failed", "failed", "ok"]
    assert "зебра" in results[1].reason and "too short" in results[2].reason


def test_a_speaker_gets_the_same_result_among_others(tones, model):
    speech, aligner = tones.corpus(15, seed=3), asr.Aligner(model)
    for alone, among in zip(aligner.align(speech[::3]), aligner.align(speech)[::3], strict=True):
        np.testing.assert_array_equal(times(alone), times(among))


def test_a_lexicon_adds_words_and_pronunciations(tones, model):
    utterance, _ = tones.say(["saw"])
    more = Lexicon.from_entries([("sower", "A O S"), ("sower", "S O A")])
    (result,) = asr.Aligner(model, more).align([utterance._replace(text="sower")])
    assert [phone.label for phone in result.phones] == ["S", "O", "A"]
    with pytest.raises(InputError, match="lacks: Q"):
        asr.Aligner(model, Lexicon.from_entries([("queue", "Q")]))
