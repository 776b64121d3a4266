"""The recipes beyond the default: sequence networks in the hybrid, and CTC."""

import json
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest

from jaxnn import asr, io, jobs, nn
from jaxnn.acoustic import examples
from jaxnn.acoustic.ctc_fitting import Transcribed, _Packer, steps_needed
from jaxnn.asr.training.networks import untrained
from jaxnn.errors import InputError


def reloaded(model, folder, network=None):
    io.save_model(folder / "model", model)
    return io.load_model(folder / "model", network)


def test_an_lstm_learns_and_survives_a_save(tones, model, tmp_path):
    recipe = replace(tones.recipe, network="lstm", epochs=6)
    data = asr.training.prepare(tones.corpus(60, seed=1), model.lexicon)
    trained = asr.training.train_network(asr.training.align(data, model), model, recipe=recipe)
    loaded, speech = reloaded(trained, tmp_path), tones.corpus(3, seed=5)
    assert tones.word_error(loaded) < 10
    assert asr.Aligner(loaded).align(speech) == asr.Aligner(trained).align(speech)
    assert next(asr.extract(speech, "bottleneck", loaded))[1].shape[1] == 40
    with pytest.raises(InputError, match="cannot stream"):
        asr.Recognizer(loaded).stream()


def test_a_conformer_scores_each_chunk_as_if_it_were_alone(tmp_path):
    recipe = asr.Recipe(network="conformer", width=8, depth=1, context=1).sized(1)
    io.save_hybrid(tmp_path / "model", untrained(recipe, None, 40, 5, seed=0))
    hybrid, random = io.load_hybrid(tmp_path / "model"), np.random.default_rng(0)
    sequences = [random.normal(size=(size, 40)).astype(np.float32) for size in (1, 144, 145, 900)]
    together = list(hybrid.scores(sequences))
    for frames, scores in zip(sequences, together, strict=True):
        np.testing.assert_allclose(scores, next(hybrid.scores([frames])), atol=1e-5)

    # The second chunk of the longest, by hand: every third frame, with six steps on each side.
    centres = 3 * np.arange(48 - 6, 96 + 6)
    windows = sequences[3][centres[:, None] + [-1, 0, 1]].reshape(1, 60, 120)
    logits = hybrid.network.apply(hybrid.params, nn.Padded(windows, np.array([60])))[0, 6:-6]
    expected = np.asarray(jax.nn.log_softmax(logits)) - hybrid.log_priors
    np.testing.assert_allclose(together[3][144:288:3], expected, atol=1e-4)


@pytest.fixture(scope="module")
def ctc_recipe(tones):
    return asr.RECIPES["ctc"].overridden(**tones.sizes | {"epochs": 20, "depth": 3})


@pytest.fixture(scope="module")
def ctc_training(tones, model, ctc_recipe):
    speech = tones.corpus(60, seed=1)
    long = speech[0]._replace(id="long", samples=np.tile(speech[0].samples, 40))
    stages = set()
    training = asr.train(
        [long, *speech], model.lexicon, recipe=ctc_recipe, on_progress=lambda *a: stages.add(a[0])
    )
    assert "Flat start" not in stages
    return training


def test_ctc_learns_phones_and_survives_a_save(tones, ctc_training, tmp_path):
    assert [(one.id, one.reason[:9]) for one in ctc_training.left_out] == [("long", "over 40 s")]
    loaded = reloaded(ctc_training.model, tmp_path)
    assert loaded.acoustic.topology.tokens == ("<blank>", *"AEIOS")
    assert tones.word_error(loaded) < 10
    utterance, times = tones.say(["easy", "oh", "saw"], seed=3)
    (result,) = asr.Aligner(loaded).align([utterance])
    assert [result] == asr.Aligner(ctc_training.model).align([utterance])
    for word, (start, end) in zip(result.words, times, strict=True):  # Short pauses are closed.
        assert start - 0.2 < word.start < (start + end) / 2 < word.end < end + 0.2


def test_ctc_learns_letters_with_a_flax_module_and_spells_a_new_word(tones, ctc_recipe, tmp_path):
    linen = pytest.importorskip("flax.linen")

    def network(inputs, units):
        module = linen.Sequential([linen.Conv(32, (5,)), linen.relu, linen.Dense(units)])
        return nn.from_linen(module, np.zeros((1, 8, inputs), np.float32))

    def spelt(utterance):
        words = ("".join(tones.lexicon.pronounce(word)[0]) for word in utterance.text.split())
        return utterance._replace(text=" ".join(words).lower())

    speech = [spelt(one) for one in tones.corpus(80, seed=1) if "ace" not in one.text]
    model = reloaded(asr.train(speech, recipe=ctc_recipe, network=network).model, tmp_path, network)
    assert model.phones == tuple("aeios") and "es" not in model.language_model.words
    (result,) = asr.Recognizer(model).recognize([tones.say(["easy", "saw", "ace"])[0]])
    assert result.text == "ise soa es"


def test_fine_tuning_resumes_and_writes_its_history(
    tones, ctc_recipe, ctc_training, folder, tmp_path
):
    def stop(record):
        raise KeyboardInterrupt

    (folder / "speaker0/000.wav").write_text("not audio")
    path, seen, done = tmp_path / "model", [], []
    recipe = replace(ctc_recipe, epochs=2)
    train = partial(jobs.train, folder, path, init=ctc_training.model, recipe=recipe)
    with pytest.raises(KeyboardInterrupt):
        train(on_epoch=stop)
    with pytest.warns(UserWarning, match="left out of validation: speaker0/000"):
        tuned = train(valid=folder, on_epoch=seen.append, on_progress=lambda *a: done.append(a))
    assert all(step > total / 2 for stage, step, total in done if "network" in stage)
    assert [one.epoch for one in seen] == [1, 2]
    assert seen[0].word_error is None and seen[1].word_error < 10
    lines = (tmp_path / "model.history.jsonl").read_text().splitlines()
    assert [asr.Epoch(**json.loads(line)) for line in lines] == seen == tuned.history
    assert (tmp_path / "model.history.png").read_bytes().startswith(b"\x89PNG")
    assert tones.word_error(io.load_model(path)) < 10


@pytest.mark.parametrize("memory", [10**6, 3000])
def test_packed_rows_hold_each_utterance_once_and_fit_its_tokens(memory, monkeypatch):
    monkeypatch.setattr(examples, "FRAMES_IN_MEMORY", memory)
    random, shards = np.random.default_rng(0), []
    for first in 1, 21, 41:  # Each utterance's frames and tokens are all its own number.
        lengths = random.integers(30, 500, 20)
        frames = [np.full((size, 2), at) for at, size in enumerate(lengths, first)]
        tokens = [np.full(random.integers(1, len(one) // 6 + 1), one[0, 0]) for one in frames]
        shards.append(Transcribed(lengths, lambda own=frames: own, tokens))
    packer = _Packer(shards, stride=3, augmentation=3.0, seed=0)
    rounds = range(packer.rounds_per_epoch, 2 * packer.rounds_per_epoch)
    planned = [index for at in rounds for row in packer._plan(at, 0) for index, _ in row]
    assert sorted(planned) == list(range(60))
    for rows in map(packer.read, rounds):
        assert len(rows.frames) == packer.rows
        for frames, steps, tokens, count in zip(*rows, strict=True):
            spoken, tokens = frames[: 3 * steps : 3, 0], tokens[:count]
            assert list(dict.fromkeys(spoken)) == list(dict.fromkeys(tokens))
            assert all(sum(spoken == one) >= steps_needed(tokens[tokens == one]) for one in tokens)
