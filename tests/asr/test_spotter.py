from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from jaxnn import asr
from jaxnn.errors import InputError

KEYWORDS = ["Password", "pound key", "leader has joined", "Has left!", "extenshun", "elephant"]


@pytest.fixture(scope="module")
def spotter(studio):
    return asr.Spotter(studio.aligner.model, KEYWORDS)


def test_hits_lie_where_their_words_are_in_a_long_recording(studio, spotter):
    pause, noise = studio.sound("silence", 18), studio.sound("music", 20)
    parts = "conf-leaderhasleft", pause, "vm-then-pound", noise, "vm-invalidpassword", "agent-pass"
    recording, edges = studio.record(*parts)
    (result,) = spotter.spot([recording])
    places = [(hit.label, np.searchsorted(edges, hit.start + 0.1) - 1) for hit in result.words]
    assert places == [("Has left!", 0), ("Password", 4), ("Password", 5), ("pound key", 5)]
    assert all(0.2 <= hit.confidence <= 1 and hit.end - hit.start > 0.3 for hit in result.words)


def test_a_word_outside_the_lexicon_is_guessed(studio, spotter):
    (result,) = spotter.spot([studio.prompts["vm-from-extension"]])
    assert [word for word, _ in spotter.guessed] == ["extenshun"] == result.text.split()


def test_chunks_give_the_same_hits(studio, spotter):
    model, prompt = spotter.model, studio.prompts["agent-pass"]
    (emissions,) = model.acoustic.emissions(list(model.clips([prompt])), quick=True)
    search = spotter.start()
    for chunk in emissions.cut([0.03, 0.6, 1.5, 1.8]):
        search.advance(chunk)
    assert tuple(search.finish()) == spotter.spot([prompt])[0].words != ()
    assert spotter.start().finish() == []


def test_audio_that_stops_within_a_word_keeps_its_earlier_hits(studio, spotter):
    model, prompt = spotter.model, studio.prompts["agent-pass"]
    (emissions,) = model.acoustic.emissions(list(model.clips([prompt])), quick=True)
    results = spotter.spot_emissions(emissions.cut([end])[0] for end in np.arange(1.6, 3, 0.03))
    assert all(result.text.startswith("Password") for result in results)


def test_phones_are_the_filler_of_a_model_with_no_ngram(tones, model):
    utterance, times = tones.say(["saw", "easy", "oh", "ace", "easy"])
    (result,) = asr.Spotter(replace(model, language_model=None), ["easy"]).spot([utterance])
    assert np.array([hit[1:3] for hit in result.words]) == pytest.approx(
        np.array([times[1], times[4]]), abs=0.05
    )


def test_ctc_tokens_spell_keywords_and_all_else():
    topology, said = asr.Ctc.of(["_", "|", *"acehmnorst"]), "the|cat|scatters|on|the|mat|or|a|hat"
    units = [unit for letter in said for unit in (topology.tokens.index(letter), 0)]
    emissions = asr.Emissions.from_ctc(9 * np.eye(12)[units], topology, 0.02)
    model = asr.Model.of(SimpleNamespace(topology=topology, frame_shift=0.02))
    spotter = asr.Spotter(model, ["Cat", "the mat", "the hat"])
    broken = emissions._replace(scores=np.nan * emissions.scores)
    result, failure = spotter.spot_emissions([emissions, broken])
    assert [hit[:3] for hit in result.words] == [("Cat", 0.16, 0.26), ("the mat", 0.8, 1.06)]
    assert failure.status == "failed"


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ("easy", "a list"),
        ([], "from 1 to"),
        (["..."], "no words"),
        (["[cough]"], "a tag"),
        (["oh " * 40], "at most 32"),
        (["日本"], "could be guessed for 日, 本"),
    ],
)
def test_bad_keywords_are_refused(model, keywords, cause):
    with pytest.raises(InputError, match=cause):
        asr.Spotter(model, keywords)
