"""The search on a random Whisper, the checks on scripted texts, and the whole on real weights."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from jaxnn import asr, io, jobs
from jaxnn.acoustic.clips import clips_of
from jaxnn.asr.decode.transcriber import _Heard
from jaxnn.asr.decode.whisper_search import Hypothesis, Search
from jaxnn.asr.decode.whisper_timing import timed_by_attention
from jaxnn.errors import InputError
from jaxnn.jobs import DEMO_CORPUS
from jaxnn.jobs.decoding import default_model

real_weights = pytest.mark.skipif(
    not os.environ.get("JAXNN_DOWNLOADS"), reason="set JAXNN_DOWNLOADS=1 to test real weights"
)
RNG = np.random.default_rng(0)


def hypothesis(text, probability=0.9):
    """With a token for each word."""
    ends = np.cumsum([1 + len(word) for word in text.split()])
    log_probs = np.full(len(ends) + 1, np.log(probability))
    return Hypothesis(
        f" {text}", list(range(len(ends))), ends, log_probs, True, np.exp(log_probs[1:])
    )


@pytest.fixture
def scripted(whisper_folder, model):
    """Makes a transcriber whose Whisper says `script(clip, language)`."""

    def make(script):
        aligners = dict.fromkeys(["en", "es"], asr.Aligner(model))
        transcriber = asr.Transcriber(io.load_whisper(whisper_folder), aligners)
        transcriber._window = 30 * 16000
        transcriber._hear_batch = lambda clips, given: list(map(script, clips, given))
        return transcriber

    return make


def heard(*hypotheses, no_speech=0.01, english=0.99, language="en"):
    return _Heard(language, np.array([english, 1 - english]), no_speech, list(hypotheses), None)


def test_beam_search_scores_its_texts_as_a_pass_over_each_does_whatever_the_batch(whisper_folder):
    search = Search(io.load_whisper(whisper_folder), terms=["ab"])
    runner, sounds = search.runner, [RNG.standard_normal(n, np.float32) for n in (9000, 3000)]
    encoded = list(map(runner.encode, sounds))
    together = search.run(runner.remember(encoded), ["es", "en"], [0.2, 0.0], beams=3)
    memory = runner.remember(encoded[1:])
    (alone,) = search.run(memory, ["en"], [0.0], beams=3)
    assert [one.tokens for one in alone] == [one.tokens for one in together[1]]
    for one in alone:
        for count, token in enumerate(one.tokens):
            fed = np.array([[search._context + search.prompt("en") + one.tokens[:count]]])
            logits = runner.advance(fed, memory, runner.empty_cache(1, 1, 32))[0][0, 0]
            expected = logits[token] - np.logaddexp.reduce(logits[: 256 + bool(count)])
            assert one.log_probs[count] == pytest.approx(expected, abs=0.05)


def test_a_tokens_certainty_counts_other_cases_and_ignores_punctuation(whisper_folder):
    search = Search(io.load_whisper(whisper_folder))
    choices = [search.tokenizer.token_to_id(one) for one in ("a", ",", "A", "b")]
    found = search._certainties(choices, np.log([0.3, 0.5, 0.1, 0.05]))
    np.testing.assert_allclose(found, [0.8, 1, 0.8, 0.1])


def test_a_word_that_whisper_is_unsure_of_has_little_confidence(scripted, tones):
    utterance, sure = tones.say(["easy", "saw", "ace"])[0], hypothesis("easy saw ace", 0.99)
    chances = np.array([0.99, 0.05, 0.99, 0.99])
    unsure = sure._replace(log_probs=np.log(chances), certainties=chances[:3])
    (good,), (poor,) = (
        scripted(lambda *_, one=one: heard(one)).recognize([utterance]) for one in (sure, unsure)
    )
    assert min(word.confidence for word in good.words) > 0.95 and not good.doubts
    assert [doubt.reason for doubt in poor.doubts] == ["unsure of “saw”"]


def test_the_text_that_fits_the_sound_wins_and_an_invention_is_left_out(scripted, tones):
    utterance, times = tones.say(["easy", "saw", "ace"])
    texts = hypothesis("oh Sea ah", 0.95), hypothesis("easy saw ace")
    (result,) = scripted(lambda *_: heard(*texts)).recognize([utterance])
    assert (result.text, result.status, result.timing) == ("easy saw ace", "ok", "aligner")
    assert np.abs(np.array([word[1:3] for word in result.words]) - times).max() < 0.05

    invented = hypothesis("easy saw ace easy easy saw")
    (result,) = scripted(lambda *_: heard(invented)).recognize([utterance])
    assert result.text == "easy saw ace" and len(result.phones) == 8
    assert result.status == "doubtful" and "left out “easy easy saw”" in result.reason


def test_speech_that_was_skipped_is_decoded_by_itself(scripted, tones):
    utterance, times = tones.say(["oh", "ace", "saw", "easy", "saw", "easy"])

    def script(clip, _):
        return heard(hypothesis("oh ace" if clip.duration > times[-1][1] else "saw easy saw easy"))

    (result,) = scripted(script).recognize([utterance])
    assert result.text == utterance.text
    assert np.abs(np.array([word[1:3] for word in result.words]) - times).max() < 0.05


def test_an_unsure_text_is_dropped_where_whisper_doubts_that_there_is_speech(scripted, tones):
    speech = [tones.say(["saw"], id="noise")[0], asr.Utterance(np.zeros(16000), 16000)]
    transcriber = scripted(lambda *_: heard(hypothesis("saw", 0.2), no_speech=0.7))
    assert [(one.status, one.text) for one in transcriber.recognize(speech)] == [("ok", "")] * 2


def test_a_speakers_language_outweighs_a_weak_guess_but_not_a_sure_one(scripted, tones):
    chances = dict.fromkeys("abcdefghijklmnopqr", 0.01) | {"weak": 0.5, "sure": 0.9999}
    speech = [
        tones.say(["saw"] * (1 + 11 * (id == "sure")), speaker="one", id=id)[0] for id in chances
    ]

    def script(clip, given):
        language = given or ("en" if chances[clip.id] > 0.2 else "es")
        return heard(hypothesis("saw"), english=chances[clip.id], language=language)

    assert [one.language for one in scripted(script).recognize(speech)] == ["es"] * 19 + ["en"]


def test_attention_gives_each_word_the_sound_to_which_it_listened(tones):
    utterance, times = tones.say(["easy", "saw", "ace"])
    (clip,), centres = clips_of([utterance]), [*np.mean(times, axis=1), times[-1][1] + 0.3]
    weights = np.exp(-(np.subtract.outer(centres, 0.02 * np.arange(100)) ** 2) / 0.05)
    words = timed_by_attention(clip, hypothesis(utterance.text), weights[None]).words
    assert np.abs(np.array([word[1:3] for word in words]) - times).max() < 0.06


def test_the_job_runs_a_folders_model_and_refuses_what_whisper_cannot_do(
    whisper_folder, folder, tmp_path
):
    results = jobs.decode(folder, tmp_path / "out", whisper_folder, language="es", terms=["ah"])
    assert len(results) == 6 and all(one.status != "failed" for one in results)
    for options, message in [
        ({"beam": 9.0}, "--beam cannot be used with Whisper"),
        ({"format": "lattice"}, "Whisper gives no lattice"),
        ({"language": "xx"}, "no language 'xx'; its codes are en es"),
        ({"language": "es", "terms": ["long"] * 9}, "room for 16: give fewer"),
        ({"aligner": "english"}, "--aligner needs --language"),
    ]:
        with pytest.raises(InputError, match=message):
            jobs.decode(folder, tmp_path / "out", whisper_folder, **options)
    with pytest.raises(InputError, match="it can only decode"):
        jobs.align(folder, tmp_path / "out", whisper_folder)
    assert (default_model(lm=None), default_model(lm="x")) == ("openai/whisper-small", "english")


@real_weights
def test_real_speech_in_clips_and_amid_noise_in_one_long_recording(tmp_path):
    speech = list(io.read_corpus(DEMO_CORPUS / "test"))[:16]
    whisper, aligners = io.load_whisper("openai/whisper-base"), {"en": asr.Aligner(io.load_model())}
    rate = speech[0].sample_rate
    swells = 0.1 * RNG.standard_normal(40 * rate) * np.sin(np.arange(40 * rate) / rate) ** 2
    long = asr.Utterance(np.concatenate([swells, *(one.samples for one in speech)]), rate)
    *clips, whole = asr.Transcriber(whisper, aligners).recognize([*speech, long])
    texts = [one.text for one in speech]
    assert asr.score(texts, [one.text for one in clips]).word_error < 15
    assert asr.score([" ".join(texts)], [whole.text]).word_error < 15
    assert whole.words[0].start > 39.5 and whole.language == "en" and whole.phones

    jobs.decode(DEMO_CORPUS / "test/allison/agent-loginok.opus", tmp_path, whisper)
    (entry,) = json.loads((tmp_path / "report.json").read_text())
    assert (entry["language"], entry["timing"]) == ("en", "aligner")
    assert "Agent logged in" in (tmp_path / "text").read_text()


@real_weights
def test_the_example_in_the_docs_that_needs_a_download(capsys):
    page = (Path(__file__).parents[2] / "docs/pretrained.md").read_text("utf-8")
    exec(page.split("```py\n")[1].split("```")[0], {})
    assert capsys.readouterr().out.startswith("en Agent logged in")
