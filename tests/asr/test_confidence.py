"""Confidences, status and rejection, with the English model on real speech."""

from dataclasses import replace
from itertools import compress

import numpy as np
import pytest

from jaxnn import asr, io, language
from jaxnn.asr import training
from jaxnn.asr.calibration import Calibration, right_words
from jaxnn.asr.decode.confidence import TIED_STATES
from jaxnn.asr.training import held_out

TEXT = ["agent logged in", "the conference is now locked", "please enter your password"]


def heard(studio, language_model, *utterances):
    return asr.Recognizer(studio.aligner.model, language_model).recognize(utterances)


def test_a_grammar_turns_down_a_near_miss_other_speech_and_noise(studio):
    grammar = language.phrase_grammar(["agent logged off", "call waiting"])
    names = "call-waiting", "agent-loginok", "vm-nomore"
    sounds = [
        studio.record(studio.sound("music", 2))[0],
        studio.record("call-waiting", "vm-msgsaved")[0],
    ]
    inside, *outside, longer = heard(
        studio, grammar, *(studio.prompts[name] for name in names), *sounds
    )
    assert (inside.status, inside.text) == ("ok", "call waiting")
    assert min(word.confidence for word in inside.words) > 0.8
    assert [(one.status, one.text) for one in outside] == [("doubtful", "")] * 3
    assert longer.status == "doubtful" and longer.doubts


def test_one_wrong_word_makes_a_long_sentence_doubtful_but_does_not_lose_it(studio):
    names = "conf-lockednow", "call-waiting"
    text = " ".join(studio.prompts[name].text for name in names).lower().replace("now", "she")
    (result,) = heard(studio, language.phrase_grammar([text]), studio.record(*names)[0])
    assert (result.status, result.reason, len(result.words)) == ("doubtful", "unsure of “she”", 7)


def test_only_the_models_own_ngram_gets_its_own_bias(tones, model):
    speech = [tones.say(["saw", "easy"])[0]]
    model = replace(model, calibration=TIED_STATES._replace(bias=50.0, own_bias=-100.0))
    own, given = (asr.Recognizer(model, one) for one in (None, model.language_model))
    assert given.recognize(speech)[0].status == "ok"
    assert own.recognize(speech)[0].status == "doubtful"


def test_an_ngram_is_sure_of_right_words_only(studio):
    ngram = language.train_ngram([*TEXT, *(one.text for one in list(studio.prompts.values())[::2])])
    good = studio.prompts["conf-lockednow"]
    backwards = [
        one._replace(samples=one.samples[::-1])
        for one in map(studio.prompts.get, ["vm-nomore", "vm-msgsaved"])
    ]
    right, music, *garbage = heard(
        studio, ngram, good, studio.record(studio.sound("music", 4))[0], *backwards
    )
    assert (right.status, right.text, music.text) == ("ok", TEXT[1], "")
    assert all(one.status == "doubtful" and one.doubts for one in garbage)


def test_calibration_finds_the_weights_that_made_the_labels():
    random, truth = np.random.default_rng(0), Calibration(0.5, (2.0, -1.0, 0.0))
    evidence = random.normal(3, 1, size=(20_000, 3))
    right = random.random(len(evidence)) < truth.confidences(evidence)
    start = Calibration(-3.0, (0.0, 0.0, 1.0))
    np.testing.assert_allclose(start.refitted(evidence, right, 1).weights, truth.weights, atol=0.1)
    few = start.refitted(evidence[:50], right[:50], 1000)
    np.testing.assert_allclose(few.weights, start.weights, atol=0.05)
    assert few.confidences(evidence[:50]).mean() == pytest.approx(right[:50].mean(), abs=0.1)


def test_words_are_right_as_the_score_counts_them():
    found = right_words("Go on, 今天 then", ["go", "in", "今天", "—", "then", "then"])
    assert found.tolist() in (
        [True, False, True, True, *end] for end in ([True, False], [False, True])
    )


def test_training_calibrates_on_speech_that_the_network_does_not_see(tones, tmp_path, monkeypatch):
    monkeypatch.setattr(held_out, "_LEAST_HOURS", 0)
    monkeypatch.setattr(held_out, "_SHARE", 0.12)
    speech = tones.corpus(60, seed=1)
    speech[:6] = [one._replace(speaker=f"{at // 2} brief") for at, one in enumerate(speech[:6])]
    data = training.prepare(speech, tones.lexicon)
    held = held_out.choose(data)
    assert [clip.speaker.endswith("brief") for clip in data.clips] == held.tolist()

    trained = asr.train(speech, data.lexicon, recipe=tones.recipe)
    assert trained.held_out.words == sum(len(one.text.split()) for one in speech[:6])
    io.save_model(tmp_path / "model", trained.model)
    assert io.load_model(tmp_path / "model").calibration == trained.model.calibration is not None


def test_a_lone_speaker_does_not_stand_for_all(tones, monkeypatch):
    monkeypatch.setattr(held_out, "_LEAST_HOURS", 0)
    monkeypatch.setattr(held_out, "_SHARE", 0.2)
    speech = [one._replace(speaker=str(at % 5)) for at, one in enumerate(tones.corpus(60, seed=1))]
    data = training.prepare(speech, tones.lexicon)
    held = held_out.choose(data)
    assert len({clip.speaker for clip in compress(data.clips, held)}) > 1 and held.sum() < 10


def test_scores_as_far_apart_as_a_gmms_keep_their_right_words(studio):
    model, grammar = studio.aligner.model, language.phrase_grammar([*TEXT, "call waiting"])
    speech = map(studio.prompts.get, ["agent-loginok", "conf-lockednow", "vm-nomore"])
    stretched = [
        one._replace(scores=4 * one.scores - 3 * one.scores.max(1, keepdims=True), scale=0.055)
        for one in model.acoustic.emissions(list(model.clips(speech)))
    ]
    results = asr.Decoder(model.acoustic.topology, grammar, model.lexicon).decode(stretched)
    assert [one.text for one in results] == [*TEXT[:2], ""]
    assert [one.status for one in results] == ["ok", "ok", "doubtful"]
