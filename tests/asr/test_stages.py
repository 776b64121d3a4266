"""What a researcher can call, replace or differentiate."""

import gc
from dataclasses import replace

import jax
import numpy as np
import optax
import pytest
import soxr
from threadpoolctl import threadpool_info

from jaxnn import asr, io, nn
from jaxnn.acoustic import clips_of
from jaxnn.asr import training


def test_the_stages_one_by_one_with_another_optimiser_loss_and_network(tones, model):
    data = training.prepare(tones.corpus(60, seed=1), model.lexicon)
    monophones = training.flat_start(data)
    tied = training.tie_states(data, monophones, recipe=tones.recipe)
    assert monophones.acoustic.topology.num_units == 18 < tied.acoustic.topology.num_units
    examples, others = training.align(data, tied), training.align(data, monophones)
    assert examples[0].units().max() >= 18 > others[0].units().max()

    def loss(logits, units):
        targets = optax.smooth_labels(jax.nn.one_hot(units, logits.shape[-1]), 0.05)
        return optax.softmax_cross_entropy(logits, targets)

    def network(inputs, units):
        """It reads the whole of its utterance."""
        mlp = nn.mlp([2 * inputs, 32, units])

        def apply(params, padded):
            mean = padded.zeroed().sum(axis=1, keepdims=True) / padded.lengths[:, None, None]
            return mlp.apply(
                params, jax.numpy.concatenate([padded.values, 0 * padded.values + mean], 2)
            )

        return nn.Network(mlp.init, apply, takes_lengths=True)

    options = {"recipe": tones.recipe, "network": network, "loss": loss}
    trained = training.train_network(examples, tied, optimizer=optax.adam(3e-3), **options)
    assert tones.word_error(trained) < 10


def test_a_gradient_reaches_a_model_through_jit(model):
    frames = np.random.default_rng(0).normal(size=(30, 40)).astype(np.float32)
    gradient = jax.jit(jax.grad(lambda model: model.acoustic.log_posteriors(frames)[:, 0].sum()))(
        model
    )
    assert isinstance(gradient, asr.Model) and gradient.lexicon is model.lexicon
    assert all(np.any(leaf) for leaf in jax.tree.leaves(gradient.acoustic.scorer.params))
    assert not np.any(gradient.refiner.means)


def test_a_model_keeps_its_own_front_end(tones, model, tmp_path):
    usual = model.acoustic.frontend
    frontend = replace(usual, bank=replace(usual.bank, preemphasis=0.5), scale=0.2)
    changed = replace(model, acoustic=replace(model.acoustic, frontend=frontend))
    io.save_model(tmp_path / "model", changed)
    models, speech = (model, changed, io.load_model(tmp_path / "model")), tones.corpus(1, seed=4)
    first, second, loaded = (next(asr.extract(speech, "loglikes", one))[1] for one in models)
    np.testing.assert_array_equal(loaded, second)
    assert np.abs(first - second).max() > 1


def test_calls_leave_the_settings_of_the_process_alone(tones, model):
    def settings():
        return gc.isenabled(), gc.get_threshold(), threadpool_info()

    speech, recognizer, seen = tones.corpus(3, seed=4), asr.Recognizer(model), []
    recognizer.recognize(speech)  # Loads every library.
    recognizer.recognize(speech, lambda *_: seen.append(settings()))
    asr.Aligner(model).align(speech, lambda *_: seen.append(settings()))
    assert len(seen) > 1 and all(one == settings() for one in seen)


@pytest.mark.parametrize("rate", [16000, 44100])
def test_upsampled_telephone_speech_is_known_by_its_band(studio, tones, rate):
    narrow = studio.prompts["vm-msgsaved"]
    samples = (soxr.resample(narrow.samples, narrow.sample_rate, rate) * 20_000).astype(np.int16)
    clips = clips_of([narrow, asr.Utterance(samples, rate), tones.say(["oh"])[0]])
    assert [clip.bandwidth for clip in clips] == [3800, 3800, 8000]


def test_a_text_far_too_long_is_refused_before_any_word_is_guessed(studio, monkeypatch):
    asked = []
    monkeypatch.setattr(
        type(studio.aligner.model.lexicon), "guesses", lambda _, own: asked.extend(own)
    )
    text = " ".join(f"zq{number}x" for number in range(100_000))
    (result,) = studio.aligner.align([studio.prompts["vm-nomore"]._replace(text=text)])
    assert "too short" in result.reason and not asked
