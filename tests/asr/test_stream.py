from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event
from unittest import mock

import jax
import numpy as np
import pytest
from numba.core import event as numba_events

from jaxnn import asr, features
from jaxnn.acoustic import CtcModel, TiedStates
from jaxnn.acoustic.hybrid import Framing, Hybrid, build_network
from jaxnn.acoustic.live_audio import LiveAudio
from jaxnn.acoustic.live_scores import LiveScores
from jaxnn.asr.decode import live_utterance
from jaxnn.errors import InputError
from jaxnn.language import Lexicon, phrase_grammar, train_ngram
from jaxnn.nn import int8

SENTENCES = [["saw", "ace", "easy"], ["oh", "ah"], ["easy", "saw"]]


def talk(tones, sentences=SENTENCES, rate=16000, gap=1.0, hiss=0.003):
    """Sentences with pauses round them, and the true times of each one's words."""
    random, parts, times = np.random.default_rng(0), [], []
    for number, words in enumerate([*sentences, None]):
        parts.append(hiss * random.standard_normal(round(gap * rate), np.float32))
        if words:
            utterance, own = tones.say(words, seed=number, rate=rate)
            times.append(np.array(own) + sum(map(len, parts)) / rate)
            parts.append(utterance.samples)
    return np.concatenate(parts), times


def events_of(stream, samples, size=1600):
    chunks = (samples[at : at + size] for at in range(0, len(samples), size))
    return [event for chunk in chunks for event in stream.feed(chunk)] + stream.finish()


def finals(events):
    return [event.text.split() for event in events if event.final and event.words]


@pytest.fixture(scope="module")
def recognizer(model):
    return asr.Recognizer(model)


@pytest.mark.parametrize("count", [700, 1559, 1600, 4799, 5000])
def test_the_spectrum_is_that_of_a_file(count):
    samples, audio = np.random.default_rng(0).standard_normal(count, np.float32), LiveAudio(16000)
    blocks = [*audio.advance(samples[:300]), *audio.advance(samples[300:]), *audio.finish()]
    np.testing.assert_allclose(np.concatenate(blocks), features.extract([samples])[0], atol=1e-3)


@pytest.mark.parametrize("kind", ["trained", "gmm", "tdnn", "tdnn in floats", "mlp"])
def test_the_scores_are_those_of_a_file(model, kind, monkeypatch):
    acoustic = replace(model.acoustic, fmllr=None)
    if kind == "tdnn in floats":
        monkeypatch.setattr(int8, "AVAILABLE", False)
        kind = "tdnn"
    if kind == "gmm":
        acoustic = replace(acoustic, scorer=acoustic.gmm, gmm=None)
    elif kind != "trained":
        priors = acoustic.scorer.log_priors
        layout = {"kind": kind, "sizes": [120, 8, len(priors)]}
        layout |= {"dilations": [1, 2]} if kind == "tdnn" else {}
        network, framing = (
            build_network(layout),
            Framing(1, *((3, 3) if kind == "tdnn" else (1, 0))),
        )
        scorer = Hybrid(network.init(jax.random.key(0)), priors, network, framing, layout)
        acoustic = replace(acoustic, scorer=scorer, gmm=None)
    frames, live = (
        np.random.default_rng(0).standard_normal((167, 40), np.float32),
        LiveScores(acoustic),
    )
    scores = [live.advance(frames[:23]), live.advance(frames[23:33])]
    live.peek(frames[:0])
    scores += [live.advance(frames[33:163]), live.peek(frames[163:])]
    errors = np.concatenate(scores) - next(acoustic._scores([frames]))
    in_integers = int8.AVAILABLE and kind in ("trained", "tdnn")
    assert np.abs(errors).max() < (0.15 if in_integers else 2e-3)


@pytest.mark.parametrize(("hiss", "gain"), [(0.003, 1), (0, 1), (0.003, 0.02)])
def test_each_sentence_ends_soon_with_its_words_and_times(recognizer, tones, hiss, gain):
    (samples, times), stream, found = talk(tones, hiss=hiss), recognizer.stream(), []
    for at in range(0, len(samples), 1600):
        found += [(at / 16000 + 0.1, one) for one in stream.feed(gain * samples[at : at + 1600])]
    assert stream.finish() == []
    assert finals(event for _, event in found) == SENTENCES
    for (at, event), own in zip([pair for pair in found if pair[1].final], times, strict=True):
        np.testing.assert_allclose([word[1:3] for word in event.words], own, atol=0.06)
        assert 0.4 < at - own[-1, 1] < 0.7
        assert event.start < own[0, 0] and own[-1, 1] < event.end
    assert any(not event.final and event.text == "saw ace" for _, event in found)


@pytest.mark.parametrize("rate", [16000, 11025, 44100])
def test_chunks_of_any_size_give_the_same_events(recognizer, tones, rate):
    samples = talk(tones, SENTENCES[:2], rate, gap=0.8)[0]
    samples = (20000 * np.column_stack([samples, samples / 2])).astype(np.int16)
    whole = events_of(recognizer.stream(rate), samples, len(samples))
    assert finals(whole) == SENTENCES[:2]
    for size in [1] * (rate == 11025) + [137, rate // 10]:
        assert events_of(recognizer.stream(rate), samples, size) == whole


def test_streams_in_threads_do_not_disturb_one_another(recognizer, tones):
    talks = [talk(tones, [words])[0] for words in SENTENCES] * 2

    def listen(samples):
        return events_of(recognizer.stream(), samples)

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(listen, talks)) == list(map(listen, talks))


def test_a_long_speech_is_cut_and_nothing_is_compiled(recognizer, tones, caplog):
    words = np.random.default_rng(0).choice(["saw", "ace", "easy"], 120).tolist()
    samples, stream = talk(tones, [words])[0], recognizer.stream()
    with jax.log_compiles(), numba_events.install_recorder("numba:compiler_lock") as loads:
        events = events_of(stream, samples)
    assert not loads.buffer and "Compiling" not in caplog.text
    assert [word for part in finals(events) for word in part] == words
    assert max(event.end - event.start for event in events) < 30


def test_a_grammar_shows_prefixes_and_waits_for_the_rest_of_a_sentence(model, tones):
    recognizer = asr.Recognizer(model, phrase_grammar(["saw ace easy", "oh ah"]))
    events = events_of(recognizer.stream(), talk(tones, [["saw"], ["ace", "easy"]], gap=0.6)[0])
    assert [event.text for event in events] == ["saw", "saw ace", "saw ace easy", "saw ace easy"]
    assert [event.final for event in events] == [False, False, False, True]


@pytest.mark.parametrize(("sure", "searches"), [(0.5, 1), (2, 2)])
def test_a_grammars_sentence_is_searched_again_only_in_doubt(model, tones, sure, searches):
    recognizer = asr.Recognizer(model, phrase_grammar(["saw ace easy", "oh ah"]))
    stream, decoder = recognizer.stream(), recognizer.decoder
    with (
        mock.patch.multiple(live_utterance, _FINE_CHANGE=-1, _SURE=sure),
        mock.patch.object(decoder, "conclude", wraps=decoder.conclude) as conclude,
    ):
        assert finals(events_of(stream, talk(tones, SENTENCES[:1])[0])) == SENTENCES[:1]
    assert conclude.call_count == searches


def test_a_model_of_letters_spells_new_words_as_they_come(model, tones):
    topology, text = model.acoustic.topology, ["soa es si", "o a soa es"]
    letters = TiedStates(tuple(map(str.lower, topology.phones)), topology.tree)
    lexicon = Lexicon.from_letters(" ".join(text).split())
    model = asr.Model(replace(model.acoustic, topology=letters), lexicon, train_ngram(text))
    samples, _ = talk(tones, [["saw", "easy", "ace"]])
    *_, partial, final = events_of(asr.Recognizer(model).stream(), samples)
    assert partial.text == final.text and final.text.replace(" ", "") == "soaisees"
    assert any(len(word) > 1 and word not in lexicon.spellings for word in final.text.split())
    starts = [[word.start for word in event.words] for event in (partial, final)]
    np.testing.assert_allclose(*starts, atol=0.06)


def test_silence_and_hiss_give_nothing(recognizer):
    hiss = 0.01 * np.random.default_rng(0).standard_normal(40000)
    for samples in np.zeros(0), np.zeros(5), hiss[:900], np.zeros(40000), hiss:
        assert events_of(recognizer.stream(), samples) == []


def test_the_last_words_come_out_at_the_end_of_the_input(recognizer, tones):
    for words in ["ah"], SENTENCES[0]:
        assert finals(events_of(recognizer.stream(), tones.say(words)[0].samples[:-2000])) == [
            words
        ]


def test_a_bad_chunk_is_refused_and_costs_nothing(recognizer, tones):
    samples, stream = talk(tones)[0], recognizer.stream()
    events = stream.feed(samples[:20000])
    for bad in np.full(9, np.nan), b"\0\0", np.zeros((9, 2)), np.zeros((2, 2, 2)), "text":
        with pytest.raises(InputError):
            stream.feed(bad)
    assert finals(events + events_of(stream, samples[20000:])) == SENTENCES
    with pytest.raises(InputError, match="finished"):
        stream.feed(samples)
    for options in {"sample_rate": 100}, {"pause": 500}:
        with pytest.raises(InputError):
            recognizer.stream(**options)


@pytest.mark.parametrize("kind", ["lstm", "conformer", "a user's", "tandem", "ctc"])
def test_a_model_that_cannot_stream_says_so(model, kind):
    acoustic, scorer, cause = model.acoustic, model.acoustic.scorer, "whole utterance"
    if kind == "ctc":
        tokens, cause = asr.Ctc.of(["<blank>", "|", "a"]), "CTC"
        model = asr.Model.of(CtcModel(acoustic.frontend, scorer, tokens, 1.0))
    else:
        if kind == "tandem":
            scorer, cause = replace(acoustic.gmm, network=scorer), "neural features"
        elif kind == "a user's":
            scorer = replace(scorer, architecture=None)
        else:
            layout = {"kind": kind, "sizes": [40, 16, 30], "layers": 1}
            scorer = replace(scorer, network=build_network(layout), architecture=layout)
        model = replace(model, acoustic=replace(acoustic, scorer=scorer))
    with pytest.raises(InputError, match=f"cannot stream, since .*{cause}"):
        asr.Recognizer(model).stream()


def test_keywords_are_spotted_with_their_times_in_the_stream(recognizer, model, tones):
    samples, times = talk(tones)
    events = events_of(recognizer.stream(spotter=asr.Spotter(model, ["easy"])), samples)
    hits = [hit[1:3] for event in events for hit in event.hits]
    np.testing.assert_allclose(hits, [times[0][2], times[2][0]], atol=0.1)


def test_captions_keep_their_order_and_do_not_wait_for_the_transcriber(recognizer, tones):
    released = Event()

    class Slow:
        def recognize(self, utterances):
            assert released.wait(60)
            (result,) = recognizer.recognize(utterances)
            words = tuple(word._replace(label=word.label.upper()) for word in result.words)
            return [result._replace(words=words)]

    (samples, times), captions = talk(tones), asr.Captions(recognizer.stream(), Slow())
    early = captions.feed(samples)
    assert not any(event.final for event in early)
    assert early[-1].text == "saw ace easy oh ah easy saw"
    released.set()
    late = captions.finish()
    assert finals(late) == [[word.upper() for word in words] for words in SENTENCES]
    np.testing.assert_allclose([word[1:3] for word in late[-1].words], times[-1], atol=0.06)
