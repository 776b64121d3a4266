"""Files that an earlier release wrote must open and work. Never write these again: add others."""

from pathlib import Path

import jax
import numpy as np
import optax
import pytest

from jaxnn import asr, io, nn

VERSION_1 = Path(__file__).parent / "stored/version-1"


@pytest.mark.parametrize("version", [1, 2])
def test_a_model(tones, version):
    model = io.load_model(VERSION_1.with_name(f"version-{version}") / "tones.model")
    assert model.calibration is None  # That of version 2 is for other evidence.
    assert model.acoustic.fmllr and model.refiner and model.acoustic.gmm and model.lexicon.g2p
    assert model.lexicon == tones.lexicon and tones.word_error(model) == 0
    utterance, times = tones.say(["saw", "easy", "ace"], seed=7)
    (result,) = asr.Aligner(model).align([utterance])
    np.testing.assert_allclose([word[1:3] for word in result.words], times, atol=0.03)


def test_a_model_that_holds_its_encoder(tones):
    model = io.load_model(VERSION_1.with_name("version-2") / "encoder.model")
    assert model.acoustic.frontend.layers == (2, 3) and tones.word_error(model) == 0


def test_a_frame_classifier():
    labels = np.arange(4).repeat(30)
    (scores,) = io.load_hybrid(VERSION_1 / "frames.model").scores([np.eye(4, dtype="f")[labels]])
    assert np.mean(scores.argmax(axis=1) == labels) > 0.9


def test_a_neural_language_model():
    model = io.read_language_model(VERSION_1 / "commands.nlm")
    said, jumbled = model.score([["call", "home", "now"], ["now", "home", "call"]])
    assert said > jumbled + 3


def test_a_checkpoint():
    network = nn.mlp([2, 8, 2], activation="tanh")
    template = nn.initial_state(network.init(jax.random.key(0)), optax.adam(0.1))
    state = io.load_checkpoint(VERSION_1 / "xor.checkpoint", template)
    logits = network.apply(state.params, np.float32([[0, 0], [0, 1], [1, 0], [1, 1]]))
    assert logits.argmax(axis=1).tolist() == [0, 1, 1, 0] and state.epoch == 100
