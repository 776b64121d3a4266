import numpy as np
import pytest

from jaxnn import asr, io
from jaxnn.errors import InputError
from jaxnn.io.model import MODEL


def test_a_loaded_model_gives_the_same_results(tones, model, model_file):
    speech, loaded = tones.corpus(9, seed=5), io.load_model(model_file)
    assert asr.Recognizer(loaded).recognize(speech) == asr.Recognizer(model).recognize(speech)
    assert loaded.lexicon == model.lexicon


def test_any_damage_gives_our_own_error(model_file, tmp_path):
    whole, random = model_file.read_bytes(), np.random.default_rng(0)
    for at in [0, 9, *random.integers(0, 3000, 15), *random.integers(0, len(whole), 15)]:
        flipped = whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
        for content in flipped, whole[:at]:
            (tmp_path / "bad").write_bytes(content)
            with pytest.raises(InputError, match="bad: "):
                io.load_model(tmp_path / "bad")


def test_a_newer_model_asks_for_an_upgrade(tmp_path):
    MODEL._replace(version=MODEL.version + 1).write(tmp_path / "new", {"x": np.zeros(1)})
    with pytest.raises(InputError, match="upgrade"):
        io.load_model(tmp_path / "new")


def test_a_recipe_file_overrides_its_base(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('base = "mlp"\nepochs = 3\n')
    assert io.read_recipe(path) == asr.RECIPES["mlp"].overridden(epochs=3)
    for text, cause in (
        ("epoch = 3", "no 'epoch'"),
        ("epochs = ", "Invalid"),
        ("base = 1", "no recipe"),
    ):
        path.write_text(text)
        with pytest.raises(InputError, match=f"mine.toml: .*{cause}"):
            io.read_recipe(path)
