from dataclasses import replace

import jax
import numpy as np
import pytest

from jaxnn import asr, io, nn
from jaxnn.acoustic import Gmm
from jaxnn.asr import training as stages
from jaxnn.errors import InputError
from jaxnn.language.lexicon import Lexicon


def test_the_default_network_learns(tones, model):
    assert tones.word_error(model) == 0


@pytest.mark.parametrize(
    "changes",
    [
        {"scorer": "gmm", "triphones": False, "adaptation": False},
        {"scorer": "tandem", "mmi": 1.0},
        {"scorer": "bottleneck", "network": "mlp", "activation": "tanh"},
    ],
    ids=["monophone-gmm", "tandem-mmi", "bottleneck-mlp"],
)
def test_each_kind_of_model_learns_and_survives_a_save(tones, tmp_path, changes):
    recipe = replace(tones.recipe, **changes)
    trained = asr.train(tones.corpus(60, seed=1), tones.lexicon, recipe=recipe).model
    io.save_model(tmp_path / "model", trained)
    loaded, speech = io.load_model(tmp_path / "model"), tones.corpus(3, seed=5)
    assert isinstance(loaded.acoustic.scorer, Gmm) and tones.word_error(loaded) < 10
    assert asr.Aligner(loaded).align(speech) == asr.Aligner(trained).align(speech)


def test_the_same_seed_gives_the_same_file(tones, model_file, tmp_path):
    again = asr.train(tones.corpus(60, seed=1), tones.lexicon, recipe=tones.recipe).model
    io.save_model(tmp_path / "again", again)
    assert (tmp_path / "again").read_bytes() == model_file.read_bytes()


def test_mmi_learns_with_an_accelerators_code_and_rounding(tones, model, request):
    examples = stages.align(stages.prepare(tones.corpus(60, seed=1), model.lexicon), model)
    request.getfixturevalue("as_accelerator")
    trained = stages.train_network(examples, model, recipe=replace(tones.recipe, mmi=1.0))
    assert tones.word_error(trained) < 10


def test_a_flax_module_serves_as_the_network(tones, tmp_path):
    linen = pytest.importorskip("flax.linen")

    def network(inputs, units):
        module = linen.Sequential([linen.Conv(32, (3,)), linen.relu, linen.Dense(units)])
        return nn.from_linen(module, np.zeros((1, 8, inputs), np.float32))

    speech = tones.corpus(60, seed=1)
    model = asr.train(speech, tones.lexicon, recipe=tones.recipe, network=network).model
    io.save_model(tmp_path / "model", model)
    assert tones.word_error(io.load_model(tmp_path / "model", network)) < 10
    for mistake in network(280, 30), lambda inputs, units: linen.Dense(units):
        with pytest.raises(InputError, match="`network` must be a function"):
            io.load_model(tmp_path / "model", mistake)
    with pytest.raises(InputError, match="your own network"):
        io.load_model(tmp_path / "model")


def test_bad_utterances_cost_only_themselves(tones):
    speech = tones.corpus(40, seed=1)
    good = speech[0]
    long, _ = tones.say(["oh", "ah", "ace", "saw", "easy", "Sea"], id="one-unknown")
    bad = [
        good._replace(id="short", samples=good.samples[:1000]),
        good._replace(id="unknown", text="oh zebra"),
        good._replace(id="untold", text=None),
        good._replace(id="nan", samples=good.samples * np.nan),
        long._replace(text="oh ah ace zebra easy Sea"),
    ]
    lexicon = tones.lexicon.updated(Lexicon.from_entries([("zoo", "Z U")]))
    training = asr.train(bad + speech, lexicon, recipe=replace(tones.recipe, scorer="gmm"))
    reasons = {result.id: result.reason for result in training.left_out}
    assert list(reasons) == ["short", "unknown", "untold", "nan"]
    assert "too short" in reasons["short"] and "zebra" in reasons["unknown"]
    assert training.unknown_words == {"one-unknown": ["zebra"]}
    assert training.unheard_phones == ["U", "Z"]
    assert tones.word_error(training.model) < 10
    with pytest.raises(InputError, match=r"no utterance to train on.*short"):
        asr.train(bad[:4], lexicon)


def test_letters_are_the_phones_without_a_lexicon(tones):
    spelt = [
        one._replace(
            text=" ".join("".join(tones.lexicon.pronounce(w)[0]) for w in one.text.split())
        )
        for one in tones.corpus(44, seed=1)
    ]
    model = asr.train(spelt[:40], recipe=replace(tones.recipe, scorer="gmm")).model
    assert model.phones == tuple("aeios")
    assert [r.text for r in asr.Recognizer(model).recognize(spelt[40:])] == [
        u.text for u in spelt[40:]
    ]


def test_fine_tuning_fits_a_new_voice_and_keeps_the_old(tones, model):
    words = ["easy", "saw", "ace", "Sea"]
    voice = [tones.say(words, seed, tract=1.25)[0] for seed in range(31)]

    def fit(model):
        return np.mean([p.confidence for p in asr.Aligner(model).align(voice[30:])[0].phones])

    tuned = asr.train(voice[:30], init=model, recipe=tones.recipe).model
    assert fit(tuned) > fit(model) + 0.02
    assert tones.word_error(tuned) < 20 and "oh" in tuned.language_model.words


def test_compilations_do_not_grow_with_the_corpus(tones):
    compiled = []

    def listen(event, seconds, **_):
        compiled.append(event.endswith("backend_compile_duration"))

    def count(copies):
        jax.clear_caches()
        compiled.clear()
        speech = tones.corpus(36, seed=1)
        speech += tones.corpus(36 * (copies - 1), seed=2)
        model = asr.train(speech, tones.lexicon, recipe=replace(tones.recipe, epochs=2)).model
        asr.Aligner(model).align(speech)
        asr.Recognizer(model).recognize(speech)
        return sum(compiled)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        few, many = count(1), count(5)
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert 0 < many <= few


def test_own_features_and_labels_give_likelihoods(tones):
    random = np.random.default_rng(0)
    labels = [random.integers(0, 4, 30).repeat(10) for _ in range(21)]
    rows = [500 + 40 * np.eye(6)[one] + 20 * random.normal(size=(300, 6)) for one in labels]
    hybrid = asr.train_on_frames(rows[:20], labels[:20], recipe=tones.recipe)
    assert np.mean(next(hybrid.scores(rows[20:])).argmax(axis=1) == labels[20]) > 0.85
    with pytest.raises(InputError, match="utterance b: it has 300 frames"):
        asr.train_on_frames(rows[:2], [labels[0], labels[1][:-1]], names="ab")


@pytest.mark.parametrize(
    "settings",
    [
        {"epochs": 0},
        {"width": 1.5},
        {"scorer": "hmm"},
        {"triphones": 1},
        {"mmi": -1},
        {"dropout": 1},
        {"gaussians": 15000},
    ],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        asr.Recipe(**settings)


def test_the_default_recipe_on_held_out_speakers_of_an4(corpora):
    speech = list(io.read_corpus(corpora / "an4/train"))
    held = set(sorted({one.speaker for one in speech})[::8])
    dev = [one for one in speech if one.speaker in held]
    lexicon = io.read_lexicon(corpora / "an4/lexicon.txt")
    model = asr.train([u for u in speech if u.speaker not in held], lexicon).model

    def word_error(language_model):
        results = asr.Recognizer(model, language_model).recognize(dev)
        return asr.score([u.text for u in dev], [r.text for r in results]).word_error

    assert word_error(None) <= 6
    # AN4's flat unigram cannot tell "oh" from "o", which costs 1.6 points.
    assert word_error(io.read_arpa(corpora / "an4/lm.arpa")) <= 8.5
