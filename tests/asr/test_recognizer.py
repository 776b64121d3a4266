import numpy as np
import pytest

from jaxnn import asr, language
from jaxnn.errors import InputError
from jaxnn.language.lexicon import Lexicon


def test_words_come_with_times_and_confidences(tones, model):
    utterance, truth = tones.say(["saw", "ace", "Sea"], seed=4)
    (result,) = asr.Recognizer(model).recognize([utterance._replace(text=None)])
    assert result.text == "saw ace Sea"
    np.testing.assert_allclose([(word.start, word.end) for word in result.words], truth, atol=0.06)
    assert all(0.5 < word.confidence <= 1 for word in result.words)


def test_alternatives_are_distinct_and_in_order(tones, model):
    utterance, _ = tones.say(["saw", "oh"], seed=4)
    twins = Lexicon.from_entries([("soar", "S O A"), ("owe", "O")])
    (result,) = asr.Recognizer(model, lexicon=twins, alternatives=3).recognize([utterance])
    texts, scores = zip(*result.alternatives, strict=True)
    assert texts[0] == result.text and len(set(texts)) == 3
    assert scores[0] == 0 and list(scores) == sorted(scores, reverse=True)


def test_a_rescorer_chooses_among_homophones(tones, model):
    utterance, _ = tones.say(["Sea", "saw"], seed=4)
    twin = Lexicon.from_entries([("see", "S I")])
    loop = language.word_loop(["see", *tones.lexicon.spellings])
    assert asr.Recognizer(model, loop, twin).recognize([utterance])[0].text == "Sea saw"
    rescorer = language.train_ngram([["see", "saw"]] * 20 + [["oh", "sea"]])
    recognizer = asr.Recognizer(model, loop, twin, rescorer=rescorer)
    assert recognizer.recognize([utterance])[0].text == "see saw"


def test_speech_outside_a_grammar_is_not_ok(tones, model):
    recognizer = asr.Recognizer(model, language.phrase_grammar(["oh ah", "ah ah oh"]))
    inside, outside = (tones.say(words)[0] for words in (["oh", "ah"], ["easy", "Sea", "ace"]))
    short = inside._replace(samples=inside.samples[:600])
    results = recognizer.recognize([inside, outside, short])
    assert [result.status for result in results] == ["ok", "doubtful", "failed"]
    assert results[0].text == "oh ah" and not results[1].text


def test_words_that_cannot_be_guessed_are_never_dropped_in_silence(model):
    with pytest.raises(InputError, match="зебра"):
        asr.Recognizer(model, language.phrase_grammar(["oh зебра", "oh"]))
    assert asr.Recognizer(model, language.word_loop(["oh", "зебра"])).unpronounced == ["зебра"]


@pytest.mark.parametrize("make", [language.phrase_grammar, language.word_loop])
def test_a_word_outside_the_lexicon_is_guessed_and_listed(tones, model, make):
    decoder = asr.Recognizer(model, make(["sàw", "oh"]))
    assert (decoder.guessed, decoder.unpronounced) == ((("sàw", "S O A"),), [])
    saw, oh = decoder.recognize([tones.say([word])[0] for word in ("saw", "oh")])
    assert (saw.text, saw.guessed, oh.text, oh.guessed) == ("sàw", decoder.guessed, "oh", ())


def test_only_the_commonest_unknown_words_of_an_ngram_are_guessed(model, monkeypatch):
    monkeypatch.setattr("jaxnn.asr.graphs.words._MOST_GUESSED", 1)
    ngram = language.word_loop(["oh", "àce"]).with_words(["sàw"], probability=0.9)
    assert asr.Recognizer(model, ngram).unpronounced == ["àce"]


def test_batches_that_overlap_give_what_each_utterance_gives_alone(tones, model):
    speech = [one._replace(speaker=None) for one in tones.corpus(70, seed=3)]
    decoder = asr.Recognizer(model, alternatives=2)
    together = decoder.recognize(speech)[::9]
    assert [r.text for r in together] == [decoder.recognize([one])[0].text for one in speech[::9]]


def test_a_vocabulary_over_the_limit_is_refused(model, monkeypatch):
    monkeypatch.setattr("jaxnn.asr.decode.search.MAX_PHONES", 5)
    with pytest.raises(InputError, match="limit of 5 phones"):
        asr.Recognizer(model, alternatives=2)


def test_a_long_recording_decodes_in_one_call(tones, model):
    words = np.random.default_rng(0).choice(["easy", "saw", "ace", "Sea"], 200).tolist()
    utterance, truth = tones.say(words)
    (result,) = asr.Recognizer(model, alternatives=2).recognize([utterance])
    assert result.duration > 80 and result.text == result.alternatives[0].text == " ".join(words)
    np.testing.assert_allclose([(word.start, word.end) for word in result.words], truth, atol=0.07)


def test_score_counts_each_kind_of_error():
    score = asr.score(["a b c d", "E, f."], ["a x c", "e f g"])
    assert score[:4] == (6, 1, 1, 1) and score.word_error == 50
    assert score.confusions == {("b", "x"): 1, ("d", ""): 1, ("", "g"): 1}


def test_silence_and_steady_noise_have_no_words(model):
    hiss = np.random.default_rng(0).normal(size=48000)
    clips = [asr.Utterance(gain * hiss, 16000) for gain in (0, 1e-4, 0.1)]
    results = asr.Recognizer(model).recognize(clips)
    assert [(r.status, r.text, r.duration) for r in results] == [("ok", "", 3.0)] * 3
