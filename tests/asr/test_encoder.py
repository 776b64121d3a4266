"""Training on a frozen encoder, and the models that it gives."""

import os
import shutil
from dataclasses import replace

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from jaxnn import asr, io, jobs, language, nn
from jaxnn.asr import training
from jaxnn.asr.training.distillation import with_teacher
from jaxnn.asr.training.encoding import Encoded, fit_frontend, layers_of
from jaxnn.errors import InputError
from jaxnn.features import perturb
from jaxnn.jobs.models import as_model
from jaxnn.pretrained import wav2vec2, whisper
from jaxnn.pretrained.encoders import Encoder

WHISPER = whisper.Config(20, 32, 32, 2, 3, 1, vocabulary=4, max_steps=200, max_tokens=4)
WAV2VEC2 = wav2vec2.Config((8,) * 7, width=16, inner=16, heads=2, layers=3, position_groups=2)


def random_encoder(config):
    module = whisper if config is WHISPER else wav2vec2
    params = jax.device_get(module.network(config).init(jax.random.key(0)))
    if config is WHISPER:  # Random positions would drown the sound.
        params = params["encoder"] | {"positions": params["encoder"]["positions"] / 20}
    return Encoder(config, params, "random")


@pytest.fixture(scope="module")
def recipe(tones):
    return replace(tones.recipe, epochs=12, copies=1)


@pytest.fixture(scope="module")
def on_encoder(tones, recipe):
    speech, valid = tones.corpus(60, seed=1), tones.corpus(4, seed=5)
    encoder = random_encoder(WHISPER)
    return asr.train(speech, tones.lexicon, recipe=recipe, encoder=encoder, valid=valid)


@pytest.mark.parametrize("config", [WHISPER, WAV2VEC2], ids=["whisper", "wav2vec2"])
def test_the_fast_layers_agree_with_the_plain_network(config):
    encoder = random_encoder(config)
    samples = whisper.levelled(np.random.default_rng(0).normal(size=9000).astype(np.float32))
    if config is WHISPER:
        frames = whisper.log_mel(np.pad(samples, (0, 53 * 320 - 9000)), 20)[None]
        inputs = nn.Padded(frames, np.array([106]))
        expected = whisper.encode(config, {"encoder": encoder.params}, inputs, 2)
    else:
        inputs = nn.Padded(samples[None], np.array([9000]))
        expected = wav2vec2.hidden_states(config, encoder.params, inputs, 2)
    (rows,) = encoder.up_to(2).run([samples / 300], lambda states: states[-1])
    assert rows.shape == (27, config.width)
    assert np.linalg.norm(rows - expected[2][0, :27]) < 0.05 * np.linalg.norm(rows)


@pytest.mark.parametrize("count", [0, 300, 56_000, 56_500, 200_001])
def test_a_recording_of_any_length_has_a_row_for_each_step(count):
    (rows,) = random_encoder(WHISPER).run([np.zeros(count, np.float32)], lambda states: states[0])
    assert len(rows) == max(1, (count - 80) // 320)


def test_a_model_on_an_encoder_decodes_aligns_and_exports(tones, on_encoder):
    model = on_encoder.model
    assert model.acoustic.frontend.encoder.depth == 3 and on_encoder.history[-1].word_error == 0
    assert tones.word_error(model) == 0
    utterance, times = tones.say(["saw", "easy", "ace"] * 4, seed=7)  # Longer than a window.
    (result,) = asr.Aligner(model).align([utterance])
    np.testing.assert_allclose([word[1:3] for word in result.words], times, atol=0.03)
    ((_, posteriors),) = asr.extract([utterance], "posteriors", model)
    np.testing.assert_allclose(posteriors.sum(axis=1), 1, atol=1e-3)
    with pytest.raises(InputError, match="stream"):
        asr.Recognizer(model).stream(16000)


def test_it_can_be_fine_tuned(tones, recipe, on_encoder):
    with pytest.raises(InputError, match="leaves its encoder"):
        asr.train([], init=on_encoder.model, recipe=recipe)
    recipe = tones.recipe
    tuned = asr.train(tones.corpus(20, seed=3), init=on_encoder.model, recipe=recipe).model
    before, after = (one.acoustic.scorer.params[0]["weights"] for one in (on_encoder.model, tuned))
    assert not np.array_equal(before, after) and tones.word_error(tuned) == 0


def test_the_top_layers_can_be_tuned_and_are_saved(tones, recipe, on_encoder, tmp_path):
    encoder, recipe = random_encoder(WHISPER), replace(recipe, tuned_layers=1)
    tuned = asr.train(tones.corpus(60, seed=1), tones.lexicon, recipe=recipe, encoder=encoder).model
    io.save_model(tmp_path / "tuned.model", tuned, embed_encoder=True)
    tuned = io.load_model(tmp_path / "tuned.model")
    (block,), start = tuned.acoustic.frontend.tuned, encoder.params["blocks"][2]
    assert 0 < np.abs(block["expand"]["weights"] - start["expand"]["weights"]).max() < 0.01
    clips = list(tuned.clips(tones.corpus(1, seed=1)))
    (frozen,), (moved,) = (
        one.acoustic.frontend.features(clips) for one in (on_encoder.model, tuned)
    )
    assert 0 < np.linalg.norm(moved - frozen) < 0.5 * np.linalg.norm(frozen)
    assert tones.word_error(tuned) == 0


def test_ctc_can_read_an_encoder(tones, recipe, tmp_path):
    recipe = replace(recipe, scorer="ctc", epochs=25, acoustic_scale=1.0)
    encoder = random_encoder(WHISPER)
    trained = asr.train(tones.corpus(60, seed=1), tones.lexicon, recipe=recipe, encoder=encoder)
    io.save_model(tmp_path / "ctc.model", trained.model, embed_encoder=True)
    assert tones.word_error(io.load_model(tmp_path / "ctc.model")) < 10


def test_a_student_learns_its_teachers_posteriors(tones, model):
    data = training.prepare(tones.corpus(30, seed=1), tones.lexicon)
    aligned, teacher = training.align(data, model), model.acoustic.scorer
    (taught,) = with_teacher(aligned, teacher, aligned)
    posteriors = np.exp(teacher.log_posteriors(taught.sequences()[0]))
    shares = np.eye(posteriors.shape[1])[taught.soft()[: len(posteriors)]].mean(axis=1)
    assert np.abs(shares - posteriors)[1::3].max() <= 1 / 8 + 1e-3

    always_five = taught._replace(soft=lambda: np.full_like(taught.soft(), 5))
    student = training.train_network([always_five], model, recipe=tones.recipe).acoustic.scorer
    assert 0.4 < np.exp(student.log_posteriors(taught.sequences()[0]))[:, 5].mean() < 0.6


def test_a_stopped_run_resumes_without_encoding_again(tones, recipe, on_encoder, monkeypatch):
    def stop_in_second_half(record):
        if record.epoch == 8:
            raise KeyboardInterrupt

    speech, options = tones.corpus(60, seed=1), {"encoder": random_encoder(WHISPER), "store": {}}
    with pytest.raises(KeyboardInterrupt):
        asr.train(speech, tones.lexicon, recipe=recipe, on_epoch=stop_in_second_half, **options)
    monkeypatch.delattr(Encoder, "run")
    resumed = asr.train(speech, tones.lexicon, recipe=recipe, **options).model
    ours, whole = (one.acoustic.scorer.params[0]["weights"] for one in (resumed, on_encoder.model))
    np.testing.assert_allclose(ours, whole, atol=1e-5)


def test_wav2vec2_can_be_the_encoder_and_be_embedded(tones, model, recipe, tmp_path):
    data = training.prepare(tones.corpus(6, seed=1), tones.lexicon, keep_samples=True)
    recipe = replace(recipe, epochs=1, copies=0, mmi=0.0)
    trained, _ = training.train_on_encoder(data, model, random_encoder(WAV2VEC2), recipe=recipe)
    io.save_model(tmp_path / "whole.model", trained, embed_encoder=True)
    clips = list(trained.clips(tones.corpus(1, seed=4)))
    both = trained, io.load_model(tmp_path / "whole.model")
    (before,), (after,) = (one.acoustic.emissions(clips) for one in both)
    np.testing.assert_allclose(before.scores, after.scores, atol=1e-4)


def test_an_embedded_encoder_needs_no_other_file(tones, on_encoder, tmp_path):
    io.save_model(tmp_path / "whole.model", on_encoder.model, embed_encoder=True)
    assert tones.word_error(io.load_model(tmp_path / "whole.model")) == 0


def test_the_file_names_its_encoder_and_refuses_another(tones, folder, whisper_folder, tmp_path):
    path, moved = tmp_path / "small.model", tmp_path / "moved"
    recipe = replace(tones.recipe, epochs=1, copies=0, encoder=str(whisper_folder))
    trained = jobs.train(folder, path, recipe=recipe, history=False).model.acoustic.frontend
    assert not any(name.startswith("encoder/weights") for name in load_file(path))
    assert io.load_model(path).acoustic.frontend.encoder.sha256 == trained.encoder.sha256
    shutil.move(whisper_folder, moved)
    with pytest.raises(InputError, match="its encoder cannot be read"):
        io.load_model(path)
    assert io.load_model(path, encoder=moved).acoustic.frontend.layers == trained.layers
    weights = load_file(moved / "model.safetensors")
    weights["model.encoder.conv1.bias"] = weights["model.encoder.conv1.bias"] + 1e-3
    save_file(weights, moved / "model.safetensors")
    with pytest.raises(InputError, match="not the encoder that it was trained on"):
        io.load_model(path, encoder=moved)


def test_the_encoder_hears_each_copy_once_and_copies_keep_their_labels(tones, model, monkeypatch):
    heard, run = [], Encoder.run
    monkeypatch.setattr(Encoder, "run", lambda *a: heard.extend(a[1]) or run(*a))
    data = training.prepare(tones.corpus(6, seed=1), tones.lexicon, keep_samples=True)
    frontend = fit_frontend(data, random_encoder(WHISPER), 2)
    encoded = Encoded(data, frontend, 2).compute().compute()
    assert len(heard) == 18
    aligned = training.align(data, model)
    (plain,), (copy,) = encoded.examples(aligned), encoded.examples(aligned, 2)
    assert len(copy.frames()) == len(copy.units()) != len(plain.units())
    for one, other in zip(plain.alignments(), copy.alignments(), strict=True):
        times = np.linspace(0, 1, 500, endpoint=False)
        same = one[(times * len(one)).astype(int)] == other[(times * len(other)).astype(int)]
        assert same.mean() > 0.85


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scorer": "gmm"}, "no GMM"),
        ({"scorer": "ctc", "tuned_layers": 1}, "tied states"),
        ({"encoder_layer": 4}, "no layer 4"),
        ({"tuned_layers": 4}, "only 3 are run"),
    ],
)
def test_a_recipe_that_does_not_fit_the_encoder_is_refused_at_once(settings, message):
    with pytest.raises(InputError, match=message):
        asr.train([], recipe=asr.Recipe(**settings), encoder=random_encoder(WHISPER))


def test_settings_for_an_encoder_need_one():
    for settings in {"copies": 2}, {"encoder": "openai/whisper-base"}:
        with pytest.raises(InputError, match="encoder"):
            asr.train([], recipe=asr.Recipe(**settings))


def test_added_noise_is_between_5_and_30_db_under_the_speech(monkeypatch):
    monkeypatch.setattr(perturb, "_reverberant", lambda _, samples: samples)
    monkeypatch.setattr(perturb.soxr, "resample", lambda samples, *_: samples)
    random = np.random.default_rng(0)
    speech, hum = np.sin(np.arange(8000, dtype="f")), np.cos(np.arange(999, dtype="f") / 9)
    added = [perturb.degraded(random, speech, 1.0, [hum]) - speech for _ in range(40)]
    ratios = 20 * np.log10(speech.std() / np.std(added, axis=1))
    assert 4.9 < ratios.min() < 10 and 25 < ratios.max() < 30.1


@pytest.mark.skipif(not os.environ.get("JAXNN_DOWNLOADS"), reason="set JAXNN_DOWNLOADS=1")
def test_an_encoder_from_the_hub_has_its_revision():
    encoder = io.load_encoder("openai/whisper-tiny")
    assert len(encoder.revision) == 40 and layers_of(encoder) == (2, 3, 4)


@pytest.mark.skipif(not os.environ.get("JAXNN_DOWNLOADS"), reason="set JAXNN_DOWNLOADS=1")
def test_the_large_english_model_follows_a_grammar_and_aligns(studio):
    model, said = as_model("english-large"), studio.prompts["agent-loginok"]
    grammar = language.phrase_grammar(["agent logged in", "agent logged off", "call waiting"])
    (heard,) = asr.Recognizer(model, grammar).recognize([said])
    assert (heard.text, heard.status) == ("agent logged in", "ok")
    (large,), small = asr.Aligner(model).align([said]), studio.align(said)
    times = [[word[1:3] for word in one.words] for one in (large, small)]
    np.testing.assert_allclose(*times, atol=0.08)
