import jax
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from jaxnn.errors import InputError
from jaxnn.io import neural_lm
from jaxnn.io.language_models import (
    read_language_model,
    read_sentences,
    write_language_model,
)
from jaxnn.language import NeuralModel, NeuralRecipe, train_ngram
from jaxnn.language.neural.network import initial_weights

TEXT = [["call", "home"], ["call", "work"], ["go", "home"]]
FORMAT = "jaxnn-neural-language-model"


@pytest.fixture(scope="module")
def model():
    weights = initial_weights(jax.random.key(0), 5, NeuralRecipe(context=2, embedding=4, hidden=3))
    return NeuralModel(train_ngram(TEXT), weights, np.linspace(0.1, 0.9, 8))


@pytest.fixture
def path(tmp_path, model):
    write_language_model(tmp_path / "model", model)
    return tmp_path / "model"


def test_either_kind_reads_back(tmp_path, model):
    for written in (model, model.ngram):
        write_language_model(tmp_path / "model", written)
        again = read_language_model(tmp_path / "model")
        assert type(again) is type(written)
        np.testing.assert_allclose(again.score(TEXT), written.score(TEXT), rtol=1e-6)


def test_a_file_cut_short_is_refused(path):
    content = path.read_bytes()
    for length in (0, 5, 9, 100, len(content) - 1):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match="model: "):
            read_language_model(path)


def test_every_array_is_checked(path):
    arrays = load_file(path)
    for name, array in arrays.items():
        rest = {other: arrays[other] for other in arrays if other != name}
        for damaged in ({}, {name: array[:1]}, {name: np.full(array.shape, np.nan, np.float32)}):
            neural_lm.FORMAT.write(path, rest | damaged)
            with pytest.raises(InputError, match="model: "):
                read_language_model(path)


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ({FORMAT: '{"version": 2}'}, "upgrade"),
        ({FORMAT: '{"version": 1}'}, "checksum"),
        (None, "not a jaxnn neural language model"),
    ],
)
def test_the_header_is_checked(path, header, cause):
    save_file(load_file(path), path, header)
    with pytest.raises(InputError, match=cause):
        read_language_model(path)


def test_text_as_people_type_it(tmp_path):
    text = "\ufeff<s> “Don’t,” [cough] said <UNK>. </s>\r\n\r\n - \r\nMr. Cafe\u0301!"
    (tmp_path / "text").write_bytes(text.encode())
    assert read_sentences(tmp_path / "text") == ["don't said <unk>", "mr café"]
    assert read_sentences(tmp_path / "text", verbatim={"mr."})[1] == "mr. café"
